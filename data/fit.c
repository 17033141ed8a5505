#include "data/fit.h"

#include "base/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct dims squeezed(struct dims dims)
{
    struct dims kept = {0};
    for (int i = 0; i < dims.rank; i++)
        if (dims.at[i] != 1)
            kept.at[kept.rank++] = dims.at[i];
    return kept;
}

/* Axes of length 1 do not change the order of elements. */
static bool same_layout(struct dims a, struct dims b)
{
    a = squeezed(a);
    b = squeezed(b);
    return a.rank == b.rank && memcmp(a.at, b.at, sizeof a.at) == 0;
}

static struct dims first_axis_last(struct dims dims)
{
    struct dims moved = dims;
    for (int i = 0; i < dims.rank; i++)
        moved.at[i] = dims.at[(i + 1) % dims.rank];
    return moved;
}

/* As NumPy prints it: "(60000, 28, 28)". */
static struct phrase shape_phrase(int64_t samples, struct dims dims)
{
    struct text text = {0};
    text_append(&text, "(%" PRId64, samples);
    for (int i = 0; i < dims.rank; i++)
        text_append(&text, ", %" PRId64, dims.at[i]);
    text_append(&text, dims.rank ? ")" : ",)");
    struct phrase phrase;
    TEXT_SET(phrase.text, text.chars);
    free(text.chars);
    return phrase;
}

static bool accepts_numbers(const struct data_array *array, const struct data_port *port)
{
    return port->takes_classes ||
           (port_classes(port) > 1 && (port->classifies || array->holds_classes));
}

static bool holds_numbers(const struct data_array *array, const struct data_port *port)
{
    return accepts_numbers(array, port) && dims_elements(&array->dims) == port_rows(port);
}

static bool fit_label_shape(const struct data_array *labels, const struct data_port *port,
                            struct error *err)
{
    struct dims numbers = port->dims;
    numbers.rank -= numbers.rank > 0;
    if (same_layout(labels->dims, numbers))
        return true;
    return error_input(err,
                       "its shape is %s, and the model has %zu classes; save class numbers as %s "
                       "or one-hot labels as %s",
                       shape_phrase(labels->samples, labels->dims).text, port_classes(port),
                       shape_phrase(labels->samples, numbers).text,
                       shape_phrase(labels->samples, port->dims).text);
}

bool fit_shape(const struct data_array *array, const struct data_port *port, struct error *err)
{
    struct dims found = array->dims;
    struct dims wanted = port->dims;
    bool same_size = dims_elements(&found) == dims_elements(&wanted);
    if (same_layout(found, wanted) || (same_size && wanted.rank == 1))
        return true;
    if (port->is_weight)
        return dims_elements(&found) == 1 ||
               error_input(err, "its shape is %s; save a weight for each sample%s%s",
                           shape_phrase(array->samples, found).text,
                           dims_elements(&wanted) > 1 ? ", or for each row as " : "",
                           dims_elements(&wanted) > 1 ? shape_phrase(array->samples, wanted).text
                                                      : "");
    if (accepts_numbers(array, port))
        return fit_label_shape(array, port, err);

    const char *advice = port->is_target ? "save a value for each output" : "";
    bool to_last = same_layout(first_axis_last(found), wanted);
    bool to_first = same_layout(found, first_axis_last(wanted));
    if (to_first && (port->channels_first || !to_last))
        advice = "it seems to be channels-last, so save numpy.moveaxis(x, -1, 1)";
    else if (to_last)
        advice = "it seems to be channels-first, so save numpy.moveaxis(x, 1, -1)";
    else if (same_size)
        advice = "reshape or transpose it to that";
    return error_input_coded(
        err, *advice ? "" : "other_input_shape", "its shape is %s, and the model %s %s%s%s",
        shape_phrase(array->samples, found).text, port->is_target ? "gives" : "takes",
        shape_phrase(array->samples, wanted).text, *advice ? "; " : "", advice);
}

bool fit_limits_values(const struct data_array *array, const struct data_port *port)
{
    return array->type->kind == 'f' || port->is_target || port->vocabulary;
}

static bool check_finite(const float *values, size_t count, struct error *err)
{
    int unfit = 0;
#pragma omp simd reduction(| : unfit)
    for (size_t i = 0; i < count; i++)
        unfit |= !(fabsf(values[i]) <= FLT_MAX);
    for (size_t i = 0; unfit && i < count; i++)
        if (!isfinite(values[i]))
            return error_input(err, "it has a value that is %s; remove or replace such values",
                               isnan(values[i]) ? "NaN" : "infinite as a float32");
    return true;
}

static bool check_token(float token, const struct data_port *port, struct error *err)
{
    if (token != floorf(token))
        return error_input(err,
                           "the model embeds this input, and %.9g is not a whole number; save "
                           "token numbers",
                           token);
    if (token < 0 || (double)token >= port->vocabulary)
        return error_input(err,
                           "the token %.0f is outside the embedding's vocabulary; number the "
                           "tokens from 0 to %d, or raise its input_dim",
                           token, port->vocabulary - 1);
    return token < 0x1p24F ||
           error_input(err, "a float32 cannot hold tokens from 16777216 up; use fewer tokens");
}

static bool check_class_number(float label, const struct data_port *port, struct error *err)
{
    size_t classes = port_classes(port);
    if (label != floorf(label) || isinf(label))
        return error_input(err, "the label %.9g is not a whole number; save class numbers", label);
    if ((label >= 0 && label < (float)classes) ||
        (port->ignores && port->takes_classes && label == (float)port->ignored_class))
        return true;
    return error_input(err,
                       "the label %.0f is outside the model's %zu classes; number the classes from "
                       "0 to %zu, or give the model more outputs",
                       label, classes, classes - 1);
}

static bool check_probability(float value, const struct data_array *array, struct error *err)
{
    const float slack = 1e-4F; /* for the rounding in masks that were resized */
    if (value >= -slack && value <= 1 + slack)
        return true;
    bool pixels = array_holds_bytes(array) && dims_elements(&array->dims) > 1;
    return error_input(err, "its label has the value %g; save probabilities from 0 to 1%s", value,
                       pixels ? ", such as y / 255: targets are never scaled" : "");
}

static bool check_one_hot(const float *row, size_t classes, struct error *err)
{
    size_t ones = 0;
    size_t zeros = 0;
    for (size_t c = 0; c < classes; c++) {
        ones += row[c] == 1;
        zeros += row[c] == 0;
    }
    if (ones == 1 && zeros == classes - 1)
        return true;
    return error_input_coded(err, "not_one_hot",
                             "its label is not one-hot, and the loss takes one class a sample");
}

size_t fit_row_values(const struct data_array *array, const struct data_port *port)
{
    return port->takes_classes && !holds_numbers(array, port) ? port_classes(port) : 1;
}

bool fit_values(const struct data_array *array, const struct data_port *port, const float *values,
                size_t count, struct error *err)
{
    bool ok = true;
    if (holds_numbers(array, port)) {
        for (size_t i = 0; ok && i < count; i++)
            ok = check_class_number(values[i], port, err);
        return ok;
    }
    ok = array->type->kind != 'f' || check_finite(values, count, err);
    for (size_t i = 0; ok && port->vocabulary && i < count; i++)
        ok = check_token(values[i], port, err);
    for (size_t i = 0; ok && (port->probabilities || port->takes_classes) && i < count; i++)
        ok = check_probability(values[i], array, err);
    for (size_t i = 0; ok && port->takes_classes && i < count; i += port_classes(port))
        ok = check_one_hot(values + i, port_classes(port), err);
    return ok;
}

bool fit_reforms(const struct data_array *array, const struct data_port *port)
{
    return !port->is_weight && dims_elements(&array->dims) != port_floats(port);
}

struct data_run fit_stored_run(const struct data_array *array, const struct data_port *port,
                               struct data_run run)
{
    size_t classes = port_classes(port);
    if (!fit_reforms(array, port))
        return run;
    if (port->takes_classes)
        return (struct data_run){.first = run.first * classes, .count = run.count * classes};
    size_t first = run.first / classes;
    return (struct data_run){.first = first,
                             .count = (run.first + run.count - 1) / classes + 1 - first};
}

void fit_reform(const struct data_port *port, const float *labels, struct data_run run,
                float *targets)
{
    size_t classes = port_classes(port);
    if (port->takes_classes) {
        for (size_t row = 0; row < run.count; row++) {
            size_t hot = 0;
            while (labels[row * classes + hot] == 0)
                hot++;
            targets[row] = (float)hot;
        }
        return;
    }
    memset(targets, 0, run.count * sizeof *targets);
    size_t end = run.first + run.count;
    for (size_t row = run.first - run.first % classes; row < end; row += classes) {
        size_t hot = row + (size_t)*labels++;
        if (hot >= run.first && hot < end)
            targets[hot - run.first] = 1;
    }
}
