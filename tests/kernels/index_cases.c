/* Ops on indices, cumulative sums and random tensors: their random units and reference loops. */
#include "graph/ops/index.h"
#include "graph/ops/noise.h"
#include "kernels/random_words.h"
#include "tests/kernels/cases.h"

#include <math.h>

static void draw_gather(const struct draft *d)
{
    struct shape x = draw_tensor(d);
    struct gather_settings gather = {.axis = roll(d, 0, x.rank - 1)};
    gather.paired_axes = roll(d, 0, gather.axis);
    struct shape indices = shape_pick(&x, shape_axes(0, gather.paired_axes), false);
    struct shape out = shape_pick(&x, shape_axes(0, gather.axis), false);
    for (int own = roll(d, 0, 2); own > 0; own--)
        out.dims[out.rank++] = indices.dims[indices.rank++] = roll(d, 1, 7);
    for (int i = gather.axis + 1; i < x.rank; i++)
        out.dims[out.rank++] = x.dims[i];
    add_source(d, x);
    add_ids(d, indices, x.dims[gather.axis]);
    add_reader(d, out, &gather);
}

static void reference_gather(struct problem *p)
{
    const struct gather_settings *gather = p->unit->settings;
    int own = input_shape(p, 1)->rank - gather->paired_axes;
    for (size_t i = 0; i < p->out.count; i++) {
        struct coordinates out = place_of(i, unit_shape(p->unit));
        struct coordinates pick = out;
        struct coordinates from = out;
        for (int a = 0; a < own; a++)
            pick.at[gather->paired_axes + a] = out.at[gather->axis + a];
        from.at[gather->axis] = (int)p->in[1].values[index_of(pick, input_shape(p, 1))];
        for (int a = gather->axis + 1; a < input_shape(p, 0)->rank; a++)
            from.at[a] = out.at[a - 1 + own];
        add_term(p, i, &p->in[0], index_of(from, input_shape(p, 0)), 1);
    }
}

/* Some ids are out of range. */
static void draw_one_hot(const struct draft *d)
{
    struct shape ids = {2, {roll(d, 1, 4), roll(d, 1, 9)}};
    struct one_hot_settings one_hot = {.depth = roll(d, 0, 2) ? draw_channels(d) : 5000,
                                       .counts = roll(d, 0, 1)};
    struct shape out = ids;
    out.rank += !one_hot.counts;
    out.dims[out.rank - 1] = one_hot.depth;
    add_ids(d, ids, one_hot.depth + 2);
    add_reader(d, out, &one_hot);
}

static void reference_one_hot(struct problem *p)
{
    const struct one_hot_settings *one_hot = p->unit->settings;
    size_t ids = p->in[0].count / output_pixels(p);
    for (size_t i = 0; i < p->in[0].count; i++)
        if (p->in[0].values[i] < one_hot->depth)
            p->out.values[i / ids * (size_t)one_hot->depth + (size_t)p->in[0].values[i]]++;
}

static void draw_cumsum(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    struct scan_settings scan = {.axis = roll(d, 0, shape.rank - 1)};
    scan.backwards = roll(d, 0, 1);
    scan.exclusive = roll(d, 0, 1);
    add_unit(d, shape, shape, &scan);
}

static void reference_cumsum(struct problem *p)
{
    const struct scan_settings *scan = p->unit->settings;
    const struct shape *shape = input_shape(p, 0);
    for (size_t i = 0; i < p->out.count; i++) {
        struct coordinates from = place_of(i, shape);
        int *at = &from.at[scan->axis];
        int way = scan->backwards ? 1 : -1;
        for (*at += scan->exclusive * way; *at >= 0 && *at < shape->dims[scan->axis]; *at += way)
            add_term(p, i, &p->in[0], index_of(from, shape), 1);
    }
}

/* Whole numbers have ties. */
static void draw_search(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    struct scan_settings scan = {.axis = roll(d, 0, shape.rank - 1)};
    add_ids(d, shape, roll(d, 0, 1) * 4);
    add_reader(d, shape_pick(&shape, ~(1 << scan.axis), false), &scan);
}

static void reference_search(struct problem *p)
{
    int axis = ((const struct scan_settings *)p->unit->settings)->axis;
    const struct shape *shape = input_shape(p, 0);
    struct shape kept = shape_pick(shape, ~(1 << axis), true);
    for (size_t i = 0; i < p->out.count; i++) {
        struct coordinates from = place_of(i, &kept);
        double best = -INFINITY;
        for (; from.at[axis] < shape->dims[axis]; from.at[axis]++) {
            double x = p->in[0].values[index_of(from, shape)];
            x = unit_is(p->unit, "argmax") ? x : -x;
            p->out.values[i] = x > best ? from.at[axis] : p->out.values[i];
            best = fmax(best, x);
        }
    }
}

static void draw_random(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    struct random_settings random = {.shared_batch = roll(d, 0, 1)};
    shape_list(&shape, random.shape);
    add_reader(d, shape, &random);
}

static void reference_random(struct problem *p)
{
    const struct random_settings *random = p->unit->settings;
    size_t elements = shape_elements(unit_shape(p->unit));
    struct batch batch = p->batch;
    batch.first = 0;
    struct kernel_call call = {p->graph, p->unit, .batch = &batch};
    for (size_t i = 0; i < p->out.count; i++) {
        int sample = random->shared_batch ? 0 : p->batch.first + (int)(i / elements);
        uint64_t key = kernel_random_key(&call, sample);
        double uniform = random_fraction(key, (uint32_t)(i % elements));
        double turn = random_fraction(~key, (uint32_t)(i % elements)) - 0.5;
        p->out.values[i] = unit_is(p->unit, "random_uniform")
                               ? uniform
                               : sqrt(-2 * log(1 - uniform)) * sin(M_PI * turn);
    }
}

const struct op_case index_cases[] = {
    {"index gather", "gather", draw_gather, reference_gather, 12},
    {"index one-hot", "one_hot", draw_one_hot, reference_one_hot, 6},
    {"index cumulative sum", "cumsum", draw_cumsum, reference_cumsum, 8},
    {"index argmax", "argmax", draw_search, reference_search, 4},
    {"index argmin", "argmin", draw_search, reference_search, 4},
    {"random uniform", "random_uniform", draw_random, reference_random, 4},
    {"random normal", "random_normal", draw_random, reference_random, 4},
    {0},
};
