/* Movements, merges and reductions. */
#include "tests/kernels/element_reference.h"

#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"

#include <math.h>
#include <stdlib.h>

size_t broadcast_index(size_t index, const struct shape *whole, const struct shape *part)
{
    struct coordinates place = place_of(index, whole);
    for (int i = 0; i < part->rank; i++)
        place.at[i] = place.at[whole->rank - part->rank + i] % part->dims[i];
    return index_of(place, part);
}

void reference_input(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        p->out.values[i] = p->data.values[i];
}

void reference_copy(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        add_term(p, i, &p->in[0], i, 1);
}

static size_t rows_before(const struct problem *p, int axis)
{
    size_t rows = (size_t)p->batch.samples;
    for (int i = 0; i < axis; i++)
        rows *= (size_t)unit_shape(p->unit)->dims[i];
    return rows;
}

void reference_split(struct problem *p)
{
    const struct split_settings *settings = p->unit->settings;
    size_t rows = rows_before(p, settings->axis);
    size_t from = 0;
    for (size_t row = 0; row < rows; row++)
        for (int i = 0; i < p->unit->output_count; i++) {
            size_t start = output_start(p, i);
            size_t length = (output_start(p, i + 1) - start) / rows;
            for (size_t j = 0; j < length; j++)
                add_term(p, start + row * length + j, &p->in[0], from++, 1);
        }
}

void reference_concatenate(struct problem *p)
{
    const struct concatenate_settings *settings = p->unit->settings;
    size_t rows = rows_before(p, settings->axis);
    size_t to = 0;
    for (size_t row = 0; row < rows; row++)
        for (int i = 0; i < p->unit->input_count; i++) {
            size_t length = p->in[i].count / rows;
            for (size_t j = 0; j < length; j++)
                add_term(p, to++, &p->in[i], row * length + j, 1);
        }
}

void reference_permute(struct problem *p)
{
    const struct permute_settings *settings = p->unit->settings;
    for (size_t i = 0; i < p->out.count; i++) {
        struct coordinates place = place_of(i, unit_shape(p->unit));
        struct coordinates from = {.sample = place.sample};
        for (int axis = 0; axis < unit_shape(p->unit)->rank; axis++)
            from.at[settings->order[axis]] = place.at[axis];
        add_term(p, i, &p->in[0], index_of(from, input_shape(p, 0)), 1);
    }
}

void reference_slice(struct problem *p)
{
    const struct slice_settings *settings = p->unit->settings;
    for (size_t i = 0; i < p->out.count; i++) {
        struct coordinates place = place_of(i, unit_shape(p->unit));
        int *at = &place.at[settings->axis];
        *at = settings->first + *at * settings->stride;
        add_term(p, i, &p->in[0], index_of(place, input_shape(p, 0)), 1);
    }
}

void reference_broadcast(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        add_term(p, i, &p->in[0], broadcast_index(i, unit_shape(p->unit), input_shape(p, 0)), 1);
}

void reference_constant(struct problem *p)
{
    const struct constant_settings *settings = p->unit->settings;
    const float *values = p->graph->constants + settings->first;
    for (size_t i = 0; i < p->out.count; i++)
        p->out.values[i] = values[i % shape_elements(unit_shape(p->unit))];
}

void reference_parameter(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        add_term(p, i, &p->weights[0], i % p->weights[0].count, 1);
}

/* The result, and then its slope by each operand. */
struct merged {
    double value, slopes[3];
};

static struct merged merge(const char *op, double a, double b, double c)
{
    if (text_equal(op, "add"))
        return (struct merged){a + b, {1, 1}};
    if (text_equal(op, "subtract"))
        return (struct merged){a - b, {1, -1}};
    if (text_equal(op, "multiply"))
        return (struct merged){a * b, {b, a}};
    if (text_equal(op, "divide"))
        return (struct merged){a / b, {1 / b, -a / (b * b)}};
    if (text_equal(op, "maximum"))
        return (struct merged){fmax(a, b), {a >= b, a < b}};
    if (text_equal(op, "minimum"))
        return (struct merged){fmin(a, b), {a <= b, a > b}};
    if (text_equal(op, "prelu"))
        return a > 0 ? (struct merged){a, {1, 0}} : (struct merged){a * b, {b, a}};
    return (struct merged){a != 0 ? b : c, {0, a != 0, a == 0}};
}

void reference_merge(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++) {
        size_t at[3] = {0};
        double x[3] = {0};
        for (int k = 0; k < p->unit->input_count; k++) {
            at[k] = broadcast_index(i, unit_shape(p->unit), input_shape(p, k));
            x[k] = p->in[k].values[at[k]];
        }
        struct merged merged = merge(p->unit->op->name, x[0], x[1], x[2]);
        p->out.values[i] = merged.value;
        for (int k = 0; k < p->unit->input_count; k++)
            p->in[k].gradient[at[k]] += merged.slopes[k] * p->out.gradient[i];
    }
}

void reference_reduction(struct problem *p)
{
    const struct reduce_settings *settings = p->unit->settings;
    const double *x = p->in[0].values;
    bool sums = !*settings->function;
    double sign = text_equal(settings->function, "max") ? 1 : -1;
    struct shape kept = *input_shape(p, 0);
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dims[axis] = settings->axes >> axis & 1 ? 1 : kept.dims[axis];
    double *best = NEW(double, p->out.count);
    int *ties = NEW(int, p->out.count);
    for (size_t i = 0; i < p->in[0].count; i++) {
        size_t to = broadcast_index(i, input_shape(p, 0), &kept);
        if (!ties[to] || sign * x[i] > sign * best[to]) {
            best[to] = x[i];
            ties[to] = 0;
        }
        ties[to] += x[i] == best[to];
    }
    for (size_t i = 0; i < p->in[0].count; i++) {
        size_t to = broadcast_index(i, input_shape(p, 0), &kept);
        add_term(p, to, &p->in[0], i,
                 sums ? settings->scale : (double)(x[i] == best[to]) / ties[to]);
    }
    free(best);
    free(ties);
}

void reference_matmul(struct problem *p)
{
    const struct shape *shape = unit_shape(p->unit);
    size_t m = (size_t)shape->dims[shape->rank - 2];
    size_t n = (size_t)shape_channels(shape);
    size_t depth = (size_t)shape_channels(input_shape(p, 0));
    for (size_t i = 0; i < p->out.count; i++)
        for (size_t k = 0; k < depth; k++) {
            size_t left = i / n * depth + k;
            size_t right = (i / n / m * depth + k) * n + i % n;
            add_term(p, i, &p->in[0], left, p->in[1].values[right]);
            p->in[1].gradient[right] += p->in[0].values[left] * p->out.gradient[i];
        }
}
