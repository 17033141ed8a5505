#include "kernels/element/sweep.h"

#include "kernels/layout.h"

#include <math.h>
#include <stdlib.h>

struct view view_plain(const struct shape *shape, const float *values)
{
    struct view view = {(float *)values, 1, shape->rank};
    for (int i = shape->rank - 1; i >= 0; i--) {
        view.axes[i].stride = shape->dims[i] > 1 ? view.sample_stride : 0;
        view.sample_stride *= shape->dims[i];
    }
    return view;
}

struct view view_native(const struct kernel_call *call, const struct shape *shape,
                        const float *values)
{
    int lanes = call->simd->lanes;
    if (!layout_differs_from_plain(shape, lanes))
        return view_plain(shape, values);
    struct shape block = *shape;
    block.dims[shape->rank - 1] = lanes;
    struct view view = view_plain(&block, values);
    view.axes[shape->rank - 1].block_stride = view.sample_stride;
    view.sample_stride = (ptrdiff_t)shape_elements(shape);
    return view;
}

struct view view_rearranged(struct view view, int rank, const int *from)
{
    struct view result = {view.values, view.sample_stride, rank};
    for (int i = 0; i < rank; i++)
        if (from[i] >= 0)
            result.axes[i] = view.axes[from[i]];
    return result;
}

struct view view_sliced(struct view view, int lanes, int axis, int first, int stride)
{
    struct view_axis *cut = &view.axes[axis];
    view.values += cut->block_stride ? first / lanes * cut->block_stride : first * cut->stride;
    cut->stride *= stride;
    return view;
}

/* One loop, or two where any of the views has the axis in blocks. */
static void add_axis(struct sweep *sweep, const struct view *views, int from_last, int length,
                     int lanes)
{
    struct sweep_loop blocks = {length / lanes};
    struct sweep_loop within = {length};
    for (int k = 0; k < SWEEP_ARRAYS; k++) {
        if (from_last > views[k].rank)
            continue;
        struct view_axis axis = views[k].axes[views[k].rank - from_last];
        within.strides[k] = axis.stride;
        blocks.strides[k] = axis.block_stride ? axis.block_stride : axis.stride * lanes;
        within.count = axis.block_stride ? lanes : within.count;
    }
    if (within.count < length)
        sweep->loops[sweep->rank++] = blocks;
    if (within.count > 1)
        sweep->loops[sweep->rank++] = within;
}

static bool reduces(const struct sweep *sweep)
{
    for (int l = 0; l < sweep->rank; l++)
        if (sweep->loops[l].strides[0] == 0 && sweep->loops[l].count > 1)
            return true;
    return false;
}

/* In the order in which the result lies in memory or, if that is reduced, the first operand. */
static void sort_loops(struct sweep *sweep)
{
    int lead = reduces(sweep);
    for (int i = 1; i < sweep->rank; i++)
        for (struct sweep_loop *loop = &sweep->loops[i];
             loop > sweep->loops && labs(loop[-1].strides[lead]) < labs(loop->strides[lead]);
             loop--) {
            struct sweep_loop outer = *loop;
            *loop = loop[-1];
            loop[-1] = outer;
        }
}

static bool continues(const struct sweep_loop *outer, const struct sweep_loop *inner)
{
    for (int k = 0; k < SWEEP_ARRAYS; k++)
        if (outer->strides[k] != inner->strides[k] * inner->count)
            return false;
    return true;
}

/* Joins the loops that run on from each other, and leaves at least two. */
static void join_loops(struct sweep *sweep)
{
    int kept = 0;
    for (int l = 0; l < sweep->rank; l++) {
        struct sweep_loop loop = sweep->loops[l];
        if (kept && continues(&sweep->loops[kept - 1], &loop))
            loop.count *= sweep->loops[--kept].count;
        if (loop.count > 1)
            sweep->loops[kept++] = loop;
    }
    if (kept < 2) {
        sweep->loops[1] = kept ? sweep->loops[0] : (struct sweep_loop){1};
        sweep->loops[0] = (struct sweep_loop){1};
    }
    sweep->rank = kept < 2 ? 2 : kept;
}

static struct sweep plan(const struct kernel_call *call, const struct shape *domain,
                         struct view result, const struct expression *expression)
{
    static const float unused = 0;
    const struct view views[] = {result, expression->a, expression->b, expression->c};
    struct sweep sweep = {expression->formula, .rank = 1, .loops[0].count = call->samples};
    for (int k = 0; k < SWEEP_ARRAYS; k++) {
        sweep.arrays[k] = views[k].values ? views[k].values : (float *)&unused;
        sweep.loops[0].strides[k] = views[k].sample_stride;
    }
    for (int i = 0; i < domain->rank; i++)
        add_axis(&sweep, views, domain->rank - i, domain->dims[i], call->simd->lanes);
    sort_loops(&sweep);
    join_loops(&sweep);
    return sweep;
}

static void fill_result(const struct kernel_call *call, const struct sweep *sweep, float value)
{
    struct sweep fill = {FORMULA_COPY, JOIN_SET,
                         .arrays = {sweep->arrays[0], &value, &value, &value}};
    for (int l = 0; l < sweep->rank; l++)
        if (sweep->loops[l].strides[0])
            fill.loops[fill.rank++] =
                (struct sweep_loop){sweep->loops[l].count, {sweep->loops[l].strides[0]}};
    join_loops(&fill);
    call->simd->element->sweep(&fill);
}

void sweep_into(const struct kernel_call *call, const struct shape *domain, struct view result,
                bool adds, const struct expression *expression)
{
    struct sweep sweep = plan(call, domain, result, expression);
    if (!adds && reduces(&sweep))
        fill_result(call, &sweep, 0);
    sweep.join = adds || reduces(&sweep) ? JOIN_ADD : JOIN_SET;
    call->simd->element->sweep(&sweep);
}

void sweep_extreme(const struct kernel_call *call, const struct shape *domain, struct view result,
                   bool largest, const struct expression *expression)
{
    struct sweep sweep = plan(call, domain, result, expression);
    fill_result(call, &sweep, largest ? -INFINITY : INFINITY);
    sweep.join = largest ? JOIN_MAXIMUM : JOIN_MINIMUM;
    call->simd->element->sweep(&sweep);
}

bool sweep_create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)spec, (void)state;
    traits->accumulates = true;
    return true;
}
