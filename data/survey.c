#include "data/survey.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/text.h"
#include "data/fit.h"
#include "data/images/list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

enum { BLOCK_BYTES = 256 * KIB, ROUND_BLOCKS = 256, ROUND_IMAGES = 256, MOST_NAMED = 5 };

struct array_survey {
    const struct data_array *array;
    struct survey_rules rules; /* zero to take only the digest */
    uint64_t digest;           /* of this process's samples, as a term of an XOR */
    int64_t *unreadable;       /* images, in no order */
    int unreadable_count;
};

/* What one thread checks at a time: whole samples, or a run of one that is large. */
struct sample_block {
    int64_t sample, samples;
    struct data_run run; /* of each */
};

static struct sample_block largest_block(const struct array_survey *survey)
{
    const struct data_array *array = survey->array;
    size_t row = survey->rules.port ? fit_row_values(array, survey->rules.port) : 1;
    size_t most = MAX(BLOCK_BYTES / array->type->size / row, 1) * row;
    return (struct sample_block){.samples =
                                     (int64_t)MAX(BLOCK_BYTES / array_sample_bytes(array), 1),
                                 .run = {.count = MIN(most, dims_elements(&array->dims))}};
}

static int64_t runs_in_sample(const struct array_survey *survey)
{
    return (int64_t)((dims_elements(&survey->array->dims) - 1) / largest_block(survey).run.count +
                     1);
}

static int64_t block_count(const struct array_survey *survey)
{
    int64_t samples = survey->array->samples;
    return samples ? ((samples - 1) / largest_block(survey).samples + 1) * runs_in_sample(survey)
                   : 0;
}

static struct sample_block block_at(const struct array_survey *survey, int64_t index)
{
    struct sample_block block = largest_block(survey);
    block.sample = index / runs_in_sample(survey) * block.samples;
    block.samples = MIN(block.samples, survey->array->samples - block.sample);
    block.run.first = (size_t)(index % runs_in_sample(survey)) * block.run.count;
    block.run.count = MIN(block.run.count, dims_elements(&survey->array->dims) - block.run.first);
    return block;
}

static bool check_bits(const uint8_t *bytes, size_t count, struct error *err)
{
    uint8_t seen = 0;
#pragma omp simd reduction(| : seen)
    for (size_t i = 0; i < count; i++)
        seen |= bytes[i];
    return seen <= 1 ||
           error_input_coded(err, "unscaled_bytes",
                             "it holds bytes above 1, and the model does not rescale them");
}

/* The CRC-32 of the whole array is the XOR of its blocks' CRCs, each moved past what follows it. */
static bool check_block(const struct array_survey *survey, struct sample_block block,
                        uint64_t *term, struct error *err)
{
    const struct data_array *array = survey->array;
    const struct data_port *port = survey->rules.port;
    size_t size = block.run.count * array->type->size;
    size_t total = (size_t)block.samples * size;
    size_t following = (size_t)(array->samples - block.sample) * array_sample_bytes(array) -
                       block.run.first * array->type->size - total;
    uint8_t *bytes = heap_resize(NULL, total, 1);
    bool ok = block.samples > 1 ? array_read(array, block.sample, block.samples, bytes, err)
                                : array_read_run(array, block.sample, block.run, bytes, err);
    if (ok)
        *term = crc32_combine(crc32_z(0, bytes, total), 0, (z_off_t)following);
    ok = ok && (!survey->rules.only_bits || check_bits(bytes, total, err));
    if (ok && port && fit_limits_values(array, port)) {
        float *values = NEW(float, block.run.count);
        for (int64_t i = 0; ok && i < block.samples; i++) {
            array_convert(array, bytes + (size_t)i * size, block.run.count, 1, values);
            ok = fit_values(array, port, values, block.run.count, err) ||
                 error_within(err, "sample %" PRId64, block.sample + i);
        }
        free(values);
    }
    free(bytes);
    return ok;
}

static bool check_blocks(struct array_survey *survey, int64_t first, int64_t end, struct error *err)
{
    int64_t failed_at = end;
    uint64_t digest = 0;
#pragma omp parallel for schedule(dynamic) reduction(^ : digest) if (end - first > 1)
    for (int64_t at = first; at < end; at++) {
        struct error failure;
        uint64_t term = 0;
        if (!check_block(survey, block_at(survey, at), &term, &failure)) {
#pragma omp critical
            if (at < failed_at) {
                failed_at = at;
                *err = failure;
            }
        }
        digest ^= term;
    }
    survey->digest ^= digest;
    return failed_at == end;
}

/* The images that one process checks in one round. */
struct image_range {
    int64_t first, end;
    uint32_t crcs[ROUND_IMAGES];
};

static void check_images(struct array_survey *survey, struct image_range *share)
{
    uint64_t digest = 0;
#pragma omp parallel for schedule(dynamic) reduction(^ : digest)
    for (int64_t sample = share->first; sample < share->end; sample++) {
        struct error unused;
        uint32_t *crc = &share->crcs[sample - share->first];
        if (!image_list_check(survey->array->images, sample, crc, &unused)) {
#pragma omp critical
            *APPEND(survey->unreadable, survey->unreadable_count) = sample;
        }
        digest ^= random_bits(*crc, (uint64_t)sample);
    }
    survey->digest ^= digest;
}

/* Any reader may be dealt any image later, so each learns the checksums that the others took. */
static void share_images(struct array_survey *survey, const struct crew *crew,
                         struct image_range own)
{
    check_images(survey, &own);
    struct image_range *shares = crew_gather(crew, &own, sizeof own);
    for (const struct image_range *share = shares; share < shares + crew->size; share++)
        for (int64_t sample = share->first; sample < share->end; sample++)
            image_list_expect(survey->array->images, sample, share->crcs[sample - share->first]);
    free(shares);
}

/* A few fit in the error. A longer list is shown whole before it. */
static bool name_unreadable(const struct data_array *array, const struct crew *crew,
                            const int64_t *samples, size_t count, struct error *err)
{
    struct text list = {0};
    for (size_t i = 0; i < count && (i < MOST_NAMED || crew->progress); i++) {
        struct error reason;
        uint32_t crc = 0;
        if (image_list_check(array->images, samples[i], &crc, &reason))
            error_set(&reason, STATUS_BAD_INPUT, "%s: another rank could not read it",
                      image_list_name(array->images, samples[i]));
        if (i < MOST_NAMED)
            text_append(&list, "\n  %.300s", reason.message);
        if (count > MOST_NAMED && crew->progress)
            progress_note(crew->progress, "Unreadable: %s", reason.message);
    }
    error_set(err, STATUS_BAD_INPUT, "%s cannot be read; remove or replace %s%s:%s",
              text_count((int64_t)count, "image", "images").text, count > 1 ? "them" : "it",
              count > MOST_NAMED ? ". The first are" : "", list.chars ? list.chars : "");
    free(list.chars);
    return false;
}

static bool refuse_unreadable(const struct array_survey *survey, const struct crew *crew,
                              struct error *err)
{
    size_t most = crew_max(crew, (uint64_t)survey->unreadable_count);
    if (most == 0)
        return true;
    int64_t *mine = NEW(int64_t, most);
    for (size_t i = 0; i < most; i++)
        mine[i] = i < (size_t)survey->unreadable_count ? survey->unreadable[i] : INT64_MAX;
    int64_t *all = crew_gather(crew, mine, most * sizeof *mine);
    size_t count = most * (size_t)crew->size;
    qsort(all, count, sizeof *all, numbers_compare_int64);
    while (all[count - 1] == INT64_MAX)
        count--;
    bool ok = crew->rank != 0 || name_unreadable(survey->array, crew, all, count, err);
    free(mine);
    free(all);
    return crew_agree(crew, ok, err);
}

bool survey_array(struct data_array *array, struct survey_rules rules, const struct crew *crew,
                  const struct duty *duty, uint64_t *digest, struct error *err)
{
    struct array_survey survey = {array, rules};
    int64_t round = (int64_t)duty->count * (array->images ? ROUND_IMAGES : ROUND_BLOCKS);
    int64_t total = array->images ? array->samples : block_count(&survey);
    bool ok = true;
    for (int64_t at = 0; ok && at < total; at += round) {
        int64_t count = MIN(round, total - at);
        int64_t first = at + share_begin(count, duty->count, duty->index);
        int64_t end = at + share_begin(count, duty->count, duty->index + 1);
        if (array->images)
            share_images(&survey, crew, (struct image_range){first, duty->reads ? end : first});
        else if (duty->reads)
            ok = check_blocks(&survey, first, end, err);
        ok = crew_pace(crew, ok, "checking", array->name, (double)at / (double)total, err);
    }
    ok = ok && refuse_unreadable(&survey, crew, err);
    free(survey.unreadable);
    if (!ok)
        return false;
    *digest = crew_xor(crew, survey.digest);
    ok = !array->has_crc || array->crc == *digest || stream_broken("damaged", err);
    array->crc = (uint32_t)*digest;
    return crew_agree(crew, ok, err);
}

bool survey_first_bits(struct data_array *array, struct error *err)
{
    size_t count = MIN((size_t)array->samples * array_sample_bytes(array), BLOCK_BYTES);
    uint8_t *bytes = NEW(uint8_t, count);
    bool ok = stream_read(&array->stream, bytes, count, err) && check_bits(bytes, count, err);
    free(bytes);
    return ok;
}

bool survey_still_holds(const struct data_array *array, void (*tick)(void))
{
    struct array_survey survey = {array};
    struct error unused;
    int64_t total = block_count(&survey);
    for (int64_t at = 0; at < total; at += ROUND_BLOCKS) {
        if (!check_blocks(&survey, at, MIN(at + ROUND_BLOCKS, total), &unused))
            return false;
        if (tick)
            tick();
    }
    return survey.digest == array->crc;
}
