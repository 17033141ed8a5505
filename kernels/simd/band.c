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

/* What no earlier band or later tap has under it. */
static struct patch new_inputs(const struct tiled_plan *plan, const struct images *images,
                               struct band band, int block, int tap)
{
    if (band.layer > -plan->before[0] && tap < plan->depth_taps - 1)
        return (struct patch){0};
    if (band.top > -plan->before[1])
        band.rows.first = plan->overlap;
    if (band.left > -plan->before[2])
        band.columns.first = plan->overlap;
    if (range_length(band.rows) <= 0 || range_length(band.columns) <= 0)
        return (struct patch){0};
    return band_patch(&band, images, plan->in, block, band.layer + tap);
}

INLINE void mask_run(struct patch run, const float *y, size_t width)
{
    for (ptrdiff_t at = 0; at < run.length * run.step; at += run.step)
        vec_store(run.values + at,
                  vec_where_positive(vec_load(y + at, width), vec_load(run.values + at, width)),
                  width);
}

/* Brings the pixels that a band is the first to read up to date in `images`. */
static void update_in_place(const struct tiled_plan *plan, const struct linear *linear,
                            const struct images *images, struct patch rest)
{
    size_t width = block_width(images->channels, rest.block);
    for (struct patch run; next_run(&rest, plan->in[2], &run);) {
        if (!plan->mirrored)
            patch_normalize(linear->normalizer, &run, false);
        else if (!plan->mask)
            patch_correct(linear->measurer, &run);
        else if (width == LANES)
            mask_run(run, plan->mask + (run.values - images->values), LANES);
        else
            mask_run(run, plan->mask + (run.values - images->values), width);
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
    if (stores || (plan->mirrored && (plan->mask || linear->measurer)))
        update_in_place(plan, linear, &images, new_inputs(plan, &images, *band, block, tap));
    struct patch patch = band_patch(band, &images, plan->in, block, band->layer + tap);
    if (!normalizer || stores)
        return patch;
    patch = patch_moved(patch, memory);
    for (struct patch rest = patch, run; next_run(&rest, plan->in[2], &run);)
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
