/* Each loss's value as Keras defines it. Gradients come from central differences. */
#include "tests/kernels/loss_reference.h"

#include "graph/ops/end.h"

#include <math.h>

enum { MOST_CLASSES = 32 };

static const double epsilon = 1e-7F;

struct loss_row_problem {
    const struct loss_settings *settings;
    double *y, t[MOST_CLASSES];
    size_t count;
};

static double clip(double p)
{
    return fmin(fmax(p, epsilon), 1 - 1e-7F);
}

static double total(const struct loss_row_problem *r,
                    double (*of)(const struct loss_row_problem *r, size_t i))
{
    double sum = 0;
    for (size_t i = 0; i < r->count; i++)
        sum += of(r, i);
    return sum;
}

/* Defines a function of a row's element i, with its output y and its target t. */
#define TERM(name, value)                                                                          \
    static double name(const struct loss_row_problem *r, size_t i)                                 \
    {                                                                                              \
        const struct {                                                                             \
            double y, t;                                                                           \
        } at = {r->y[i], r->t[i]};                                                                 \
        return value;                                                                              \
    }

// clang-format off
TERM(output, at.y)
TERM(clipped, clip(at.y))
TERM(output_squared, at.y * at.y)
TERM(target_squared, at.t * at.t)
TERM(product, at.t * at.y)
TERM(log_softmax, at.y - log_sum_exp(r->y, r->count))
TERM(share, clip(r->settings->from_logits ? exp(log_softmax(r, i)) : at.y / total(r, output)))
TERM(chance, r->settings->from_logits ? 1 / (1 + exp(-at.y)) : at.y)
TERM(side, at.t == 0 ? -1 : at.t)

TERM(sparse, -at.t * (r->settings->from_logits ? log_softmax(r, i) : log(clip(at.y) / total(r, clipped))))
TERM(categorical, -at.t * log(share(r, i)))
TERM(categorical_focal, at.t * r->settings->alpha * pow(1 - share(r, i), r->settings->gamma) * -log(share(r, i)))
TERM(divergence, fmax(at.t, epsilon) * log(fmax(at.t, epsilon) / fmax(at.y, epsilon)))
TERM(cosine, -at.t * at.y / sqrt(total(r, output_squared) * total(r, target_squared)))
TERM(binary, -at.t * log(clip(chance(r, i))) - (1 - at.t) * log(1 - clip(chance(r, i))))
TERM(binary_focal, (at.t * r->settings->alpha + (1 - at.t) * (1 - r->settings->alpha)) * binary(r, i) *
     pow(fmax(1 - at.t * chance(r, i) - (1 - at.t) * (1 - chance(r, i)), 0), r->settings->gamma))
TERM(squared, pow(at.y - at.t, 2))
TERM(absolute, fabs(at.y - at.t))
TERM(percentage, 100 * fabs(at.y - at.t) / fmax(fabs(at.t), epsilon))
TERM(logarithmic, pow(log(fmax(at.y, epsilon) + 1) - log(fmax(at.t, epsilon) + 1), 2))
TERM(huber, fabs(at.y - at.t) <= r->settings->delta ? squared(r, i) / 2
     : r->settings->delta * (absolute(r, i) - r->settings->delta / 2))
TERM(log_cosh, log(cosh(at.y - at.t)))
TERM(poisson, at.y - at.t * log(at.y + epsilon))
TERM(hinge, fmax(1 - side(r, i) * at.y, 0))
TERM(squared_hinge, pow(fmax(1 - side(r, i) * at.y, 0), 2))
// clang-format on

static double categorical_hinge(const struct loss_row_problem *r, size_t unused)
{
    (void)unused;
    double rival = -INFINITY;
    for (size_t i = 0; i < r->count; i++)
        rival = fmax(rival, (1 - r->t[i]) * r->y[i]);
    return fmax(rival - total(r, product) + 1, 0);
}

static const struct formula {
    const char *name;
    double (*term)(const struct loss_row_problem *r, size_t i);
    bool sums; /* its terms, in place of their mean */
} formulas[LOSS_REFERENCE_COUNT] = {
    {"sparse_categorical_crossentropy", sparse, true},
    {"categorical_crossentropy", categorical, true},
    {"categorical_focal_crossentropy", categorical_focal, true},
    {"kl_divergence", divergence, true},
    {"cosine_similarity", cosine, true},
    {"categorical_hinge", categorical_hinge},
    {"binary_crossentropy", binary},
    {"binary_focal_crossentropy", binary_focal},
    {"mean_squared_error", squared},
    {"mean_absolute_error", absolute},
    {"mean_absolute_percentage_error", percentage},
    {"mean_squared_logarithmic_error", logarithmic},
    {"huber", huber},
    {"log_cosh", log_cosh},
    {"poisson", poisson},
    {"hinge", hinge},
    {"squared_hinge", squared_hinge},
};

const char *loss_reference_name(int index)
{
    return formulas[index].name;
}

static double value_of(const struct loss_row_problem *r)
{
    const struct formula *formula = formulas;
    while (!text_equal(formula->name, r->settings->function))
        formula++;
    return total(r, formula->term) / (formula->sums ? 1 : (double)r->count);
}

static double slope_of(const struct loss_row_problem *r, size_t i)
{
    const double step = 1e-7;
    double y = r->y[i];
    r->y[i] = y + step;
    double above = value_of(r);
    r->y[i] = y - step;
    double below = value_of(r);
    r->y[i] = y;
    return (above - below) / (2 * step);
}

/* Keras's "accuracy": the largest of several outputs, or a single one rounded. */
static bool is_right(const struct loss_row_problem *r)
{
    if (r->count == 1)
        return r->t[0] == (r->y[0] > 0.5);
    size_t guess = 0;
    size_t label = 0;
    for (size_t i = 0; i < r->count; i++) {
        guess = r->y[i] > r->y[guess] ? i : guess;
        label = r->t[i] > r->t[label] ? i : label;
    }
    return guess == label;
}

/* Of row n, among `rows` in a sample. */
static double sample_weight(const struct problem *p, size_t n, size_t rows)
{
    size_t each = p->sample_weights.count / (size_t)p->batch.samples;
    return each ? p->sample_weights.values[n * each / rows] : 1;
}

void reference_given_loss(struct problem *p)
{
    const struct loss_settings *settings = unit_loss(p->unit);
    size_t rows = shape_elements(unit_shape(p->unit));
    double weight =
        settings->weight * (settings->sums ? p->batch.global_samples : 1 / (double)rows);
    for (size_t n = 0; n < p->in[0].count; n++) {
        if (p->unit->input_count > 1 && p->in[1].values[n * p->in[1].count / p->in[0].count] == 0)
            continue;
        double factor = weight * (settings->port == NO_PORT ? 1 : sample_weight(p, n, rows));
        p->totals.loss += factor * p->in[0].values[n];
        p->in[0].gradient[n] += factor / p->batch.global_samples;
    }
}

void reference_loss(struct problem *p)
{
    const struct loss_settings *settings = unit_loss(p->unit);
    size_t count = (size_t)shape_channels(unit_shape(p->unit));
    double share_of_row = 1 / (double)shape_pixels(unit_shape(p->unit));
    double weight = settings->weight * (settings->sums ? p->batch.global_samples : share_of_row);
    bool each = text_starts_with(settings->function, "binary");
    for (size_t n = 0; n < output_pixels(p); n++) {
        struct loss_row_problem r = {settings, p->in[0].values + n * count, .count = count};
        if (p->unit->input_count > 1 && p->in[1].values[n] == 0)
            continue;
        for (size_t i = 0; i < count; i++)
            r.t[i] = settings->takes_classes ? p->data.values[n] == (double)i
                                             : p->data.values[n * count + i];
        p->totals.correct += settings->classifies ? share_of_row * is_right(&r) : 0;
        if (settings->ignores && p->data.values[n] == settings->ignored_class)
            continue;
        for (size_t i = 0; i < count; i++)
            r.t[i] += settings->smoothing * (1 / (double)(each ? 2 : count) - r.t[i]);
        double factor = weight * sample_weight(p, n, shape_pixels(unit_shape(p->unit)));
        p->totals.loss += factor * value_of(&r);
        for (size_t i = 0; i < count; i++)
            p->in[0].gradient[n * count + i] += factor * slope_of(&r, i) / p->batch.global_samples;
    }
}
