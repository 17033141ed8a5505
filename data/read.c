/* One sample of an open data set: stored bytes, to floats, to the loss's form, to a moved image. */
#include "base/numbers.h"
#include "data/augment.h"
#include "data/fit.h"
#include "data/images/list.h"
#include "data/private.h"
#include "data/sample_weights.h"
#include "data/scale.h"

#include <inttypes.h>

struct dataset_scratch {
    void *stored;
    float *labels, *unmoved;
    float *targets; /* whose classes are weighed */
};

struct sample_location {
    const struct data_array *arrays;
    int64_t sample;
};

/* The training samples that are not held out keep their order. */
static struct sample_location locate(const struct dataset *dataset, enum split split,
                                     int64_t sample)
{
    const struct data_array *training = dataset->source.arrays[SPLIT_TRAIN];
    if (!dataset->held_out || split == SPLIT_TEST)
        return (struct sample_location){dataset->source.arrays[split], sample};
    if (split == SPLIT_VALIDATION)
        return (struct sample_location){training, dataset->held_out[sample]};
    int64_t skipped = 0;
    for (int64_t end = dataset->held_out_count; skipped < end;) {
        int64_t middle = (skipped + end) / 2;
        if (dataset->held_out[middle] - middle <= sample)
            skipped = middle + 1;
        else
            end = middle;
    }
    return (struct sample_location){training, sample + skipped};
}

const char *dataset_file_name(const struct dataset *dataset, enum split split, int64_t sample)
{
    if (sample < 0 || sample >= dataset->samples[split])
        return NULL;
    struct sample_location place = locate(dataset, split, sample);
    return place.arrays->images ? image_list_name(place.arrays->images, place.sample) : NULL;
}

bool dataset_decodes(const struct dataset *dataset)
{
    bool decodes = false;
    for (int split = 0; split < SPLIT_COUNT; split++)
        decodes |= dataset->ports[0].needed && dataset->source.arrays[split][0].images;
    return decodes;
}

bool dataset_reads_files(const struct dataset *dataset)
{
    bool reads = dataset_decodes(dataset);
    for (int split = 0; split < SPLIT_COUNT; split++)
        for (int p = 0; p < dataset->request.port_count; p++)
            reads |=
                dataset->ports[p].needed && dataset->source.arrays[split][p].parts[0].blob.on_file;
    return reads;
}

struct dataset_scratch *dataset_scratch_create(const struct dataset *dataset)
{
    size_t stored = 0;
    size_t labels = 0;
    size_t unmoved = 0;
    size_t targets = dataset->class_weight_count
                         ? port_floats(&dataset->ports[dataset->request.input_count])
                         : 0;
    for (int p = 0; p < dataset->request.port_count; p++) {
        const struct data_port *port = &dataset->ports[p];
        for (int split = 0; port->needed && split < SPLIT_COUNT; split++) {
            const struct data_array *array = &dataset->source.arrays[split][p];
            if (array->samples && !array->images)
                stored = MAX(stored, array_sample_bytes(array));
            if (array->samples && fit_reforms(array, port))
                labels = MAX(labels, dims_elements(&array->dims));
            if (dataset->pictures[p].height)
                unmoved = MAX(unmoved, port_floats(port));
        }
    }
    /* The padding keeps the threads off each other's cache lines. */
    const size_t line = 64;
    size_t floats_at = line + round_up(stored, line);
    struct dataset_scratch *scratch =
        heap_zeroed(floats_at + (labels + unmoved + targets) * sizeof(float) + line, 1);
    scratch->stored = (char *)scratch + line;
    scratch->labels = (float *)scratch + floats_at / sizeof(float);
    scratch->unmoved = scratch->labels + labels;
    scratch->targets = scratch->unmoved + unmoved;
    return scratch;
}

/* Values are checked again, since a kernel would index with a token that has changed on disk. */
static bool read_stored(const struct data_array *array, const struct data_port *port,
                        int64_t sample, float divisor, struct dataset_scratch *scratch,
                        float *values, struct error *err)
{
    bool reforms = fit_reforms(array, port);
    float *converted = reforms ? scratch->labels : values;
    if (!array_read(array, sample, 1, scratch->stored, err))
        return false;
    array_convert(array, scratch->stored, divisor, converted);
    if (!fit_values(array, port, converted, err))
        return error_within(err, "sample %" PRId64 " has changed during the run", sample);
    if (reforms)
        fit_reform(port, converted, values);
    return true;
}

bool dataset_read(const struct dataset *dataset, struct dataset_scratch *scratch, int port,
                  const struct pick *pick, float *values, struct error *err)
{
    struct sample_location place = locate(dataset, pick->split, pick->sample);
    const struct data_array *array = &place.arrays[port];
    const struct picture *picture = &dataset->pictures[port];
    /* One weight for the whole image stays as it is. */
    bool moves = pick->augmented && picture->height &&
                 !(dataset->ports[port].is_weight && dims_elements(&array->dims) == 1);
    float *unmoved = moves ? scratch->unmoved : values;
    float divisor = scale_applies(dataset, array, port) ? 255 : 1;
    bool ok = array->images
                  ? image_list_read(array->images, place.sample, divisor, unmoved, err)
                  : read_stored(array, &dataset->ports[port], place.sample % array->samples,
                                divisor, scratch, unmoved, err);
    if (!ok) {
        err->status = STATUS_FAILED;
        return error_within(err, "%s", array->name);
    }
    if (moves)
        augment_apply(picture, augment_draw(&dataset->request, pick->epoch, place.sample), unmoved,
                      values);
    return true;
}

static size_t stored_weights(const struct dataset *dataset, int output, enum split split)
{
    bool held_out = dataset->held_out && split == SPLIT_VALIDATION;
    const struct data_array *array =
        &dataset->source
             .arrays[held_out ? SPLIT_TRAIN : split][sample_weights_port(dataset, output)];
    return array->samples ? dims_elements(&array->dims) : 0;
}

size_t dataset_weight_count(const struct dataset *dataset, int output, enum split split,
                            bool training)
{
    if (training && dataset->class_weight_count)
        return port_floats(&dataset->ports[sample_weights_port(dataset, output)]);
    return stored_weights(dataset, output, split);
}

bool dataset_weigh(const struct dataset *dataset, struct dataset_scratch *scratch, int output,
                   const struct pick *pick, float *weights, struct error *err)
{
    int port = sample_weights_port(dataset, output);
    size_t stored = stored_weights(dataset, output, pick->split);
    if (stored && !dataset_read(dataset, scratch, port, pick, weights, err))
        return false;
    if (!pick->augmented || !dataset->class_weight_count)
        return true;
    if (!dataset_read(dataset, scratch, dataset->request.input_count, pick, scratch->targets, err))
        return false;
    for (size_t row = stored; row < port_floats(&dataset->ports[port]); row++)
        weights[row] = stored ? weights[0] : 1;
    sample_weights_apply_classes(dataset, scratch->targets, weights);
    return true;
}

void dataset_warm(const struct dataset *dataset, enum split split, int64_t sample)
{
    struct sample_location place = locate(dataset, split, sample);
    for (int p = 0; p < dataset->request.port_count; p++)
        if (dataset->ports[p].needed && place.arrays[p].samples)
            array_warm(&place.arrays[p], place.sample);
}
