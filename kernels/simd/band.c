#include "kernels/simd/band.h"

static struct range existing(int first, int length, int side)
{
    return (struct range){MAX(-first, 0), MIN(side - first, length)};
}

void bands_cut(const struct tiled_plan *plan, bool of_inputs, struct range tiles,
               struct bands *bands)
{
    const int *grid = plan->tile_grid;
    const int *sides = of_inputs ? plan->in : plan->out;
    const int *before = of_inputs ? plan->before : (const int[3]){0};
    int overlap = of_inputs ? plan->overlap : 0;
    int most_rows =
        (BAND_PIXELS / (MIN(grid[2], BAND_TILES) * plan->tile + overlap) - overlap) / plan->tile;
    struct tiled_place place = tiled_place_of(plan, tiles.first);
    for (bands->count = 0; tiles.first < tiles.end; bands->count++) {
        struct band *band = &bands->each[bands->count];
        *band = (struct band){
            .sample = place.sample,
            .layer = place.layer - before[0],
            .top = place.row * plan->tile - before[1],
            .left = place.column * plan->tile - before[2],
            .tiles = MIN(MIN(grid[2] - place.column, range_length(tiles)), BAND_TILES)};
        do {
            band->tile_rows++;
            tiles.first += band->tiles;
            tiled_advance(plan, &place, band->tiles);
        } while (band->tiles == grid[2] && place.row > 0 && band->tile_rows < most_rows &&
                 range_length(tiles) >= band->tiles);
        band->rows = existing(band->top, band->tile_rows * plan->tile + overlap, sides[1]);
        band->columns = existing(band->left, band->tiles * plan->tile + overlap, sides[2]);
    }
}

/* The stages take consecutive pixels: all rows of a patch that spans its image, or else one. */
static bool next_run(struct patch *rest, int image_width, struct patch *run)
{
    if (rest->rows <= 0 || rest->length <= 0)
        return false;
    int rows = rest->length == image_width ? rest->rows : 1;
    *run = *rest;
    run->length *= rows;
    run->rows = 1;
    rest->rows -= rows;
    rest->first += rows * image_width;
    rest->values += rest->rows ? rest->pitch : 0;
    return true;
}

/* The part of a band's inputs that no earlier band or later tap has under it. */
static struct patch new_inputs(const struct tiled_plan *plan, const struct band *band,
                               struct patch patch, int tap)
{
    int rows = band->top > -plan->before[1] ? MAX(plan->overlap - band->rows.first, 0) : 0;
    int columns = band->left > -plan->before[2] ? MAX(plan->overlap - band->columns.first, 0) : 0;
    if ((band->layer > -plan->before[0] && tap < plan->depth_taps - 1) || rows >= patch.rows ||
        columns >= patch.length)
        return (struct patch){0};
    patch.rows -= rows;
    patch.length -= columns;
    patch.first += rows * plan->in[2] + columns;
    patch.values += rows * patch.pitch + columns * patch.step;
    return patch;
}

INLINE void mask_run(struct patch run, const struct images *dy, const float *y, size_t width)
{
    ptrdiff_t step = images_step(dy);
    ptrdiff_t at = images_offset(dy, run.sample, run.block) + run.first * step;
    const float *from = dy->values;
    for (int left = run.length; left > 0; left--, at += step, run.values += run.step)
        vec_store(run.values,
                  vec_where_positive(vec_load(y + at, width), vec_load(from + at, width)), width);
}

/* Writes the inputs to a patch, as the convolution is to see them. */
static void prepare_inputs(const struct tiled_plan *plan, const struct linear *linear,
                           struct patch rest)
{
    size_t width = block_width(linear->in.channels, rest.block);
    for (struct patch run; next_run(&rest, plan->in[2], &run);) {
        if (!plan->mirrored)
            patch_normalize(linear->normalizer, &run, false);
        else if (!plan->mask)
            patch_correct(linear->measurer, &run);
        else if (width == LANES)
            mask_run(run, &linear->in, plan->mask, LANES);
        else
            mask_run(run, &linear->in, plan->mask, width);
    }
}

struct patch band_read(const struct tiled_plan *plan, const struct linear *linear,
                       const struct band *band, int block, int tap, vec *memory)
{
    const struct normalizer *normalizer = plan->mirrored ? NULL : linear->normalizer;
    struct images images = linear->in;
    bool stores = normalizer && normalizer->z;
    if (stores)
        images.values = normalizer->z;
    struct patch patch = band_patch(band, &images, plan->in, block, band->layer + tap);
    if (!(plan->mirrored ? plan->mask || linear->measurer : normalizer != NULL))
        return patch;
    bool in_place = stores || plan->in_place;
    if (!in_place)
        patch = patch_moved(patch, memory);
    prepare_inputs(plan, linear, in_place ? new_inputs(plan, band, patch, tap) : patch);
    return patch;
}

vec band_sum(const struct tiled_plan *plan, const struct band *band, const struct patch *inputs,
             int tap, size_t width)
{
    vec sum = {0};
    struct patch rest = new_inputs(plan, band, *inputs, tap);
    for (struct patch run; next_run(&rest, plan->in[2], &run);)
        sum += width == LANES ? run_sum(run.values, run.length, run.step, LANES)
                              : run_sum(run.values, run.length, run.step, width);
    return sum;
}

struct patch band_read_outputs(const struct tiled_plan *plan, const struct linear *linear,
                               const struct band *band, int block, vec *memory)
{
    const struct normalizer *normalizer = plan->joint ? linear->normalizer : NULL;
    struct images images = linear->out;
    if (plan->joint)
        images.values = plan->x;
    struct patch patch = band_patch(band, &images, plan->out, block, band->layer);
    if (!normalizer || normalizer->z)
        return patch;
    patch = patch_moved(patch, memory);
    for (struct patch rest = patch, run; next_run(&rest, plan->out[2], &run);)
        patch_normalize(normalizer, &run, false);
    return patch;
}

void band_finish(const struct tiled_plan *plan, const struct linear *linear,
                 const struct patch *outputs, int share)
{
    if (plan->mirrored ? !linear->normalizer : !linear->measurer)
        return;
    for (struct patch rest = *outputs, run; next_run(&rest, plan->out[2], &run);) {
        if (plan->mirrored)
            patch_normalize_backward(linear->normalizer, &run, share);
        else
            patch_measure(linear->measurer, &run, share);
    }
}
