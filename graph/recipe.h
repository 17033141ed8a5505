/* The choices that decide what a training step computes. No plan changes them. */
#pragma once

#include "base/error.h"
#include "base/field.h"

/* How the learning rate changes from step to step, with Keras's names for the settings. */
struct rate_schedule {
    /* Empty for a constant rate, or "cosine", "cosine_restarts", "exponential", "inverse_time",
     * "polynomial", "piecewise" or "table" */
    char name[16];
    double decay_steps, decay_rate, alpha, power, end_rate, t_mul, m_mul;
    bool staircase, cycle;
    char pieces[512]; /* "100:0.01,200:0.001": the rate after each boundary */
    /* The schedule begins after so many steps, in which the rate rises from `warmup_from`. */
    double warmup_steps, warmup_from;
    /* A table has a rate for each of `table_steps` steps, from step `table_from` on. The rates are
     * borrowed, and NULL wherever no model is being trained or stored. */
    int table_from, table_steps;
    const float *table;
};

/* Settings that an optimizer does not have, and clipping that is off, are zero. */
struct optimizer {
    char name[16]; /* Keras's, in lower case */
    double learning_rate, momentum;
    double beta_1, beta_2, rho, epsilon, weight_decay;
    double initial_accumulator; /* Adagrad's */
    double schedule_decay;      /* how fast Nadam's momentum rises */
    /* In a TensorFlow graph, Keras 2's Nadam multiplies its product of momenta once for each of so
     * many variables, and not once a step. It leaves out the variable whose place, added to the
     * counter, is two more than the number of steps taken. */
    int nadam_variables, nadam_counter;
    bool nesterov, amsgrad, centered;
    bool epsilon_outside; /* of the square root, in RMSprop and Adagrad */
    double clip_value, clip_norm, global_clip_norm;
    struct rate_schedule schedule;
};

extern const struct field optimizer_fields[];

/* What products may read. Weights, the optimizer's state, sums, statistics and losses are float32
 * either way. */
enum precision { PRECISION_FLOAT32, PRECISION_BF16, PRECISION_COUNT };

extern const char *const precision_names[PRECISION_COUNT];

bool precision_parse(const char *name, enum precision *precision);

struct recipe {
    int batch;
    int norm_group; /* 0 for the whole batch */
    struct optimizer optimizer;
    enum precision precision;
};

/* How many values the optimizer keeps for each weight. With the step's number they are its state.
 */
int optimizer_state_count(const struct optimizer *optimizer);

/* Fails unless the schedule has rates for `count` steps from `first` on, as all but a table do. */
bool optimizer_check_steps(const struct optimizer *optimizer, int64_t first, int64_t count,
                           struct error *err);

/* Whether `own` can go on from the arrays that `saved` has gathered. */
bool optimizer_shares_state(const struct optimizer *own, const struct optimizer *saved);

/* The learning rate of a step, counted from 0. Outside a table it is the nearest step's. */
double optimizer_rate(const struct optimizer *optimizer, int64_t step);

/* Appends " name=value" for each setting that is not zero. Equal text means equal optimizers. */
void optimizer_write(const struct optimizer *optimizer, struct text *text);
bool optimizer_parse(const char *text, struct optimizer *optimizer);
