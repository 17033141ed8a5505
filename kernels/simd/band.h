/* The pixels under the tiles of a Winograd convolution, cut into pieces that fit L1, and the work
 * on them that the kernel takes over from the engine: batch norm's stages, and the ReLU's mask. */
#pragma once

#include "kernels/simd/stages.h"
#include "kernels/tiled.h"

enum { BAND_TILES = 8, BAND_PIXELS = 10 * 34 };

/* Up to BAND_TILES tiles next to each other in one layer. Where those span it, several such rows.
 */
struct band {
    int sample, layer, top, left; /* its corner, which may lie in the padding */
    int tile_rows, tiles;         /* in each row */
    struct range rows, columns;   /* of the pixels that exist, from the corner */
};

struct bands {
    struct band each[TILED_MAX_CHUNK];
    int count;
};

/* The pixels under one row of a band's tiles in one block of channels, or the taps of a filter.
 * What does not exist reads as zero. */
struct strip {
    float *base;
    ptrdiff_t corner, row_stride, step; /* in floats; the corner may lie outside the tensor */
    unsigned rows;                      /* a bit for each that exists */
    struct range columns;               /* those that exist */
    size_t width;                       /* of each vector */
    int tiles;
};

INLINE unsigned bits_below(int count)
{
    return (1U << count) - 1;
}

/* Where a band's pixels lie in one block and layer of a tensor with such `sides`. It has no rows if
 * that layer is padding. */
INLINE struct patch band_patch(const struct band *band, const struct images *images,
                               const int sides[3], int block, int layer)
{
    if (layer < 0 || layer >= sides[0])
        return (struct patch){.values = images->values, .step = LANES};
    int first = (layer * sides[1] + band->top + band->rows.first) * sides[2] + band->left;
    struct patch patch =
        patch_in(images, images->values, band->sample, block,
                 (struct range){first + band->columns.first, first + band->columns.end});
    patch.rows = range_length(band->rows);
    patch.pitch = sides[2] * patch.step;
    return patch;
}

/* The same pixels in BAND_PIXELS vectors of the caller's. */
INLINE struct patch patch_moved(struct patch patch, vec *memory)
{
    patch.values = (float *)memory;
    patch.step = LANES;
    patch.pitch = patch.length * LANES;
    return patch;
}

/* The strip that is `side` high from a row of a band, whose pixels are the patch's. */
INLINE struct strip band_strip(const struct band *band, const struct patch *patch, int row,
                               int side, size_t width)
{
    int first = band->rows.first - row;
    return (struct strip){.base = patch->values,
                          .corner = -first * patch->pitch - band->columns.first * patch->step,
                          .row_stride = patch->pitch,
                          .step = patch->step,
                          .rows = bits_below(MAX(MIN(first + patch->rows, side), 0)) &
                                  ~bits_below(MAX(first, 0)),
                          .columns = band->columns,
                          .width = width,
                          .tiles = band->tiles};
}

#define bands_cut OF_VARIANT(bands_cut)
#define band_read OF_VARIANT(band_read)
#define band_sum OF_VARIANT(band_sum)
#define band_read_outputs OF_VARIANT(band_read_outputs)
#define band_finish OF_VARIANT(band_finish)

/* Over the patches of the inputs, or over the outputs. */
void bands_cut(const struct tiled_plan *plan, bool of_inputs, struct range tiles,
               struct bands *bands);

/* The inputs under a band and one tap in depth, as the convolution is to see them. They may be in
 * `memory`, which has BAND_PIXELS. Take a block's bands in order, and the last tap first. */
struct patch band_read(const struct tiled_plan *plan, const struct linear *linear,
                       const struct band *band, int block, int tap, vec *memory);

/* Of what band_read gave. Over all bands and taps it counts each pixel once. */
vec band_sum(const struct tiled_plan *plan, const struct band *band, const struct patch *inputs,
             int tap, size_t width);

/* What a weight gradient reads under a band of outputs: dy, or in a joint pass x, as the
 * convolution saw it. */
struct patch band_read_outputs(const struct tiled_plan *plan, const struct linear *linear,
                               const struct band *band, int block, vec *memory);

/* Hands finished outputs to the stage that follows, if there is one. */
void band_finish(const struct tiled_plan *plan, const struct linear *linear,
                 const struct patch *outputs, int share);
