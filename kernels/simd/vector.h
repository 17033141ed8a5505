/* The vector type of one variant. The build defines VARIANT, its name, and LANES. */
#pragma once

#include "base/numbers.h"
#include "kernels/simd.h"
#include "kernels/threads.h"

#include <string.h>

#define PASTE(a, b) a##_##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
#define OF_VARIANT(name) EXPAND_AND_PASTE(name, VARIANT)

#define INLINE static inline __attribute__((always_inline))

/* Before a loop of constant length over vectors that must stay in registers. Builds that only
 * check results skip it: there it takes minutes to compile. */
#if defined(SANITIZED) || (!defined(__clang__) && LANES * 4 > __BIGGEST_ALIGNMENT__)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef vec vec_unaligned __attribute__((aligned(4), may_alias));
typedef int32_t vec_bits __attribute__((vector_size(LANES * sizeof(float))));

/* 0, 1, 2, ... */
INLINE vec_bits vec_lanes(void)
{
    static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec_bits lanes;
    memcpy(&lanes, counting, sizeof lanes);
    return lanes;
}

/* `width` lanes, the rest zero. With a constant width of LANES these are single moves. Masked moves
 * spare the call to memcpy, which would also spill every vector register. */
INLINE vec vec_load(const float *from, size_t width)
{
    if (width == LANES)
        return *(const vec_unaligned *)from;
    vec value = {0};
#if LANES == 16 && defined(__AVX512F__)
    value = __builtin_ia32_loadups512_mask(from, value, (uint16_t)((1U << width) - 1));
#elif LANES == 8 && defined(__AVX2__)
    value = __builtin_ia32_maskloadps256((const void *)from, vec_lanes() < (int32_t)width);
#else
    memcpy(&value, from, width * sizeof(float));
#endif
    return value;
}

INLINE void vec_store(float *to, vec value, size_t width)
{
    if (width == LANES) {
        *(vec_unaligned *)to = value;
        return;
    }
#if LANES == 16 && defined(__AVX512F__)
    __builtin_ia32_storeups512_mask(to, value, (uint16_t)((1U << width) - 1));
#elif LANES == 8 && defined(__AVX2__)
    __builtin_ia32_maskstoreps256((void *)to, vec_lanes() < (int32_t)width, value);
#else
    memcpy(to, &value, width * sizeof(float));
#endif
}

INLINE vec vec_all(float value)
{
    return value - (vec){0};
}

/* `value` where `test` is positive, else zero. A NaN passes, so that it reaches the loss. */
INLINE vec vec_where_positive(vec test, vec value)
{
    return (vec)((vec_bits)value & ~(test <= 0));
}

INLINE vec vec_relu(vec value)
{
    return vec_where_positive(value, value);
}

/* Lane i of the result is lane from[i] of `low` followed by `high`. */
INLINE vec vec_pick(vec low, vec high, vec_bits from)
{
#if defined(__clang__)
    vec picked = {0};
    UNROLLED
    for (int i = 0; i < LANES; i++)
        picked[i] = from[i] < LANES ? low[from[i]] : high[from[i] - LANES];
    return picked;
#else
    return __builtin_shuffle(low, high, from);
#endif
}

/* Swaps the off-diagonal quarters of ever larger squares. */
INLINE void vec_transpose(vec rows[LANES])
{
    vec_bits lane = vec_lanes();
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        int side = 1 << round;
        vec_bits left = lane + (((lane & side) != 0) & (LANES - side));
        UNROLLED
        for (int i = 0; i < LANES; i++) {
            if (i & side)
                continue;
            vec upper = rows[i];
            rows[i] = vec_pick(upper, rows[i + side], left);
            rows[i + side] = vec_pick(upper, rows[i + side], left + side);
        }
    }
}

/* How many of `channels` lie in one block. */
INLINE size_t block_width(int channels, int block)
{
    return (size_t)MIN(channels - block * LANES, LANES);
}

/* Floats from pixel to pixel. */
INLINE ptrdiff_t images_step(const struct images *images)
{
    return images->blocked ? LANES : images->channels;
}

/* Where one block of one sample begins. */
INLINE ptrdiff_t images_offset(const struct images *images, int sample, int block)
{
    ptrdiff_t pixels = (ptrdiff_t)images->height * images->width;
    return sample * pixels * images->channels + block * LANES * (images->blocked ? pixels : 1);
}

/* From `first` up to, and without, `end`. */
struct range {
    int first, end;
};

INLINE int range_length(struct range range)
{
    return range.end - range.first;
}

INLINE struct range range_share(int total, int shares, int share)
{
    return (struct range){(int)share_begin(total, shares, share),
                          (int)share_begin(total, shares, share + 1)};
}

/* The part of `whole` that starts at `first`. */
INLINE struct range subrange(struct range whole, int first, int length)
{
    return (struct range){first, MIN(first + length, whole.end)};
}

/* What a call does of a thread's `whole`, whose parts are `length` long. */
INLINE struct range range_of_call(const struct linear *linear, struct range whole, int length)
{
    int64_t first = whole.first + (int64_t)linear->first_part * length;
    int64_t end = whole.first + (int64_t)linear->end_part * length;
    return (struct range){(int)MIN(first, whole.end), (int)MIN(end, whole.end)};
}

void OF_VARIANT(epilogue)(float *y, const float *x, const float *residual, bool relu, size_t count);
void OF_VARIANT(mask)(float *dy, const float *y, size_t count);

void OF_VARIANT(tiled_run)(const struct tiled_plan *plan, const struct linear *linear);
void OF_VARIANT(tiled_each_step)(const struct tiled_plan *plan, const struct linear *linear);

#define add_arrays OF_VARIANT(add_arrays)

/* Sums so many arrays that are `stride` apart, such as one for each thread, and adds that to `to`.
 */
void add_arrays(float *to, const float *from, int arrays, size_t stride, size_t count);
