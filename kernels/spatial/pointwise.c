#include "kernels/spatial/pointwise.h"

#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "kernels/caches.h"
#include "kernels/layout.h"
#include "kernels/sums.h"

#include <math.h>

/* Of a chunk. With fewer, loading the weights takes about as long as multiplying by them. */
enum { LEAST_ROWS = 48 };

static bool is_strided(const struct convolution *conv)
{
    return shape_pixels(conv->x) != shape_pixels(conv->y);
}

bool pointwise_suits(const struct convolution *conv)
{
    return geometry_taps(&conv->geometry) == 1 && conv->groups == 1 && !conv->transposed &&
           (!is_strided(conv) || (conv->x->rank == 3 && conv->geometry.axes == 2));
}

static size_t weight_floats(const struct convolution *conv)
{
    return (size_t)shape_channels(conv->x) * (size_t)shape_channels(conv->y);
}

bool pointwise_is_joint(const struct kernel_spec *spec)
{
    enum { JOINT_VECTORS = 12 }; /* multiplied for each float that is read or written, at most */
    struct convolution conv = convolution_of(spec);
    size_t channels = (size_t)shape_channels(conv.x) + (size_t)shape_channels(conv.y);
    return spec->pass != PASS_FORWARD && unit_has_stage(spec->unit) && !spec->unit->frozen &&
           spec->graph->tensors[spec->unit->inputs[0]]->needs_gradient && pointwise_suits(&conv) &&
           !is_strided(&conv) &&
           weight_floats(&conv) <= (size_t)(JOINT_VECTORS * spec->simd->lanes) * channels;
}

/* A panel's weights take half of L1, and a slice half of L2. The products in bfloat16 round a slice
 * in each call, so they get wide panels, and slices that begin at a whole block of pairs. */
static void cut_channels(struct pointwise_plan *plan, const struct kernel_spec *spec)
{
    enum { BF16_TILES = 8 };
    const struct simd *simd = spec->simd;
    size_t block = (size_t)simd->lanes * (size_t)simd->lanes;
    size_t pairs = caches_l1_floats() / 2 / ((size_t)simd->channels_tile.columns * block) / 2;
    plan->slice = equal_part_length(plan->depth, 2 * MAX(pairs, 1));
    plan->slice += plan->slice < plan->depth && plan->slice % 2;
    plan->panel = (plan->pass == PASS_WEIGHT ? simd->items_tile : simd->channels_tile).columns;
    if (spec->precision == PRECISION_BF16)
        plan->panel *= BF16_TILES;
}

/* What a grid costs its busiest thread, in products of a row and two blocks. Threads that share
 * rows each pack them, and those that share weights each read them or have a gradient to add. */
static double grid_cost(const struct pointwise_plan *plan, int samples, int pixels, int row_shares,
                        int block_shares)
{
    const double pack = 0.5;
    const double weights = plan->pass == PASS_WEIGHT || plan->joint ? 16 : 4;
    int pieces = MIN(divide_up(row_shares, samples), MAX(pixels / LEAST_ROWS, 1));
    pieces = MAX(pieces, plan->pieces);
    double rows = ceil((double)samples * pieces / row_shares) * divide_up(pixels, pieces);
    int divided = plan->shares_depth ? plan->depth : plan->columns;
    int whole = plan->depth + plan->columns - divided;
    int own = divide_up(divide_up(divided, plan->panel), block_shares) * plan->panel;
    return whole * ((rows + weights) * MIN(own, divided) + rows * pack);
}

static void cut_rows(struct pointwise_plan *plan, const struct kernel_spec *spec, int pixels)
{
    size_t row_floats = (size_t)plan->slice * (size_t)spec->simd->lanes;
    int most = (int)MIN(MAX(caches_l2_floats() / 2 / row_floats, LEAST_ROWS), SUM_RUN);
    plan->pieces = divide_up(pixels, most);
    plan->shares_depth = plan->pass == PASS_WEIGHT && plan->depth > plan->columns;
    plan->row_shares = plan->block_shares = 1;
    double least = INFINITY;
    for (int shares = 1; shares <= spec->threads; shares++) {
        double cost = grid_cost(plan, spec->samples, pixels, spec->threads / shares, shares);
        if (cost < least) {
            least = cost;
            plan->row_shares = spec->threads / shares;
            plan->block_shares = shares;
        }
    }
    int wanted = MIN(divide_up(plan->row_shares, spec->samples), MAX(pixels / LEAST_ROWS, 1));
    plan->pixels = divide_up(pixels, MAX(MAX(plan->pieces, wanted), 1));
    plan->pieces = divide_up(pixels, plan->pixels);
    plan->row_shares = (int)MIN(plan->row_shares, (int64_t)spec->samples * plan->pieces);
    int samples = divide_up(spec->samples, plan->row_shares);
    int fitting = plan->pieces == 1 ? MAX(most / pixels, 1) : 1;
    plan->together = equal_part_length(samples, (size_t)fitting);
}

struct pointwise_plan pointwise_plan_make(const struct kernel_spec *spec)
{
    struct convolution conv = convolution_of(spec);
    int lanes = spec->simd->lanes;
    bool backward = spec->pass == PASS_BACKWARD;
    const struct shape *written = backward ? conv.x : conv.y;
    struct pointwise_plan plan = {.pass = spec->pass,
                                  .joint = pointwise_is_joint(spec),
                                  .depth =
                                      divide_up(shape_channels(backward ? conv.y : conv.x), lanes),
                                  .columns = divide_up(shape_channels(written), lanes),
                                  .strided = is_strided(&conv),
                                  .streams = weight_floats(&conv) > caches_l2_floats() / 4};
    cut_channels(&plan, spec);
    cut_rows(&plan, spec, (int)shape_pixels(conv.y));

    plan.block_floats = caches_odd_lines((size_t)(plan.together * plan.pixels) * (size_t)lanes);
    size_t panel = (size_t)MIN(plan.panel + 1, plan.columns);
    bool gathers = spec->pass == PASS_WEIGHT || plan.joint;
    bool may_divert = spec->pass != PASS_WEIGHT &&
                      (!layout_is_blocked(written, lanes) ||
                       (backward && (plan.strided || unit_stages(spec->unit)->normalizes)));
    size_t results = plan.slice < plan.depth ? (size_t)plan.columns : panel;
    plan.panel_offset = (size_t)plan.slice * plan.block_floats;
    plan.exceeds_l1 = plan.panel_offset > caches_l1_floats() / 2;
    plan.result_offset = plan.panel_offset + (gathers ? panel : 0) * plan.block_floats;
    plan.thread_floats = plan.result_offset + (may_divert ? results : 0) * plan.block_floats;
    return plan;
}
