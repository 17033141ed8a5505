#include "executor/weight_slabs.h"

#include "base/numbers.h"
#include "graph/initializer.h"

#include <stdlib.h>
#include <string.h>

/* Both orders are lines, one for each place on the axes before the slab's. In floats: */
struct slab_lines {
    size_t whole, own; /* the length of a line */
    size_t first,
        filled; /* where the split's values begin in a whole line, and how many they are */
};

static struct slab_lines lines_of(const struct weight *weight, int split)
{
    struct shape after = shape_pick(&weight->shape, ~shape_axes(0, weight->slab.axis + 1), false);
    size_t inner = shape_elements(&after);
    struct slab_lines lines = {.whole = inner * (size_t)weight->slab.length,
                               .own = inner * (size_t)weight->shape.dims[weight->slab.axis]};
    lines.first = MIN(lines.own * (size_t)split, lines.whole);
    lines.filled = MIN(lines.own, lines.whole - lines.first);
    return lines;
}

/* The place in the slab of its first value that is not before `at` in the whole. */
static size_t place_of(struct slab_lines lines, size_t at)
{
    size_t within = MAX(at % lines.whole, lines.first) - lines.first;
    return at / lines.whole * lines.own + MIN(within, lines.filled);
}

struct share weight_slabs_part(const struct weight *weight, int split, struct weight_slice slice)
{
    struct slab_lines lines = lines_of(weight, split);
    size_t first = place_of(lines, slice.first);
    return (struct share){first, place_of(lines, slice.first + slice.count) - first};
}

void weight_slabs_copy(const struct weight *weight, int split, struct weight_slice slice,
                       float *part, float *values, bool to_whole)
{
    struct slab_lines lines = lines_of(weight, split);
    size_t end = slice.first + slice.count;
    for (size_t line = slice.first - slice.first % lines.whole; line < end; line += lines.whole) {
        size_t from = MAX(line + lines.first, slice.first);
        size_t to = MIN(line + lines.first + lines.filled, end);
        if (from >= to)
            continue;
        float *own = part + place_of(lines, from) - place_of(lines, slice.first);
        float *whole = values + from - slice.first;
        memcpy(to_whole ? whole : own, to_whole ? own : whole, (to - from) * sizeof *own);
    }
}

void weight_slabs_draw(const struct weight *weight, const struct shape *whole, uint64_t key,
                       int split, float *slab)
{
    struct slab_lines lines = lines_of(weight, split);
    size_t floats = shape_elements(whole);
    if (initializer_needs_whole(&weight->initializer)) {
        float *values = NEW(float, floats);
        initializer_fill(&weight->initializer, whole, key, values);
        weight_slabs_copy(weight, split, (struct weight_slice){.count = floats}, slab, values,
                          false);
        free(values);
        return;
    }
    for (size_t line = 0; line < floats / lines.whole; line++)
        initializer_fill_part(&weight->initializer, whole, key, line * lines.whole + lines.first,
                              lines.filled, slab + line * lines.own);
}
