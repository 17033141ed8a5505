/* The body of a scheme. The file that includes it defines SCHEME, its name; the sides of a TILE of
 * outputs, of the PATCH of inputs under it, of the filter (TAPS) and of the positions (SPAN); and
 * one axis of each transform:
 *
 *     input_transform     PATCH to SPAN
 *     weight_transform    TAPS to SPAN     weight_gradient_transform    its transpose
 *     output_transform    SPAN to TILE     output_gradient_transform    its transpose
 *
 * It also defines output_gains and weight_gains, for the two transforms from SPAN (see `struct
 * strip_finish`). */
#pragma once

#include "kernels/simd/blank.h"
#include "kernels/simd/scheme.h"
#include "kernels/simd/strip.h"

INLINE float *planes_of(const struct part *part, int block, int item)
{
    return part->planes + (size_t)(block - part->blocks.first) * part->block_stride + item * LANES;
}

INLINE void add_to_sums(const struct part *part, int block, vec sum)
{
    if (part->sums)
        vec_store(part->sums + block * LANES, vec_load(part->sums + block * LANES, LANES) + sum,
                  LANES);
}

/* One block of the tensor under one tap in depth. Returns whether any of the blanks is left. */
INLINE bool transform_input_block(const struct tiled_plan *plan, const struct linear *linear,
                                  const struct bands *bands, const struct part *part, int block,
                                  int tap)
{
    vec memory[BAND_PIXELS];
    float *planes = planes_of(part, tap * plan->tap_blocks + block, 0);
    size_t width = block_width(linear->in.channels, block);
    bool has_blanks = false;
    int item = 0;
    vec sum = {0};
    for (const struct band *band = bands->each; band < bands->each + bands->count; band++) {
        struct patch patch = band_read(plan, linear, band, block, tap, memory);
        if (part->sums)
            sum += band_sum(plan, band, &patch, tap, width);
        for (int row = 0; row < band->tile_rows; row++, item += band->tiles) {
            const struct strip from = band_strip(band, &patch, row * TILE, PATCH, width);
            if (part->blanks)
                has_blanks |= blank_narrow((struct strip[]){from}, part->blanks + item);
            strip_to_positions(input_transform, from, PATCH, planes + item * LANES,
                               part->position_stride);
        }
    }
    add_to_sums(part, block, sum);
    return has_blanks;
}

static void transform_inputs(const struct tiled_plan *plan, const struct linear *linear,
                             struct part *part)
{
    struct bands bands;
    bands_cut(plan, true, part->items, &bands);
    for (int block = part->blocks.first; block < part->blocks.end; block++)
        for (int tap = plan->depth_taps - 1; tap >= 0; tap--)
            if (!transform_input_block(plan, linear, &bands, part, block, tap))
                part->blanks = NULL;
}

static void transform_output_gradients(const struct tiled_plan *plan, const struct linear *linear,
                                       const struct part *part)
{
    vec memory[BAND_PIXELS];
    struct bands bands;
    bands_cut(plan, false, part->items, &bands);
    for (int block = part->blocks.first; block < part->blocks.end; block++) {
        float *to = planes_of(part, block, 0);
        size_t width = block_width(linear->out.channels, block);
        vec sum = {0};
        for (const struct band *band = bands.each; band < bands.each + bands.count; band++) {
            struct patch patch = band_read_outputs(plan, linear, band, block, memory);
            for (int row = 0; row < band->tile_rows; row++, to += band->tiles * LANES)
                sum += strip_to_positions(output_gradient_transform,
                                          band_strip(band, &patch, row * TILE, TILE, width), TILE,
                                          to, part->position_stride);
        }
        add_to_sums(part, block, sum);
    }
}

enum { ALL_TAPS = (1 << TAPS) - 1 };

/* The taps from one input channel to one block of outputs, as the filter is stored. */
INLINE struct strip taps_of(const struct filter *filter, int in_block, int lane, int out_block)
{
    int in = in_block * LANES + lane;
    struct strip taps = {filter->values, .rows = in < filter->ins ? ALL_TAPS : 0,
                         .columns = {0, TAPS}, .width = block_width(filter->outs, out_block),
                         .tiles = 1};
    if (filter->blocked) {
        ptrdiff_t block = (ptrdiff_t)out_block * (filter->ins / LANES) + in_block;
        taps.step = LANES * LANES;
        taps.corner = block * TAPS * TAPS * taps.step + lane * LANES;
    } else {
        taps.step = (ptrdiff_t)filter->ins * filter->outs;
        taps.corner = (ptrdiff_t)in * filter->outs + out_block * LANES;
    }
    taps.row_stride = TAPS * taps.step;
    return taps;
}

INLINE struct strip taps_reversed(struct strip taps)
{
    taps.corner += (TAPS * TAPS - 1) * taps.step;
    taps.step = -taps.step;
    taps.row_stride = -taps.row_stride;
    return taps;
}

/* Weights that are zero give zeros under windows that are not blank. A filter that was masked,
 * pruned or set by hand has them throughout, so one input channel of each block tells. */
static bool has_zero_weights(const struct tiled_plan *plan, const struct filter *filter, int block)
{
    struct strip taps =
        filter->mirrored ? taps_of(filter, block, 0, 0) : taps_of(filter, 0, 0, block);
    vec_bits zeros = {0};
    for (int tap = 0; tap < plan->depth_taps * TAPS * TAPS; tap++)
        zeros |= strip_load(taps, taps.base, 0, tap) == 0;
    return !vec_is_zero(vec_if(zeros & (vec_lanes() < (int32_t)taps.width), vec_all(1)));
}

INLINE void transform_output_band(const struct band *band, struct patch patch, size_t width,
                                  const float *from, size_t stride, struct strip_finish finish)
{
    const unsigned all = bits_below(TILE);
    for (int row = 0; row < band->tile_rows; row++, from += band->tiles * LANES) {
        struct strip to = band_strip(band, &patch, row * TILE, TILE, width);
        if (strip_is_regular(to, all))
            strip_from_positions(output_transform, from, stride, strip_as_regular(to, all), TILE,
                                 finish);
        else
            strip_from_positions(output_transform, from, stride, to, TILE, finish);
        if (finish.blanks)
            finish.blanks += to.tiles;
    }
}

INLINE void transform_output_block(const struct tiled_plan *plan, const struct linear *linear,
                                   const struct bands *bands, const struct part *part, int block)
{
    vec memory[BAND_PIXELS];
    const struct finish *finish = &linear->finish;
    size_t width = block_width(linear->out.channels, block);
    vec bias = finish->bias ? vec_load(finish->bias + block * LANES, width) : (vec){0};
    const float *gains = NULL;
    if (SPAN > 1 && has_zero_weights(plan, &linear->filter, block))
        gains = output_gains;
    int item = 0;
    for (const struct band *band = bands->each; band < bands->each + bands->count; band++) {
        struct patch patch = band_patch(band, &linear->out, plan->out, block, band->layer);
        struct strip_finish usual = {.bias = &bias, .relu = finish->relu};
        if (finish->addend)
            usual.addend = finish->addend + (patch.values - linear->out.values);
        if (plan->mirrored && linear->normalizer)
            patch = patch_moved(patch, memory);
        struct strip_finish restoring = usual;
        restoring.blanks = SPAN > 1 && part->blanks ? part->blanks + item : NULL;
        restoring.gains = gains;
        const float *from = planes_of(part, block, item);
        if (restoring.blanks || restoring.gains)
            transform_output_band(band, patch, width, from, part->position_stride, restoring);
        else
            transform_output_band(band, patch, width, from, part->position_stride, usual);
        band_finish(plan, linear, &patch, part->share);
        item += band->tile_rows * band->tiles;
    }
}

static void transform_outputs(const struct tiled_plan *plan, const struct linear *linear,
                              const struct part *part)
{
    struct bands bands;
    bands_cut(plan, false, part->items, &bands);
    for (int block = part->blocks.first; block < part->blocks.end; block++)
        transform_output_block(plan, linear, &bands, part, block);
}

INLINE bool is_whole_block(const struct filter *filter, int in_block, int out_block)
{
    return (in_block + 1) * LANES <= filter->ins && (out_block + 1) * LANES <= filter->outs;
}

/* Copies one block of the filter as [tap][in lane], mirrored if it asks for that. */
INLINE void read_block(struct filter filter, int in_block, int out_block, bool whole,
                       vec block[TAPS * TAPS][LANES])
{
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        vec rows[LANES];
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            struct strip taps = taps_of(&filter, in_block, lane, out_block);
            rows[lane] =
                strip_load(whole ? strip_as_regular(taps, ALL_TAPS) : taps, taps.base, 0, tap);
        }
        if (filter.mirrored)
            vec_transpose(rows);
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            block[filter.mirrored ? TAPS * TAPS - 1 - tap : tap][lane] = rows[lane];
    }
}

/* The 2-D filter of the tap in depth that a block of the product's inputs belongs to. */
INLINE struct filter filter_of_block(const struct tiled_plan *plan, struct filter filter,
                                     int *block)
{
    if (SPAN == 1 || plan->depth_taps == 1)
        return filter;
    int tap = (filter.mirrored ? plan->in_blocks - 1 - *block : *block) / plan->tap_blocks;
    filter.values += (ptrdiff_t)tap * TAPS * TAPS * filter.ins * filter.outs;
    *block %= plan->tap_blocks;
    return filter;
}

INLINE void transform_weight_block(const struct tiled_plan *plan, struct filter filter,
                                   const struct part *part, int in, int out)
{
    float *to = planes_of(part, out, (in - part->items.first) * LANES);
    filter = filter_of_block(plan, filter, &in);
    int stored_in = filter.mirrored ? out : in;
    int stored_out = filter.mirrored ? in : out;
    vec block[TAPS * TAPS][LANES];
    if (is_whole_block(&filter, stored_in, stored_out))
        read_block(filter, stored_in, stored_out, true, block);
    else
        read_block(filter, stored_in, stored_out, false, block);
    vec half[LANES * TAPS][SPAN];
    for (int lane = 0; lane < LANES; lane++) {
        UNROLLED
        for (int column = 0; column < TAPS; column++) {
            vec values[TAPS];
            UNROLLED
            for (int row = 0; row < TAPS; row++)
                values[row] = block[row * TAPS + column][lane];
            weight_transform(values, half[lane * TAPS + column]);
        }
    }
    rows_to_positions(weight_transform, half, LANES, TAPS, TAPS, to, part->position_stride);
}

static void transform_weights(const struct tiled_plan *plan, const struct linear *linear,
                              const struct part *part)
{
    const struct filter filter = linear->filter;
    /* The planes are written in order, unless that would cross the rows of a plain filter. */
    bool by_rows = !filter.blocked && !filter.mirrored;
    struct range outer = by_rows ? part->items : part->blocks;
    struct range inner = by_rows ? part->blocks : part->items;
    for (int i = outer.first; i < outer.end; i++)
        for (int j = inner.first; j < inner.end; j++)
            transform_weight_block(plan, filter, part, by_rows ? i : j, by_rows ? j : i);
}

INLINE void transform_weight_gradient_block(const struct tiled_plan *plan, struct filter filter,
                                            const struct part *part, int in, int out)
{
    const float *from = planes_of(part, out, (in - part->items.first) * LANES);
    filter = filter_of_block(plan, filter, plan->joint ? &out : &in);
    /* A tap that never meets an input and a gradient at once has no gradient. Optimizers such as
     * Adam would scale the other taps' rounding errors up to a whole step. */
    const struct strip_finish adding = {.addend = filter.values, .gains = weight_gains};
    for (int lane = 0; lane < LANES; lane++, from += LANES) {
        struct strip to = taps_of(&filter, in, lane, out);
        if (plan->joint)
            to = taps_reversed(to);
        if (is_whole_block(&filter, in, out))
            strip_from_positions(weight_gradient_transform, from, part->position_stride,
                                 strip_as_regular(to, ALL_TAPS), TAPS, adding);
        else
            strip_from_positions(weight_gradient_transform, from, part->position_stride, to, TAPS,
                                 adding);
    }
}

static void transform_weight_gradients(const struct tiled_plan *plan, const struct linear *linear,
                                       const struct part *part)
{
    const struct filter filter = linear->filter;
    struct range outer = filter.blocked ? part->blocks : part->items;
    struct range inner = filter.blocked ? part->items : part->blocks;
    for (int i = outer.first; i < outer.end; i++)
        for (int j = inner.first; j < inner.end; j++)
            transform_weight_gradient_block(plan, filter, part, filter.blocked ? j : i,
                                            filter.blocked ? i : j);
}

const struct scheme OF_VARIANT(SCHEME) = {transform_inputs, transform_outputs,
                                          transform_output_gradients, transform_weights,
                                          transform_weight_gradients};
