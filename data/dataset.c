#include "data/dataset.h"

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "data/fit.h"
#include "data/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

struct dataset {
    struct source source;
    int64_t samples[SPLIT_COUNT]; /* a synthetic set repeats the few that its arrays hold */
    struct label_form labels;
    enum byte_scaling scaling;
};

typedef bool array_check(const struct array *array, const struct dataset_request *request,
                         struct error *err);

static array_check *const shape_checks[ROLE_COUNT] = {fit_input_shape, fit_label_shape};
static array_check *const value_checks[ROLE_COUNT] = {fit_input_values, fit_label_values};

static struct dataset *start(const struct dataset_request *request)
{
    struct dataset *dataset = NEW(struct dataset, 1);
    dataset->labels = fit_label_form(request);
    dataset->scaling = request->scaling;
    return dataset;
}

static bool open_source(const char *path, struct source *source, struct error *err)
{
    if (file_is_folder(path))
        return idx_open(path, source, err);
    if (!file_check_readable(path, err))
        return false;
    char magic[8];
    if (!file_first_line(path, magic, sizeof magic))
        return error_input(err, "%s: the file is empty; copy or download it again", path);
    if (text_starts_with(magic, "\x93NUMPY"))
        return error_input(err,
                           "%s: this is a single .npy array; save inputs and labels together with "
                           "numpy.savez(path, x_train=..., y_train=...)",
                           path);
    return text_starts_with(magic, "PK") ? npz_open(path, source, err)
                                         : idx_open(path, source, err);
}

static bool check_headers(struct dataset *dataset, enum split split,
                          const struct dataset_request *request, struct error *err)
{
    const struct array *pair = dataset->source.arrays[split];
    const struct array *inputs = &pair[ROLE_INPUTS];
    const struct array *labels = &pair[ROLE_LABELS];
    if (split == SPLIT_TRAIN && inputs->samples == 0)
        return error_input(err, "%s: it has no samples; save at least one", inputs->name);
    if (inputs->samples != labels->samples)
        return error_input(err, "%s has %s, but %s has %" PRId64 "; save one label for each sample",
                           inputs->name, text_count(inputs->samples, "sample", "samples").text,
                           labels->name, labels->samples);
    dataset->samples[split] = inputs->samples;
    for (int role = 0; inputs->samples && role < ROLE_COUNT; role++)
        if (!shape_checks[role](&pair[role], request, err))
            return error_within(err, "%s", pair[role].name);
    return true;
}

/* Labels come first: they are small, and more often wrong. */
static bool load_arrays(struct dataset *dataset, const struct dataset_request *request,
                        struct error *err)
{
    const bool needed[ROLE_COUNT] = {request->needs_inputs, request->needs_targets};
    for (int role = ROLE_COUNT - 1; role >= 0; role--) {
        for (int split = 0; split < SPLIT_COUNT; split++) {
            struct array *array = &dataset->source.arrays[split][role];
            if (needed[role] && array->samples &&
                !(array_load(array, err) && value_checks[role](array, request, err)))
                return error_within(err, "%s", array->name);
        }
    }
    return true;
}

static void close_files(struct source *source)
{
    for (int split = 0; split < SPLIT_COUNT; split++)
        for (int role = 0; role < ROLE_COUNT; role++)
            stream_close(&source->arrays[split][role].stream);
    if (source->archive)
        zip_discard(source->archive);
    source->archive = NULL;
}

struct dataset *dataset_open(const char *path, const struct dataset_request *request,
                             struct error *err)
{
    struct dataset *dataset = start(request);
    bool ok = open_source(path, &dataset->source, err) &&
              check_headers(dataset, SPLIT_TRAIN, request, err) &&
              check_headers(dataset, SPLIT_TEST, request, err) &&
              load_arrays(dataset, request, err);
    close_files(&dataset->source);
    if (ok)
        return dataset;
    dataset_close(dataset);
    return NULL;
}

struct dataset *dataset_synthetic(const struct dataset_request *request, int64_t samples)
{
    enum { DISTINCT = 8 };
    struct dataset *dataset = start(request);
    dataset->samples[SPLIT_TRAIN] = samples;
    struct array *pair = dataset->source.arrays[SPLIT_TRAIN];

    size_t width = 1;
    for (int i = 0; i < request->input.rank; i++)
        width *= (size_t)request->input.dims[i];
    uint8_t *bytes = NEW(uint8_t, DISTINCT * width);
    uint64_t key = random_key(0, RANDOM_SYNTHETIC, ROLE_INPUTS);
    for (size_t i = 0; i < DISTINCT * width; i++)
        bytes[i] = (uint8_t)random_bits(key, i);
    pair[ROLE_INPUTS] = array_adopt(element_type_find('u', 1), DISTINCT, width, bytes);

    size_t rows = dataset->labels.rows;
    uint32_t *classes = NEW(uint32_t, DISTINCT * rows);
    key = random_key(0, RANDOM_SYNTHETIC, ROLE_LABELS);
    for (size_t i = 0; i < DISTINCT * rows; i++)
        classes[i] = (uint32_t)(random_bits(key, i) % dataset->labels.classes);
    pair[ROLE_LABELS] = array_adopt(element_type_find('u', 4), DISTINCT, rows, classes);
    return dataset;
}

void dataset_close(struct dataset *dataset)
{
    if (!dataset)
        return;
    for (int split = 0; split < SPLIT_COUNT; split++)
        for (int role = 0; role < ROLE_COUNT; role++)
            array_free(&dataset->source.arrays[split][role]);
    free(dataset);
}

int64_t dataset_samples(const struct dataset *dataset, enum split split)
{
    return dataset->samples[split];
}

static bool scales_split(const struct dataset *dataset, enum split split)
{
    return dataset->scaling == SCALE_BYTES_AUTO && dataset->samples[split] > 0 &&
           array_holds_bytes(&dataset->source.arrays[split][ROLE_INPUTS]);
}

bool dataset_scales_bytes(const struct dataset *dataset)
{
    return scales_split(dataset, SPLIT_TRAIN) || scales_split(dataset, SPLIT_TEST);
}

void dataset_input(const struct dataset *dataset, enum split split, int64_t sample, float *values)
{
    const struct array *inputs = &dataset->source.arrays[split][ROLE_INPUTS];
    array_sample(inputs, sample % inputs->samples, scales_split(dataset, split) ? 255 : 1, values);
}

void dataset_target(const struct dataset *dataset, enum split split, int64_t sample, float *values)
{
    const struct array *labels = &dataset->source.arrays[split][ROLE_LABELS];
    const struct label_form *form = &dataset->labels;
    sample %= labels->samples;
    size_t first_row = (size_t)sample * form->rows;
    if (fit_has_distributions(labels, form) == form->one_hot) {
        array_sample(labels, sample, 1, values);
    } else if (form->one_hot) {
        memset(values, 0, form->rows * form->classes * sizeof *values);
        for (size_t row = 0; row < form->rows; row++)
            values[row * form->classes + (size_t)array_value(labels, first_row + row)] = 1;
    } else {
        for (size_t row = 0; row < form->rows; row++) {
            size_t hot = 0;
            while (array_value(labels, (first_row + row) * form->classes + hot) == 0)
                hot++;
            values[row] = (float)hot;
        }
    }
}
