#include "data/fit.h"

#include "base/numbers.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct dims {
    int rank;
    int64_t at[ARRAY_MAX_RANK];
};

static struct dims dims_of_array(const struct array *array)
{
    struct dims dims = {array->rank};
    memcpy(dims.at, array->dims, sizeof dims.at);
    return dims;
}

static struct dims dims_of_model(const struct sample_shape *shape)
{
    struct dims dims = {MIN(shape->rank, ARRAY_MAX_RANK)};
    for (int i = 0; i < dims.rank; i++)
        dims.at[i] = shape->dims[i];
    return dims;
}

static size_t count_elements(struct dims dims)
{
    size_t count = 1;
    for (int i = 0; i < dims.rank; i++)
        count *= (size_t)dims.at[i];
    return count;
}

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

struct label_form fit_label_form(const struct dataset_request *request)
{
    size_t classes = (size_t)request->output.dims[request->output.rank - 1];
    size_t elements = count_elements(dims_of_model(&request->output));
    return (struct label_form){elements / classes, classes, request->one_hot};
}

bool fit_has_distributions(const struct array *labels, const struct label_form *form)
{
    return array_sample_elements(labels) != form->rows;
}

bool fit_input_shape(const struct array *inputs, const struct dataset_request *request,
                     struct error *err)
{
    struct dims found = dims_of_array(inputs);
    struct dims wanted = dims_of_model(&request->input);
    bool same_size = count_elements(found) == count_elements(wanted);
    if (same_layout(found, wanted) || (same_size && wanted.rank == 1))
        return true;

    const char *advice = "use data that fits, or tune again with --input-shape";
    if (same_layout(first_axis_last(found), wanted))
        advice = "it seems to be channels-first, so save numpy.moveaxis(x, 1, -1)";
    else if (same_size)
        advice = "reshape or transpose it to that, with channels last";
    return error_input(err, "its shape is %s, and the model takes %s; %s",
                       shape_phrase(inputs->samples, found).text,
                       shape_phrase(inputs->samples, wanted).text, advice);
}

bool fit_label_shape(const struct array *labels, const struct dataset_request *request,
                     struct error *err)
{
    struct dims found = dims_of_array(labels);
    struct dims distributions = dims_of_model(&request->output);
    struct dims numbers = distributions;
    numbers.rank--;
    if (same_layout(found, numbers) || same_layout(found, distributions))
        return true;
    return error_input(err,
                       "its shape is %s, and the model has %zu classes; save class numbers as %s "
                       "or one-hot labels as %s",
                       shape_phrase(labels->samples, found).text, fit_label_form(request).classes,
                       shape_phrase(labels->samples, numbers).text,
                       shape_phrase(labels->samples, distributions).text);
}

bool fit_input_values(const struct array *inputs, const struct dataset_request *request,
                      struct error *err)
{
    (void)request;
    if (inputs->type->kind != 'f')
        return true;
    size_t width = array_sample_elements(inputs);
    float *values = NEW(float, width);
    bool ok = true;
    for (int64_t sample = 0; ok && sample < inputs->samples; sample++) {
        array_sample(inputs, sample, 1, values);
        for (size_t i = 0; ok && i < width; i++)
            if (!isfinite(values[i]))
                ok = error_input(err,
                                 "sample %" PRId64 " has the value %g, which is not a finite "
                                 "float32; remove or replace such values",
                                 sample, array_value(inputs, (size_t)sample * width + i));
    }
    free(values);
    return ok;
}

static bool check_class_number(double label, const struct label_form *form, struct error *err)
{
    if (label != floor(label) || isinf(label))
        return error_input(err, "the label %.9g is not a whole number; save class numbers", label);
    if (label >= 0 && label < (double)form->classes)
        return true;
    return error_input(err,
                       "the label %.0f is outside the model's %zu classes; number the classes from "
                       "0 to %zu, or give the model more outputs",
                       label, form->classes, form->classes - 1);
}

static bool check_distribution(const struct array *labels, size_t row,
                               const struct label_form *form, struct error *err)
{
    size_t ones = 0;
    size_t zeros = 0;
    for (size_t c = 0; c < form->classes; c++) {
        double value = array_value(labels, row * form->classes + c);
        if (!(value >= 0 && value <= 1))
            return error_input(err, "its label has the value %g; save probabilities from 0 to 1",
                               value);
        ones += value == 1;
        zeros += value == 0;
    }
    if (form->one_hot || (ones == 1 && zeros == form->classes - 1))
        return true;
    return error_input(err, "its label is not one-hot, and the loss takes one class a sample; tune "
                            "again with --loss categorical_crossentropy");
}

bool fit_label_values(const struct array *labels, const struct dataset_request *request,
                      struct error *err)
{
    struct label_form form = fit_label_form(request);
    bool distributions = fit_has_distributions(labels, &form);
    for (size_t row = 0; row < (size_t)labels->samples * form.rows; row++) {
        bool ok = distributions ? check_distribution(labels, row, &form, err)
                                : check_class_number(array_value(labels, row), &form, err);
        if (!ok)
            return error_within(err, "sample %zu", row / form.rows);
    }
    return true;
}
