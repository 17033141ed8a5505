/* Moves the chunks of kernels/spatial/pointwise.h between tensors and packed matrices. */
#pragma once

#include "kernels/simd/product.h"
#include "kernels/simd/spatial.h"
#include "kernels/simd/spatial_patch.h"

/* Some output pixels of each of some samples. With several samples it has all their pixels. */
struct pixel_chunk {
    struct range samples, pixels;
};

INLINE int chunk_rows(const struct pixel_chunk *chunk)
{
    return range_length(chunk->samples) * range_length(chunk->pixels);
}

/* Where `packed`, which begins at `blocks`, has one block of one sample. */
INLINE struct patch chunk_patch(const struct pixel_chunk *chunk, struct range blocks,
                                const struct matrix *packed, int sample, int block)
{
    int length = range_length(chunk->pixels);
    return (struct patch){.sample = sample,
                          .block = block,
                          .first = chunk->pixels.first,
                          .length = length,
                          .rows = 1,
                          .values = packed->values +
                                    (size_t)(block - blocks.first) * packed->stride +
                                    (ptrdiff_t)(sample - chunk->samples.first) * length * LANES,
                          .step = LANES};
}

/* The pixel of x under one of y. */
INLINE int pixel_under(const struct gemm_plan *plan, int pixel)
{
    return pixel / plan->out[2] * plan->stride[1] * plan->in[2] +
           pixel % plan->out[2] * plan->stride[2];
}

/* The pixels of a strided x from the first under these up to the first under the next. */
INLINE struct range pixels_under(const struct gemm_plan *plan, struct range pixels)
{
    bool is_last = pixels.end == plan->out[1] * plan->out[2];
    return (struct range){pixel_under(plan, pixels.first),
                          is_last ? plan->in[1] * plan->in[2] : pixel_under(plan, pixels.end)};
}

/* Copies the pixels of x under a patch to it, or adds it to them. */
INLINE void move_strided(const struct gemm_plan *plan, const struct images *x,
                         const struct patch *patch, bool loads, size_t width)
{
    float *plane = x->values + images_offset(x, patch->sample, patch->block);
    ptrdiff_t step = images_step(x) * MIN(plan->stride[2], plan->in[2]);
    float *packed = patch->values;
    int row = patch->first / plan->out[2];
    int column = patch->first % plan->out[2];
    for (int left = patch->length; left > 0; row++, column = 0) {
        float *at =
            plane + (ptrdiff_t)row * plan->stride[1] * plan->in[2] * images_step(x) + column * step;
        int count = MIN(plan->out[2] - column, left);
        for (left -= count; count > 0; count--, at += step, packed += LANES) {
            if (loads)
                vec_store(packed, vec_load(at, width), LANES);
            else
                vec_store(at, vec_load(at, width) + vec_load(packed, LANES), width);
        }
    }
}

static void load_strided(const struct gemm_plan *plan, const struct images *x,
                         const struct patch *patch)
{
    size_t width = block_width(x->channels, patch->block);
    if (width == LANES)
        move_strided(plan, x, patch, true, LANES);
    else
        move_strided(plan, x, patch, true, width);
}

/* The pixels that the stride skips get no gradient. */
static void store_strided(const struct gemm_plan *plan, const struct images *dx,
                          const struct patch *patch, bool adds)
{
    size_t width = block_width(dx->channels, patch->block);
    struct range pixels = {patch->first, patch->first + patch->length};
    struct patch all =
        patch_in(dx, dx->values, patch->sample, patch->block, pixels_under(plan, pixels));
    if (!adds && dx->blocked)
        memset(all.values, 0, (size_t)all.length * sizeof(vec));
    for (int i = 0; !adds && !dx->blocked && i < all.length; i++)
        vec_store(all.values + i * all.step, (vec){0}, width);
    if (width == LANES)
        move_strided(plan, dx, patch, false, LANES);
    else
        move_strided(plan, dx, patch, false, width);
}

/* How a chunk's channels are read. */
struct chunk_source {
    struct images images;
    const struct gemm_plan *strided; /* or NULL */
    const struct normalizer *normalizer;
    const struct measurer *measurer;
    bool stores; /* z, or the corrected dy */
};

static void load_patch(const struct chunk_source *source, const struct patch *patch)
{
    bool is_staged = source->normalizer || source->measurer;
    if (is_staged && block_width(source->images.channels, patch->block) < LANES)
        memset(patch->values, 0, (size_t)patch->length * sizeof(vec));
    if (source->normalizer)
        patch_normalize(source->normalizer, patch, source->stores);
    else if (source->measurer)
        patch_correct(source->measurer, patch);
    else if (source->strided)
        load_strided(source->strided, &source->images, patch);
    else
        patch_load(&source->images, patch);
    if (source->measurer && source->stores)
        patch_store(&source->images, patch, (struct finish){0});
}

/* A patch takes about as long as a round of a product. */
static void load_chunk(const struct chunk_source *source, const struct pixel_chunk *chunk,
                       struct range blocks, const struct matrix *to, struct prefetch *prefetch)
{
    for (int sample = chunk->samples.first; sample < chunk->samples.end; sample++)
        for (int block = blocks.first; block < blocks.end; block++) {
            struct patch patch = chunk_patch(chunk, blocks, to, sample, block);
            prefetch_round(prefetch);
            load_patch(source, &patch);
        }
}

/* What a chunk has of `values`, which lie as `images` do or are NULL. */
static struct area chunk_area(const struct images *images, const float *values,
                              struct pixel_chunk chunk, struct range blocks)
{
    if (!values)
        return (struct area){0};
    const float *start =
        patch_in(images, values, chunk.samples.first, blocks.first, chunk.pixels).values;
    size_t count = (size_t)range_length(blocks);
    size_t plane = (size_t)images->height * (size_t)images->width * LANES;
    if (!images->blocked)
        return (struct area){start, count * LANES, (size_t)images->channels,
                             (size_t)chunk_rows(&chunk)};
    if (range_length(chunk.samples) > 1)
        return (struct area){start, count * plane, (size_t)images_offset(images, 1, 0),
                             (size_t)range_length(chunk.samples)};
    return (struct area){start, (size_t)range_length(chunk.pixels) * LANES, plane, count};
}
