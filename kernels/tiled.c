#include "kernels/tiled.h"

#include "base/numbers.h"
#include "kernels/caches.h"

/* How often a transformed value should be used, so that its transform and its trip through the
 * caches are a small part of the whole. Weights that are transformed in each call need more. */
enum { ENOUGH_USES = 64, ENOUGH_USES_UNCACHED = TILED_MAX_CHUNK };

/* The rows of a dense layer's kernel lie so far apart that they evict each other from the caches,
 * so only this many are read at a time. They are the slice, or in the input gradient the panel.
 * In bfloat16 twice as many make a sum of as many steps. */
enum { DENSE_ROWS = 32 };

/* The grid whose busiest thread has the least to do, by its products and the blocks that it
 * transforms. Transforming a vector takes about as long as multiplying it by so many channels. */
static void share_gradients(struct tiled_plan *plan, int lanes, int threads)
{
    enum { TRANSFORM_CHANNELS = 16 };
    int64_t least = INT64_MAX;
    plan->tile_shares = 1;
    for (int shares = 1; shares <= MIN(threads, plan->tap_blocks); shares++) {
        int block_shares = MIN(threads / shares, plan->out_blocks);
        int64_t ins = (int64_t)plan->depth_taps * divide_up(plan->tap_blocks, shares);
        int64_t outs = divide_up(plan->out_blocks, block_shares);
        int64_t cost = ins * outs * lanes + (ins + outs) * TRANSFORM_CHANNELS;
        if (cost < least) {
            least = cost;
            plan->input_shares = shares;
            plan->block_shares = block_shares;
        }
    }
}

/* Threads that share output blocks each transform the same inputs, and threads that share tiles
 * each read all weights, or keep their own sums of the gradients. */
static void share_work(struct tiled_plan *plan, int lanes, int threads)
{
    int most = MIN(threads, plan->out_blocks);
    plan->input_shares = 1;
    int wanted = plan->weight_gradient ? plan->out_blocks * lanes / ENOUGH_USES_UNCACHED
                                       : divide_up(threads * ENOUGH_USES / 2, plan->tiles);
    plan->block_shares = MAX(MIN(most, wanted), 1);
    while (threads % plan->block_shares)
        plan->block_shares--;
    plan->tile_shares = threads / plan->block_shares;
}

/* With cached weights, half as many tiles do, if that keeps their planes in L2. The products of a
 * forward pass lose nothing by it, but the weight gradient's sums get shorter. */
static int most_tiles(const struct tiled_plan *plan, int lanes)
{
    if (plan->joint)
        return ENOUGH_USES;
    if (!plan->cached)
        return ENOUGH_USES_UNCACHED;
    int outs = divide_up(plan->out_blocks, plan->block_shares);
    int blocks = plan->weight_gradient ? plan->in_blocks + outs : MAX(plan->in_blocks, outs);
    size_t floats = (size_t)blocks * (size_t)(ENOUGH_USES * plan->positions * lanes);
    bool halves = floats > caches_l2_floats() / 2 &&
                  (!plan->weight_gradient || floats / 2 <= caches_l2_floats());
    return halves && plan->tile_grid[2] <= ENOUGH_USES / 2 ? ENOUGH_USES / 2 : ENOUGH_USES;
}

/* Equal chunks, of whole images or else whole rows of tiles where that is possible. */
static int chunk_for(const struct tiled_plan *plan, int most)
{
    int granularity = plan->tile_grid[1] * plan->tile_grid[2];
    if (granularity > most)
        granularity = plan->tile_grid[2] > most ? 1 : plan->tile_grid[2];
    int multiples = divide_up(divide_up(plan->tiles, plan->tile_shares), granularity);
    return granularity * equal_part_length(multiples, (size_t)(most / granularity));
}

/* A panel's outputs get a quarter of L2, and a slice of its weights half. The two blocks of
 * weights that a product goes over again and again get half of L1. */
static void cut_weights(struct tiled_plan *plan, size_t lanes)
{
    size_t most_rows =
        plan->scheme == TILED_1X1 ? DENSE_ROWS * (plan->bf16 ? 2U : 1) / lanes : SIZE_MAX;
    size_t item_floats = (size_t)plan->positions * lanes;
    size_t panel = caches_l2_floats() / 4 / (item_floats * (size_t)plan->chunk);
    if (plan->mirrored)
        panel = MIN(panel, most_rows);
    int pairs = equal_part_length(divide_up(plan->panel, 2), panel / 2);
    plan->panel = MIN(plan->panel, 2 * pairs);

    size_t slice = MIN(caches_l2_floats() / 2 / (item_floats * (size_t)plan->panel * lanes),
                       caches_l1_floats() / 2 / (2 * lanes * lanes));
    plan->slice = equal_part_length(divide_up(plan->tap_blocks, plan->input_shares),
                                    plan->mirrored ? slice : MIN(slice, most_rows));
}

/* Places planes at `*end`. */
static struct tiled_planes place(size_t *end, int blocks, int positions, int items, int lanes)
{
    size_t position_stride = caches_odd_lines((size_t)items * (size_t)lanes);
    struct tiled_planes planes = {*end, position_stride,
                                  caches_odd_lines((size_t)positions * position_stride)};
    *end += (size_t)blocks * planes.block_stride;
    return planes;
}

static void lay_out(struct tiled_plan *plan, int lanes)
{
    size_t end = 0;
    bool one_product =
        plan->panel * plan->block_shares >= plan->out_blocks && plan->slice == plan->in_blocks;
    if (one_product && !plan->weight_gradient && !plan->joint) {
        /* Each position's outputs replace the inputs of the one before, which are still in L1. */
        int blocks = MAX(plan->in_blocks, plan->panel);
        plan->inputs = plan->outputs = place(&end, blocks, plan->positions + 1, plan->chunk, lanes);
        plan->inputs.offset += plan->inputs.position_stride;
    } else {
        plan->inputs = place(&end, plan->in_blocks, plan->positions, plan->chunk, lanes);
        plan->outputs = place(&end, plan->panel, plan->positions, plan->chunk, lanes);
    }
    if (plan->cached)
        plan->weights = place(&plan->cache_floats, plan->out_blocks, plan->positions,
                              plan->in_blocks * lanes, lanes);
    else
        plan->weights = place(&end, plan->panel, plan->positions, plan->slice * lanes, lanes);
    if (plan->joint) {
        plan->sums = place(&end, plan->in_blocks, plan->positions, plan->panel * lanes, lanes);
        plan->filter_offset = end;
        end += plan->tile_shares > 1 ? round_up(plan->filter_floats, LINE_FLOATS) : 0;
    }
    plan->bias_offset = end;
    plan->thread_floats = end + caches_odd_lines((size_t)tiled_bias_blocks(plan) * (size_t)lanes);
}

void tiled_plan_blocks(struct tiled_plan *plan, int lanes, int threads)
{
    if (plan->weight_gradient && !plan->cached)
        share_gradients(plan, lanes, threads);
    else
        share_work(plan, lanes, threads);
    plan->chunk = chunk_for(plan, most_tiles(plan, lanes));
    plan->panel = divide_up(plan->out_blocks, plan->block_shares);
    plan->slice = plan->in_blocks;
    if (!plan->cached && !plan->joint)
        cut_weights(plan, (size_t)lanes);
    lay_out(plan, lanes);
    plan->streams_inputs = plan->scheme == TILED_4X4 && !plan->cached &&
                           (size_t)plan->in_blocks * plan->inputs.block_stride > caches_l2_floats();
}
