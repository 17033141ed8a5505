/* Functions of one value. Settings hold a name and its parameters, and several names may stand for
 * one curve. kernels/simd/activations.h computes the curves. */
#pragma once

#include "base/field.h"

/* Those that a batch norm can apply as it stores. */
#define FUSED_CURVES(X)                                                                            \
    X(RELU6, relu6)                                                                                \
    X(LEAKY_RELU, leaky_relu)                                                                      \
    X(SILU, silu)                                                                                  \
    X(HARD_SILU, hard_silu)

#define CURVES(X)                                                                                  \
    X(AFFINE, affine)                                                                              \
    FUSED_CURVES(X)                                                                                \
    X(RELU, relu)                                                                                  \
    X(RAMP, ramp)                                                                                  \
    X(THRESHOLD, threshold)                                                                        \
    X(SHRINK, shrink)                                                                              \
    X(ELU, elu)                                                                                    \
    X(SIGMOID, sigmoid)                                                                            \
    X(TANH, tanh)                                                                                  \
    X(TANH_SHRINK, tanh_shrink)                                                                    \
    X(SOFTPLUS, softplus)                                                                          \
    X(SOFTSIGN, softsign)                                                                          \
    X(SQUAREPLUS, squareplus)                                                                      \
    X(SPARSE_PLUS, sparse_plus)                                                                    \
    X(GELU, gelu)                                                                                  \
    X(GELU_TANH, gelu_tanh)                                                                        \
    X(MISH, mish)                                                                                  \
    X(EXP, exp)                                                                                    \
    X(EXPM1, expm1)                                                                                \
    X(LOG, log)                                                                                    \
    X(LOG1P, log1p)                                                                                \
    X(ERF, erf)                                                                                    \
    X(ABS, abs)                                                                                    \
    X(POWER, power)                                                                                \
    X(SINE, sine)                                                                                  \
    X(ROUND, round)                                                                                \
    X(COMPARE, compare)                                                                            \
    X(STOP_GRADIENT, stop_gradient)

#define CURVE_CONSTANT(NAME, name) CURVE_##NAME,
enum curve_name { CURVES(CURVE_CONSTANT) };

struct activation_settings {
    char function[24];
    union {
        double parameters[4];
        struct { /* linear, clip and the hard sigmoids */
            double scale, offset, least, most;
        } line;
        struct { /* relu, and with its slope alone leaky_relu */
            double slope, threshold, most;
        } relu;
        struct { /* alpha * expm1(rate * x) below zero, and scale * x above */
            double alpha, rate, scale;
        } elu;
        struct { /* scale * x^exponent */
            double exponent, scale;
        } power;
    };
};

extern const struct field activation_fields[];

/* A curve with the coefficients of its formula. */
struct activation {
    enum curve_name curve;
    float a, b, c, d;
};

/* With its usual parameters. The function is empty for an unknown name. */
struct activation_settings activation_named(const char *name);

/* The curve of a layer's activation. False for a name that is unknown, or needs arguments. */
bool activation_find(const char *name, struct activation *activation);

/* What the settings say. No function is the identity. */
struct activation activation_of(const struct activation_settings *settings);

bool activation_fuses(const struct activation_settings *settings);
/* Without a slope, a threshold or a cap. */
bool activation_is_plain_relu(const struct activation_settings *settings);

/* Every name in turn, and NULL past the last. */
const char *activation_name(int index);
