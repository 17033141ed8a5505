/* One sample of an open data set: stored bytes, to floats, to the loss's form, to a moved image. */
#include "base/numbers.h"
#include "data/augment.h"
#include "data/fit.h"
#include "data/images/list.h"
#include "data/private.h"
#include "data/sample_weights.h"
#include "data/scale.h"

#include <inttypes.h>
#include <string.h>

/* Samples are read in pieces of so many values, or of one row of classes. */
enum { PIECE_VALUES = 64 * KIB };

struct dataset_scratch {
    void *stored;
    float *labels;
    float *unmoved, *moved; /* whole images */
    float *targets;         /* whose classes are weighed */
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

static size_t piece_rows(size_t row_values)
{
    return MAX(PIECE_VALUES / row_values, 1);
}

static bool is_read_whole(const struct data_array *array)
{
    return array->images || array->planar;
}

/* One weight for the whole sample serves every run, and stays as it is when an image moves. */
static bool is_one_weight(const struct data_array *array, const struct data_port *port)
{
    return port->is_weight && dims_elements(&array->dims) == 1;
}

static struct data_run needed_run(const struct data_array *array, const struct data_port *port)
{
    return is_one_weight(array, port) ? (struct data_run){.count = 1} : port_run(port);
}

static size_t weighed_floats(const struct dataset *dataset)
{
    if (!dataset->class_weight_count)
        return 0;
    size_t width = sample_weights_class_floats(dataset);
    size_t floats = port_floats(&dataset->ports[dataset->request.input_count]);
    return dataset->pictures[dataset->request.input_count].height
               ? floats
               : MIN(floats, piece_rows(width) * width);
}

struct dataset_scratch *dataset_scratch_create(const struct dataset *dataset)
{
    size_t stored = 0;
    size_t labels = 0;
    size_t whole = 0;
    for (int p = 0; p < dataset->request.port_count; p++) {
        const struct data_port *port = &dataset->ports[p];
        for (int split = 0; port->needed && split < SPLIT_COUNT; split++) {
            const struct data_array *array = &dataset->source.arrays[split][p];
            if (!array->samples)
                continue;
            size_t piece =
                MIN(dims_elements(&array->dims), MAX(fit_row_values(array, port), PIECE_VALUES));
            if (!array->images)
                stored = MAX(stored, piece * array->type->size);
            if (fit_reforms(array, port))
                labels = MAX(labels, piece);
            if (dataset->pictures[p].height || (is_read_whole(array) && port->run.count))
                whole = MAX(whole, port_floats(port));
        }
    }
    /* The padding keeps the threads off each other's cache lines. */
    const size_t line = 64;
    size_t floats_at = line + round_up(stored, line);
    size_t floats = labels + 2 * whole + weighed_floats(dataset);
    struct dataset_scratch *scratch = heap_zeroed(floats_at + floats * sizeof(float) + line, 1);
    scratch->stored = (char *)scratch + line;
    scratch->labels = (float *)scratch + floats_at / sizeof(float);
    scratch->unmoved = scratch->labels + labels;
    scratch->moved = scratch->unmoved + whole;
    scratch->targets = scratch->moved + whole;
    return scratch;
}

/* One port of a sample that is being read. */
struct sample_reading {
    const struct data_array *array;
    const struct data_port *port;
    int64_t sample;
    float divisor;
    struct dataset_scratch *scratch;
};

/* Values are checked again, since a kernel would index with a token that has changed on disk. */
static bool read_piece(const struct sample_reading *reading, struct data_run run, float *values,
                       struct error *err)
{
    const struct data_array *array = reading->array;
    int64_t sample = reading->sample % array->samples;
    struct data_run stored = fit_stored_run(array, reading->port, run);
    bool reforms = fit_reforms(array, reading->port);
    float *converted = reforms ? reading->scratch->labels : values;
    if (!array_read_run(array, sample, stored, reading->scratch->stored, err))
        return false;
    array_convert(array, reading->scratch->stored, stored.count, reading->divisor, converted);
    if (!fit_values(array, reading->port, converted, stored.count, err))
        return error_within(err, "sample %" PRId64 " has changed during the run", sample);
    if (reforms)
        fit_reform(reading->port, converted, run, values);
    return true;
}

static bool read_unmoved(const struct sample_reading *reading, struct data_run run, float *values,
                         struct error *err)
{
    const struct data_array *array = reading->array;
    if (array->images)
        return image_list_read(array->images, reading->sample, reading->divisor, values, err);
    size_t most = piece_rows(fit_row_values(array, reading->port));
    for (size_t at = 0; at < run.count; at += most) {
        struct data_run piece = {.first = run.first + at, .count = MIN(most, run.count - at)};
        if (!read_piece(reading, piece, values + at, err))
            return false;
    }
    return true;
}

static bool read_run(const struct dataset *dataset, struct dataset_scratch *scratch, int port,
                     const struct pick *pick, struct data_run run, float *values, struct error *err)
{
    struct sample_location place = locate(dataset, pick->split, pick->sample);
    const struct data_array *array = &place.arrays[port];
    struct sample_reading reading = {.array = array,
                                     .port = &dataset->ports[port],
                                     .sample = place.sample,
                                     .divisor = scale_applies(dataset, array, port) ? 255 : 1,
                                     .scratch = scratch};
    const struct picture *picture = &dataset->pictures[port];
    bool moves = pick->augmented && picture->height && !is_one_weight(array, reading.port);
    struct data_run all = {.count = port_floats(reading.port)};
    bool cuts = (moves || is_read_whole(array)) && run.count < all.count;
    float *moved = cuts ? scratch->moved : values;
    float *unmoved = moves ? scratch->unmoved : moved;
    if (!read_unmoved(&reading, cuts ? all : run, unmoved, err)) {
        err->status = STATUS_FAILED;
        return error_within(err, "%s", array->name);
    }
    if (moves)
        augment_apply(picture, augment_draw(&dataset->request, pick->epoch, place.sample), unmoved,
                      moved);
    if (cuts)
        memcpy(values, moved + run.first, run.count * sizeof *values);
    return true;
}

static const struct data_array *array_of(const struct dataset *dataset, enum split split, int port)
{
    bool held_out = dataset->held_out && split == SPLIT_VALIDATION;
    return &dataset->source.arrays[held_out ? SPLIT_TRAIN : split][port];
}

bool dataset_read(const struct dataset *dataset, struct dataset_scratch *scratch, int port,
                  const struct pick *pick, float *values, struct error *err)
{
    struct data_run run = needed_run(array_of(dataset, pick->split, port), &dataset->ports[port]);
    int parts = MAX(pick->parts, 1);
    size_t first = (size_t)share_begin((int64_t)run.count, parts, pick->part);
    size_t end = (size_t)share_begin((int64_t)run.count, parts, pick->part + 1);
    struct data_run part = {.first = run.first + first, .count = end - first};
    return read_run(dataset, scratch, port, pick, part, values + first, err);
}

bool dataset_divides(const struct dataset *dataset, int port, enum split split, bool augmented)
{
    return !is_read_whole(array_of(dataset, split, port)) &&
           !(augmented && dataset->pictures[port].height);
}

static size_t stored_weights(const struct dataset *dataset, int output, enum split split)
{
    int port = sample_weights_port(dataset, output);
    const struct data_array *array = array_of(dataset, split, port);
    return array->samples ? needed_run(array, &dataset->ports[port]).count : 0;
}

size_t dataset_weight_count(const struct dataset *dataset, int output, enum split split,
                            bool training)
{
    if (training && dataset->class_weight_count)
        return port_run(&dataset->ports[sample_weights_port(dataset, output)]).count;
    return stored_weights(dataset, output, split);
}

static bool weigh_classes(const struct dataset *dataset, struct dataset_scratch *scratch,
                          const struct pick *pick, struct data_run rows, float *weights,
                          struct error *err)
{
    size_t width = sample_weights_class_floats(dataset);
    size_t most = weighed_floats(dataset) / width;
    for (size_t at = 0; at < rows.count; at += most) {
        size_t count = MIN(most, rows.count - at);
        struct data_run run = {.first = (rows.first + at) * width, .count = count * width};
        if (!read_run(dataset, scratch, dataset->request.input_count, pick, run, scratch->targets,
                      err))
            return false;
        sample_weights_apply_classes(dataset, scratch->targets, count, weights + at);
    }
    return true;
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
    struct data_run rows = port_run(&dataset->ports[port]);
    for (size_t row = stored; row < rows.count; row++)
        weights[row] = stored ? weights[0] : 1;
    return weigh_classes(dataset, scratch, pick, rows, weights, err);
}

void dataset_warm(const struct dataset *dataset, enum split split, int64_t sample)
{
    struct sample_location place = locate(dataset, split, sample);
    for (int p = 0; p < dataset->request.port_count; p++) {
        const struct data_array *array = &place.arrays[p];
        const struct data_port *port = &dataset->ports[p];
        if (!port->needed || !array->samples)
            continue;
        struct data_run all = {.count = dims_elements(&array->dims)};
        bool whole = is_read_whole(array) || dataset->pictures[p].height;
        array_warm(array, place.sample,
                   whole ? all : fit_stored_run(array, port, needed_run(array, port)));
    }
}
