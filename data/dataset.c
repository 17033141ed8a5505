/* Opens a data set: finds its arrays, checks their headers, and then loads and surveys them. */
#include "base/numbers.h"
#include "base/random.h"
#include "data/augment.h"
#include "data/fit.h"
#include "data/load.h"
#include "data/private.h"
#include "data/sample_weights.h"
#include "data/scale.h"
#include "data/survey.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t most_held_out = (int64_t)1 << 27;

static struct dataset *start(const struct dataset_request *request, const struct crew *crew)
{
    struct dataset *dataset = NEW(struct dataset, 1);
    dataset->request = *request;
    dataset->request.ports = dataset->ports = COPY(request->ports, request->port_count);
    for (int p = request->input_count; p < request->port_count; p++)
        dataset->ports[p].needed &= request->use != USE_PREDICT && !dataset->ports[p].unused;
    dataset->pictures = NEW(struct picture, request->port_count);
    source_start(&dataset->source, &dataset->request, crew);
    return dataset;
}

static uint64_t mix_header(uint64_t hash, const struct data_array *array)
{
    hash = random_bits(hash, (uint64_t)array->samples);
    return array->name ? random_bits(random_bits(hash, (uint64_t)array->type->kind),
                                     array_sample_bytes(array))
                       : hash;
}

/* From here on the processes take their turns by the headers, so all must have read the same. */
static bool check_same_everywhere(const struct dataset *dataset, struct error *err)
{
    const struct crew *crew = dataset->source.crew;
    uint64_t hash = 0;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        for (int p = 0; p < dataset->request.port_count; p++) {
            const struct data_array *array = &dataset->source.arrays[split][p];
            hash = random_bits(mix_header(hash, array), array->parts[0].blob.on_file +
                                                            2U * array->fortran_order +
                                                            4U * array->has_crc);
        }
    }
    uint64_t first = hash;
    crew_broadcast(crew, &first, sizeof first);
    bool ok = first == hash || error_input(err,
                                           "%s: ranks 0 and %d find different data there; copy "
                                           "the same to every host",
                                           dataset->request.options.path, crew->rank);
    return crew_agree(crew, ok, err);
}

static bool hold_out(struct dataset *dataset, struct error *err)
{
    double share = dataset->request.options.validation_split;
    int64_t samples = dataset->samples[SPLIT_TRAIN];
    /* 0.29 * 100 is just below 29. */
    int64_t count = (int64_t)(share * (double)samples * (1 + 1e-12));
    if (dataset->samples[SPLIT_VALIDATION])
        return error_input_coded(err, "has_validation_set", "%s has a validation set of its own",
                                 dataset->request.options.path);
    if (count < 1 || count >= samples || count > most_held_out)
        return error_input_coded(err, count < 1 ? "hold_out_more" : "hold_out_less",
                                 "a share of %g of the %s in %s holds out %" PRId64, share,
                                 text_count(samples, "training sample", "training samples").text,
                                 dataset->request.options.path, count);
    uint64_t key = random_key(dataset->request.seed, RANDOM_SPLIT, 0);
    dataset->held_out = NEW(int64_t, count);
    for (int64_t i = 0; i < count; i++)
        dataset->held_out[i] = random_permuted(key, i, samples);
    qsort(dataset->held_out, (size_t)count, sizeof(int64_t), numbers_compare_int64);
    dataset->samples[SPLIT_VALIDATION] = dataset->held_out_count = count;
    dataset->samples[SPLIT_TRAIN] -= count;
    return true;
}

static enum split split_to_score(const struct dataset *dataset)
{
    if (dataset->request.options.split)
        return (enum split)(dataset->request.options.split - 1);
    if (dataset->held_out)
        return SPLIT_VALIDATION;
    if (dataset->source.named != SPLIT_COUNT)
        return dataset->source.named;
    if (dataset->samples[SPLIT_TEST])
        return SPLIT_TEST;
    return dataset->samples[SPLIT_VALIDATION] ? SPLIT_VALIDATION : SPLIT_TRAIN;
}

static bool refuse_empty(const struct dataset_request *request, enum split split, struct error *err)
{
    /* Readers pass over a test set that has inputs alone. */
    bool may_lack_targets = request->use == USE_EVALUATE && split == SPLIT_TEST;
    const char *code = request->options.split ? "empty_split"
                       : may_lack_targets     ? "no_targets"
                                              : "";
    return error_input_coded(err, code, "%s: it has no samples in a %s set%s%s",
                             request->options.path, split_names[split],
                             may_lack_targets ? ", or no targets for them" : "",
                             *code ? "" : "; save at least one");
}

/* Counts the samples, and lets go of the arrays that will not be read. */
static bool choose_splits(struct dataset *dataset, struct error *err)
{
    const struct dataset_request *request = &dataset->request;
    for (int split = 0; split < SPLIT_COUNT; split++)
        dataset->samples[split] = dataset->source.arrays[split][0].samples;
    if (request->options.validation_split > 0 && !hold_out(dataset, err))
        return false;
    enum split main = request->use == USE_TRAIN ? SPLIT_TRAIN : split_to_score(dataset);
    if (dataset->samples[main] == 0)
        return refuse_empty(request, main, err);
    enum split stored = main == SPLIT_VALIDATION && dataset->held_out ? SPLIT_TRAIN : main;
    for (enum split split = 0; request->use != USE_TRAIN && split < SPLIT_COUNT; split++) {
        if (split != main)
            dataset->samples[split] = 0;
        for (int p = 0; split != stored && p < request->port_count; p++)
            array_free(&dataset->source.arrays[split][p]);
    }
    for (int split = 0; split < SPLIT_COUNT; split++)
        for (int p = 0; p < request->port_count; p++)
            if (request->ports[p].unused)
                array_free(&dataset->source.arrays[split][p]);
    return true;
}

static bool check_headers(const struct dataset *dataset, struct error *err)
{
    for (int split = 0; split < SPLIT_COUNT; split++) {
        const struct data_array *arrays = dataset->source.arrays[split];
        for (int p = 0; arrays[0].name && p < dataset->request.port_count; p++) {
            if (arrays[p].name && arrays[p].samples != arrays[0].samples)
                return error_input(
                    err, "%s has %s, but %s has %" PRId64 "; save one row for each sample",
                    arrays[0].name, text_count(arrays[0].samples, "sample", "samples").text,
                    arrays[p].name, arrays[p].samples);
        }
        for (int p = 0; arrays[0].name && p < dataset->request.port_count; p++) {
            if (arrays[p].samples && !fit_shape(&arrays[p], &dataset->ports[p], err))
                return error_within(err, "%s", arrays[p].name);
        }
    }
    return true;
}

static bool prepare_array(struct dataset *dataset, enum split split, int port, struct error *err)
{
    const struct crew *crew = dataset->source.crew;
    struct data_array *array = &dataset->source.arrays[split][port];
    struct duty duty = crew_duty(crew, dataset->ports[port].needed);
    struct survey_rules rules = {&dataset->ports[port], scale_is_undecided(dataset, array, port)};
    if (dataset->request.options.only_headers)
        return !rules.only_bits || survey_first_bits(array, err) ||
               error_within(err, "%s", array->name);
    uint64_t digest = 0;
    if (duty.count && !(load_array(array, crew, &duty, dataset->request.held_bytes, err) &&
                        survey_array(array, rules, crew, &duty, &digest, err)))
        return error_within(err, "%s", array->name);
    if (duty.reads)
        array_map(array, &dataset->request.mapped_bytes);
    /* A test set may be added or mended between a checkpoint and its resumption. */
    if (split == SPLIT_TRAIN || dataset->request.use != USE_TRAIN) {
        digest = random_bits(mix_header(digest, array), scale_applies(dataset, array, port));
        dataset->digest = random_bits(dataset->digest, digest);
    }
    return true;
}

/* Targets come first: they are small, and more often wrong. */
static bool prepare_arrays(struct dataset *dataset, struct error *err)
{
    dataset->has_raw_bytes = scale_finds_raw_bytes(dataset);
    for (int port = dataset->request.port_count - 1; port >= 0; port--)
        for (enum split split = 0; split < SPLIT_COUNT; split++)
            if (dataset->source.arrays[split][port].samples &&
                !prepare_array(dataset, split, port, err))
                return false;
    const struct data_options *options = &dataset->request.options;
    /* Checkpoints store the digest, so it must never change: mix in a new choice only where it is
     * in use. */
    const int64_t choices[] = {dataset->held_out_count, options->no_shuffle, options->flip,
                               options->shift};
    for (int i = 0; i < COUNT_OF(choices); i++)
        dataset->digest = random_bits(dataset->digest, (uint64_t)choices[i]);
    dataset->digest = sample_weights_mix(dataset, dataset->digest);
    return true;
}

struct dataset *dataset_open(const struct dataset_request *request, const struct crew *crew,
                             struct error *err)
{
    struct dataset *dataset = start(request, crew);
    dataset->tick = crew->tick;
    bool augments = request->use == USE_TRAIN && (request->options.flip || request->options.shift);
    bool ok = (!augments || augment_find_pictures(request, dataset->pictures, err)) &&
              sample_weights_parse_classes(dataset, err) && source_open(&dataset->source, err) &&
              check_same_everywhere(dataset, err) &&
              crew_agree(crew,
                         choose_splits(dataset, err) && check_headers(dataset, err) &&
                             sample_weights_check(dataset, err),
                         err) &&
              prepare_arrays(dataset, err);
    dataset->source.crew = NULL;
    if (ok)
        return dataset;
    dataset_close(dataset);
    return NULL;
}

struct dataset *dataset_synthetic(const struct dataset_request *request, int64_t samples)
{
    struct dataset *dataset = start(request, NULL);
    dataset->samples[SPLIT_TRAIN] = samples;
    synthetic_open(&dataset->source);
    return dataset;
}

void dataset_close(struct dataset *dataset)
{
    if (!dataset)
        return;
    source_free(&dataset->source);
    free(dataset->ports);
    free(dataset->pictures);
    free(dataset->class_weights);
    free(dataset->held_out);
    free(dataset);
}

int64_t dataset_samples(const struct dataset *dataset, enum split split)
{
    return dataset->samples[split];
}

uint64_t dataset_digest(const struct dataset *dataset)
{
    return dataset->request.options.only_headers ? 0 : dataset->digest;
}
