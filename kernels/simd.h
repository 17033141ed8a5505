/* hpf's own vector loops. The sources in simd/ are compiled once for each instruction set, and the
 * widest that the processor has is chosen at run time. The loops thread themselves. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Samples in either of the layouts of layout.h. */
struct images {
    float *values;
    int height, width, channels;
    bool blocked;
};

/* A convolution's or dense layer's kernel, in either layout. */
struct filter {
    float *values;
    int taps, ins, outs;
    bool blocked;
    bool mirrored; /* to be read as the input gradient does: taps reversed, and ins for outs */
};

/* result = relu(result + bias + addend). The addend lies as the result does, and may be it. */
struct finish {
    const float *bias, *addend; /* or NULL */
    bool relu;
};

/* One pass of a convolution or dense layer. The input gradient has dy `in` and dx `out`. The weight
 * gradient reads x and dy, and adds to the filter. */
struct linear {
    int samples;
    struct images in, out;
    struct filter filter;
    struct finish finish;
    float *bias_gradient; /* or NULL */
    float *cache, *scratch;
    /* The parts of the work that this call does, such as chunks of tiles. Each thread counts its
     * own. Only a round (see rounds.h) has less than all. */
    int first_part, end_part;
    /* As in the kernel's call. With a normalizer the input gradient has no addend. */
    const struct normalizer *normalizer;
    const struct measurer *measurer;
};

/* The largest register tile of one matrix product (simd/tiles.h). A column is a vector. */
struct tile_sides {
    int rows, columns;
};

struct tiled_plan;
struct dense_plan;
struct dense_product;

/* The product of sequence/dense_plan.h, in one precision. */
struct dense_loops {
    void (*prepare)(const struct dense_plan *plan, const struct dense_product *product);
    void (*run)(const struct dense_plan *plan, const struct dense_product *product);
};

struct simd {
    const char *name;
    int lanes;
    struct tile_sides channels_tile, items_tile, plain_tile;
    const struct dense_loops *dense;
    /* The second needs more of the processor than the rest does, and may be NULL. See bf16.h. */
    const struct bf16_loops *bf16, *native_bf16;
    const struct spatial_loops *spatial;
    const struct element_loops *element;
    const struct sequence_loops *sequence;
    const struct update_loops *update;
    const struct stage_loops *stages;

    /* y = relu(x + residual), where the residual may be NULL and y may be x. */
    void (*epilogue)(float *y, const float *x, const float *residual, bool relu, size_t count);
    /* dy = 0 where y <= 0 */
    void (*mask)(float *dy, const float *y, size_t count);

    void (*tiled_run)(const struct tiled_plan *plan, const struct linear *linear);
    /* Fills the cache from the filter, or for the weight gradient empties it into the filter. */
    void (*tiled_each_step)(const struct tiled_plan *plan, const struct linear *linear);
};

/* to = from, or to += from */
void simd_store_or_add(const struct simd *simd, float *to, const float *from, bool adds,
                       size_t count);
