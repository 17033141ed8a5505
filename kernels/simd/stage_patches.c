#include "kernels/simd/element.h"
#include "kernels/simd/stages.h"

/* What is constant in the usual copies of a loop. */
struct variant {
    enum curve_name curve;
    size_t width;
    bool bare; /* it touches only x and dx, and does not add */
};

/* Calls `loop` with the cheapest variant that serves. */
#define DISPATCH(loop, normalizer, patch, is_bare, ...)                                            \
    do {                                                                                           \
        enum curve_name curve = (normalizer)->activation.curve;                                    \
        size_t width = block_width((normalizer)->x.channels, (patch)->block);                      \
        if (width < LANES)                                                                         \
            loop(*(normalizer), *(patch), (struct variant){curve, width}, __VA_ARGS__);            \
        VARIANT_CASE(loop, normalizer, patch, RELU, is_bare, true, __VA_ARGS__)                    \
        VARIANT_CASE(loop, normalizer, patch, RELU6, is_bare, true, __VA_ARGS__)                   \
        VARIANT_CASE(loop, normalizer, patch, RELU, true, false, __VA_ARGS__)                      \
        VARIANT_CASE(loop, normalizer, patch, AFFINE, true, false, __VA_ARGS__)                    \
        else loop(*(normalizer), *(patch), (struct variant){curve, LANES}, __VA_ARGS__);           \
    } while (0)
#define VARIANT_CASE(loop, normalizer, patch, NAME, serves, bare, ...)                             \
    else if (curve == CURVE_##NAME && (serves))                                                    \
        loop(*(normalizer), *(patch), (struct variant){CURVE_##NAME, LANES, bare}, __VA_ARGS__);

static ptrdiff_t offset_of(const struct images *images, const struct patch *patch)
{
    return images_offset(images, patch->sample, patch->block) + patch->first * images_step(images);
}

/* The structs are copies, which the stores cannot alias. */
INLINE void normalize(struct normalizer n, struct patch patch, struct variant variant, float *z)
{
    struct line line = line_of(&n, patch.sample, patch.block, variant.width);
    ptrdiff_t step = images_step(&n.x);
    ptrdiff_t at = offset_of(&n.x, &patch);
    for (int row = 0; row < patch.rows; row++) {
        float *to = patch.values + row * patch.pitch;
#pragma GCC unroll 2
        for (int left = patch.length; left > 0; left--, at += step, to += patch.step) {
            vec value = line_at(&line, vec_load(n.x.values + at, variant.width));
            if (!variant.bare && n.addend)
                value += vec_load(n.addend + at, variant.width);
            value = stage_activate(variant.curve, &n.activation, value);
            vec_store(to, value, variant.width);
            if (!variant.bare && z)
                vec_store(z + at, value, variant.width);
        }
    }
}

void patch_normalize(const struct normalizer *normalizer, const struct patch *patch, bool stores)
{
    float *z = stores ? normalizer->z : NULL;
    DISPATCH(normalize, normalizer, patch, !z && !normalizer->addend, z);
}

struct patch_sums {
    vec plain, weighted;
};

INLINE void pass_back(const struct normalizer *n, const struct line *line, struct variant variant,
                      vec dz, ptrdiff_t at, struct patch_sums *sums)
{
    size_t width = variant.width;
    vec centred = vec_load(n->x.values + at, width) - line->mean;
    vec normal = centred * line->scale + line->shift;
    if (!variant.bare && n->dz)
        dz += vec_load(n->dz + at, width);
    if (!variant.bare && n->masks_by_z)
        normal = vec_load(n->z + at, width);
    vec gradient = stage_gradient(variant.curve, &n->activation, normal, dz);
    sums->plain += gradient;
    sums->weighted += gradient * centred;
    if (variant.bare || n->dx)
        vec_store_or_add(n->dx + at, gradient * line->scale, !variant.bare && n->adds, width);
    if (!variant.bare && n->d_addend)
        vec_store_or_add(n->d_addend + at, gradient, n->addend_adds, width);
}

/* The rows of a run, or with one row its most pixels. */
INLINE int run_rows(const struct patch *patch)
{
    return patch->rows == 1 ? 1 : MAX(SUM_RUN / patch->length, 1);
}

INLINE void normalize_backward(struct normalizer n, struct patch patch, struct variant variant,
                               vec_double *totals)
{
    struct line line = line_of(&n, patch.sample, patch.block, variant.width);
    ptrdiff_t step = images_step(&n.x);
    ptrdiff_t at = offset_of(&n.x, &patch);
    for (int top = 0, rows = run_rows(&patch); top < patch.rows; top += rows)
        for (int first = 0; first < patch.length; first += SUM_RUN) {
            struct patch_sums sums = {0};
            for (int row = top; row < MIN(top + rows, patch.rows); row++) {
                const float *from = patch.values + row * patch.pitch + first * patch.step;
                for (int left = MIN(patch.length - first, SUM_RUN); left > 0;
                     left--, at += step, from += patch.step)
                    pass_back(&n, &line, variant, vec_load(from, variant.width), at, &sums);
            }
            total_add(&totals[0], sums.plain);
            total_add(&totals[1], sums.weighted);
        }
}

void patch_normalize_backward(const struct normalizer *normalizer, const struct patch *patch,
                              int share)
{
    const struct normalizer *n = normalizer;
    vec_double *totals =
        sample_sums_at(&n->sums, n->x.channels, share, patch->sample, patch->block);
    DISPATCH(normalize_backward, n, patch,
             n->dx && !n->adds && !n->dz && !n->d_addend && !n->masks_by_z, totals);
}

INLINE struct patch_sums sums_around(vec pivot, const float *values, int count, ptrdiff_t step,
                                     size_t width)
{
    enum { IN_FLIGHT = 4 };
    struct patch_sums sums[IN_FLIGHT] = {0};
    for (; count >= IN_FLIGHT; count -= IN_FLIGHT) {
        UNROLLED
        for (int i = 0; i < IN_FLIGHT; i++, values += step) {
            vec centred = vec_load(values, width) - pivot;
            sums[i].plain += centred;
            sums[i].weighted += centred * centred;
        }
    }
    for (; count > 0; count--, values += step) {
        vec centred = vec_load(values, width) - pivot;
        sums[0].plain += centred;
        sums[0].weighted += centred * centred;
    }
    return (struct patch_sums){(sums[0].plain + sums[1].plain) + (sums[2].plain + sums[3].plain),
                               (sums[0].weighted + sums[1].weighted) +
                                   (sums[2].weighted + sums[3].weighted)};
}

/* A run is summed around the mean of four of its values, or a large mean would cancel the variance.
 * If an outlier has shifted that, it is summed again around its true mean. */
INLINE void measure_run(const float *values, int count, ptrdiff_t step, size_t width,
                        vec_double *totals)
{
    const float most_error = 0.8F; /* of the squares that the pivot's error makes: two deviations */
    vec some[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        some[i] = vec_load(values + (2 * i + 1) * count / 8 * step, width);
    vec pivot = ((some[0] + some[1]) + (some[2] + some[3])) / 4;
    struct patch_sums sums = sums_around(pivot, values, count, step, width);
    if (!vec_is_zero(vec_if(sums.plain * sums.plain > most_error * (float)count * sums.weighted,
                            sums.plain))) {
        pivot += sums.plain / (float)count;
        sums = sums_around(pivot, values, count, step, width);
    }
    vec_double around = __builtin_convertvector(pivot, vec_double);
    vec_double plain = __builtin_convertvector(sums.plain, vec_double);
    vec_double sum = around * count + plain;
    totals[0] += sum;
    totals[1] += around * (sum + plain) + __builtin_convertvector(sums.weighted, vec_double);
}

void patch_measure(const struct measurer *measurer, const struct patch *patch, int share)
{
    enum { RUN_PIXELS = 2 * SUM_RUN };
    int channels = measurer->y.channels;
    size_t width = block_width(channels, patch->block);
    vec_double *totals =
        sample_sums_at(&measurer->sums, channels, share, patch->sample, patch->block);
    bool joined = patch->pitch == patch->length * patch->step;
    int length = joined ? patch->length * patch->rows : patch->length;
    for (int row = 0; row < (joined ? 1 : patch->rows); row++)
        for (int first = 0; first < length; first += RUN_PIXELS) {
            const float *values = patch->values + row * patch->pitch + first * patch->step;
            int count = MIN(length - first, RUN_PIXELS);
            if (width == LANES && patch->step == LANES)
                measure_run(values, count, LANES, LANES, totals);
            else
                measure_run(values, count, patch->step, width, totals);
        }
}

INLINE void correct(struct measurer m, struct patch patch, size_t width, bool adds)
{
    struct line line = correction_of(&m, patch.sample, patch.block, width);
    ptrdiff_t step = images_step(&m.y);
    ptrdiff_t at = offset_of(&m.y, &patch);
    for (int row = 0; row < patch.rows; row++) {
        float *to = patch.values + row * patch.pitch;
#pragma GCC unroll 2
        for (int left = patch.length; left > 0; left--, at += step, to += patch.step) {
            vec term = line_at(&line, vec_load(m.y.values + at, width));
            vec_store(to, adds ? term + vec_load(m.dy + at, width) : term, width);
        }
    }
}

void patch_correct(const struct measurer *measurer, const struct patch *patch)
{
    size_t width = block_width(measurer->y.channels, patch->block);
    if (width == LANES && measurer->adds)
        correct(*measurer, *patch, LANES, true);
    else
        correct(*measurer, *patch, width, measurer->adds);
}
