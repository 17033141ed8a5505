#include "kernels/loss_functions.h"

#include "graph/ops/end.h"

#include <math.h>
#include <string.h>

/* Keras keeps probabilities this far from 0 and 1, in single precision. */
static const double least = 1e-7F;
static const double most = 1 - 1e-7F;

/* A value, and its derivative by the output. */
struct loss_term {
    double value, slope;
};

static double sign(double x)
{
    return (x > 0) - (x < 0);
}

static struct loss_term clipped(double y, double high)
{
    return (struct loss_term){y < least ? least : y > high ? high : y, y >= least && y <= high};
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* Losses that are a mean of terms, each of one output y and its target t. */
typedef struct loss_term term_function(const struct loss_settings *settings, double y, double t);

static struct loss_term binary_of_probability(double y, double t)
{
    struct loss_term p = clipped(y, most);
    return (struct loss_term){-t * log(p.value) - (1 - t) * log(1 - p.value),
                              p.slope * ((1 - t) / (1 - p.value) - t / p.value)};
}

static struct loss_term binary_crossentropy(const struct loss_settings *settings, double y,
                                            double t)
{
    if (!settings->from_logits)
        return binary_of_probability(y, t);
    double small = expf(-fabsf((float)y));
    return (struct loss_term){(y < 0 ? 0 : y) - y * t + log1pf((float)small),
                              (y < 0 ? small : 1) / (1 + small) - t};
}

/* d(base^gamma) / d(base) */
static double power_slope(double base, double gamma)
{
    return gamma == 0 || base == 0 ? 0 : gamma * pow(base, gamma - 1);
}

static struct loss_term binary_focal(const struct loss_settings *settings, double y, double t)
{
    double p = settings->from_logits ? sigmoid(y) : y;
    struct loss_term plain = binary_of_probability(p, t);
    double miss = fmax(1 - t * p - (1 - t) * (1 - p), 0);
    double focus = pow(miss, settings->gamma);
    double alpha = settings->alpha;
    double balance = alpha > 0 ? t * alpha + (1 - t) * (1 - alpha) : 1;
    double slope =
        focus * plain.slope + power_slope(miss, settings->gamma) * (1 - 2 * t) * plain.value;
    return (struct loss_term){balance * focus * plain.value,
                              balance * slope * (settings->from_logits ? p * (1 - p) : 1)};
}

static struct loss_term squared_error(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    return (struct loss_term){(y - t) * (y - t), 2 * (y - t)};
}

static struct loss_term absolute_error(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    return (struct loss_term){fabs(y - t), sign(y - t)};
}

static struct loss_term percentage_error(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    double scale = 100 / fmax(fabs(t), least);
    return (struct loss_term){scale * fabs(y - t), scale * sign(y - t)};
}

static struct loss_term logarithmic_error(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    struct loss_term kept = clipped(y, INFINITY);
    double error = log1p(kept.value) - log1p(fmax(t, least));
    return (struct loss_term){error * error, kept.slope * 2 * error / (1 + kept.value)};
}

static struct loss_term huber(const struct loss_settings *settings, double y, double t)
{
    double slope = fmin(fmax(y - t, -settings->delta), settings->delta);
    return (struct loss_term){slope * (y - t - slope / 2), slope};
}

static struct loss_term log_cosh(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    double size = fabs(y - t);
    return (struct loss_term){size + log1p(exp(-2 * size)) - M_LN2, tanh(y - t)};
}

static struct loss_term poisson(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    return (struct loss_term){y - t * log(y + least), 1 - t / (y + least)};
}

/* Labels of 0 stand for -1. */
static struct loss_term hinge(const struct loss_settings *settings, double y, double t)
{
    (void)settings;
    double side = t == 0 ? -1 : t;
    return side * y > 1 ? (struct loss_term){0, 0} : (struct loss_term){1 - side * y, -side};
}

static struct loss_term squared_hinge(const struct loss_settings *settings, double y, double t)
{
    struct loss_term plain = hinge(settings, y, t);
    return (struct loss_term){plain.value * plain.value, 2 * plain.value * plain.slope};
}

/* Losses that need the whole row. */
typedef double row_function(const struct loss_row *row);

static double sum_of(const float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

size_t loss_largest_at(const float *values, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

bool loss_function_needs_softmax(const struct loss_settings *settings)
{
    return settings->from_logits && strstr(settings->function, "categorical") &&
           text_ends_with(settings->function, "crossentropy");
}

/* log(sum(exp(outputs))), from the largest probability, which cannot underflow. */
static double log_sum_of(const struct loss_row *row)
{
    size_t best = loss_largest_at(row->outputs, row->count);
    return row->outputs[best] - log((double)row->gradient[best]);
}

/* Of probabilities. loss.c joins that of logits to their softmax. */
static double sparse_crossentropy(const struct loss_row *row)
{
    size_t label = (size_t)row->targets[0];
    double sum = 0;
    for (size_t i = 0; i < row->count; i++)
        sum += clipped(row->outputs[i], most).value;
    for (size_t i = 0; i < row->count; i++) {
        struct loss_term p = clipped(row->outputs[i], most);
        row->gradient[i] = (float)(p.slope * (1 / sum - (i == label) / p.value));
    }
    return log(sum / clipped(row->outputs[label], most).value);
}

/* One class's part of a cross-entropy, which a gamma of 0 leaves unfocused. */
static struct loss_term focal_term(double probability, double target, double alpha, double gamma)
{
    struct loss_term p = clipped(probability, most);
    double focus = pow(1 - p.value, gamma);
    return (struct loss_term){
        -alpha * target * focus * log(p.value),
        p.slope * alpha * target *
            (power_slope(1 - p.value, gamma) * log(p.value) - focus / p.value)};
}

/* Probabilities are the softmax of logits, or the outputs divided by their sum. */
static double focal_row(const struct loss_row *row, double alpha, double gamma)
{
    bool logits = row->settings->from_logits;
    const float *weights = logits ? row->gradient : row->outputs;

    double sum = sum_of(weights, row->count);
    double loss = 0;
    double mean_slope = 0;
    for (size_t i = 0; i < row->count; i++) {
        struct loss_term term = focal_term(weights[i] / sum, row->targets[i], alpha, gamma);
        loss += term.value;
        mean_slope += term.slope * weights[i] / sum;
    }
    for (size_t i = 0; i < row->count; i++) {
        double slope = focal_term(weights[i] / sum, row->targets[i], alpha, gamma).slope;
        row->gradient[i] = (float)((slope - mean_slope) * (logits ? weights[i] : 1) / sum);
    }
    return loss;
}

static double categorical_focal(const struct loss_row *row)
{
    return focal_row(row, row->settings->alpha, row->settings->gamma);
}

static double categorical_crossentropy(const struct loss_row *row)
{
    if (!row->settings->from_logits)
        return focal_row(row, 1, 0);
    double log_sum = log_sum_of(row);
    double mass = sum_of(row->targets, row->count);
    for (size_t i = 0; i < row->count; i++)
        row->gradient[i] = row->gradient[i] * (float)mass - row->targets[i];
    return mass * log_sum - dot(row->targets, row->outputs, row->count);
}

static double kl_divergence(const struct loss_row *row)
{
    double loss = 0;
    for (size_t i = 0; i < row->count; i++) {
        double t = clipped(row->targets[i], 1).value;
        struct loss_term p = clipped(row->outputs[i], 1);
        loss += t * log(t / p.value);
        row->gradient[i] = (float)(-p.slope * t / p.value);
    }
    return loss;
}

static double cosine_similarity(const struct loss_row *row)
{
    double y_norm = fmax(sqrt(dot(row->outputs, row->outputs, row->count)), least);
    double t_norm = fmax(sqrt(dot(row->targets, row->targets, row->count)), least);
    double cosine = dot(row->outputs, row->targets, row->count) / (y_norm * t_norm);
    for (size_t i = 0; i < row->count; i++)
        row->gradient[i] =
            (float)((cosine * row->outputs[i] / y_norm - row->targets[i] / t_norm) / y_norm);
    return -cosine;
}

static double categorical_hinge(const struct loss_row *row)
{
    const float *y = row->outputs;
    const float *t = row->targets;
    size_t best_wrong = 0;
    for (size_t i = 1; i < row->count; i++)
        best_wrong = (1 - t[i]) * y[i] > (1 - t[best_wrong]) * y[best_wrong] ? i : best_wrong;
    double loss = 1 + (1 - t[best_wrong]) * y[best_wrong] - dot(t, y, row->count);
    for (size_t i = 0; i < row->count; i++)
        row->gradient[i] = loss < 0 ? 0 : (i == best_wrong ? 1 - t[i] : 0) - t[i];
    return loss < 0 ? 0 : loss;
}

static double given(const struct loss_row *row)
{
    row->gradient[0] = 1;
    return row->outputs[0];
}

static const struct loss_function {
    const char *name;
    term_function *term;
    row_function *row;
} functions[] = {
    {"sparse_categorical_crossentropy", .row = sparse_crossentropy},
    {"categorical_crossentropy", .row = categorical_crossentropy},
    {"categorical_focal_crossentropy", .row = categorical_focal},
    {"kl_divergence", .row = kl_divergence},
    {"cosine_similarity", .row = cosine_similarity},
    {"categorical_hinge", .row = categorical_hinge},
    {"given", .row = given},
    {"binary_crossentropy", binary_crossentropy},
    {"binary_focal_crossentropy", binary_focal},
    {"mean_squared_error", squared_error},
    {"mean_absolute_error", absolute_error},
    {"mean_absolute_percentage_error", percentage_error},
    {"mean_squared_logarithmic_error", logarithmic_error},
    {"huber", huber},
    {"log_cosh", log_cosh},
    {"poisson", poisson},
    {"hinge", hinge},
    {"squared_hinge", squared_hinge},
};

const struct loss_function *loss_function_find(const char *name)
{
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (text_equal(functions[i].name, name))
            return &functions[i];
    return NULL;
}

bool loss_function_is_mean(const struct loss_function *function)
{
    return function->term != NULL;
}

double loss_function_run(const struct loss_function *function, const struct loss_row *row)
{
    if (function->row)
        return function->row(row);
    double share = 1 / (double)row->count;
    double loss = 0;
    for (size_t i = 0; i < row->count; i++) {
        struct loss_term term = function->term(row->settings, row->outputs[i], row->targets[i]);
        loss += term.value;
        row->gradient[i] = (float)(share * term.slope);
    }
    return share * loss;
}
