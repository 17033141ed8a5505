/* Attention's tasks: their tiles, what they prefetch, and the gradients that they store. */
#include "kernels/simd/sequence_attention.h"
#include "kernels/simd/sums.h"

size_t OF_VARIANT(attention_thread_floats)(const struct attention_plan *plan)
{
    return lay_out(plan, NULL).floats;
}

static struct range keys_in_reach(const struct attention_job *job)
{
    struct range keys = {0, job->plan->keys};
    int reach = job->settings->reach;
    if (job->plan->needs_all_keys)
        return keys;
    if (job->settings->causal || reach)
        keys.end = MIN(keys.end, job->queries.end + (job->settings->causal ? 0 : reach - 1));
    if (reach)
        keys.first = MIN(MAX(job->queries.first - reach + 1, 0), keys.end - 1);
    return keys;
}

static void clear(struct matrix matrix)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only sizing has no scratch
    memset(matrix.values, 0, (size_t)matrix.blocks * matrix.stride * sizeof(float));
}

static void begin_task(const struct attention_job *job, bool backward)
{
    const struct attention_plan *plan = job->plan;
    const struct kernel_input *in = job->call->in;
    const struct attention_scratch *space = &job->space;
    rows_gather(key_rows(job, in[KEYS].x, plan->key_width), space->keys, 0);
    if (plan->has_values)
        rows_gather(key_rows(job, in[VALUES].x, plan->value_width), space->values, 0);
    if (job->settings->has_factors)
        rows_gather(factor_row(job, false), space->factors, 0);
    else
        for (int block = 0; block < space->factors.blocks; block++)
            vec_store(matrix_at(space->factors, block, 0), vec_all(1), LANES);
    if (backward) {
        clear(space->key_gradient);
        clear(space->value_gradient);
        clear(space->factor_gradient);
    }
}

static struct strided_rows some_rows(struct strided_rows rows, struct range range)
{
    rows.values = rows.values ? rows.values + (size_t)range.first * rows.stride : NULL;
    rows.count = range_length(range);
    return rows;
}

/* Some items of the first share's matrix take in those of the others, and go to `to`. */
static void store_sum(const struct attention_plan *plan, struct matrix sums, struct range items,
                      struct strided_rows to)
{
    for (int block = 0; plan->shares > 1 && block < sums.blocks; block++)
        for (int item = items.first; item < items.end; item++) {
            float *at = matrix_at(sums, block, item);
            vec_store(at, run_sum(at, plan->shares, (ptrdiff_t)plan->thread_floats, LANES), LANES);
        }
    rows_scatter(matrix_from(sums, items.first), some_rows(to, items));
}

/* Each task of a key head stores a share of its keys. */
static void store_gradients(const struct attention_job *job)
{
    const struct attention_plan *plan = job->plan;
    const struct kernel_input *in = job->call->in;
    const struct attention_scratch *space = &job->space;
    int share = job->task % plan->shares;
    struct range keys = range_share(plan->keys, plan->shares, share);
    store_sum(plan, space->key_gradient, keys, key_rows(job, in[KEYS].dx, plan->key_width));
    if (plan->has_values)
        store_sum(plan, space->value_gradient, keys,
                  key_rows(job, in[VALUES].dx, plan->value_width));
    if (job->settings->has_factors && share == 0)
        store_sum(plan, space->factor_gradient, (struct range){0, 1}, factor_row(job, true));
}

static int task_count(const struct attention_job *job)
{
    return job->call->samples * job->plan->sequences * job->settings->key_heads * job->plan->shares;
}

static void go_to_task(struct attention_job *job, int task)
{
    job->task = task;
    job->sequence = task / job->plan->shares / job->settings->key_heads;
    job->key_head = task / job->plan->shares % job->settings->key_heads;
}

/* Shares take a key head's tiles in turns, back and forth, since under a causal mask the later ones
 * are longer. False if the task has no such tile. */
static bool go_to_tile(struct attention_job *job, int turn)
{
    const struct attention_plan *plan = job->plan;
    int share = job->task % plan->shares;
    int tile = turn * plan->shares + (turn % 2 ? plan->shares - 1 - share : share);
    int tiles = divide_up(plan->queries, plan->tile);
    int group_heads = job->settings->heads / job->settings->key_heads;
    job->head = job->key_head * group_heads + tile / tiles;
    job->queries =
        subrange((struct range){0, plan->queries}, tile % tiles * plan->tile, plan->tile);
    job->keys = keys_in_reach(job);
    return tile < group_heads * tiles;
}

/* Prefetch slots, the most urgent first. */
enum { FOR_RESULT, FOR_QUERIES, FOR_KEYS };

static void prefetch_rows(struct attention_job *job, int slot, struct strided_rows rows)
{
    int blocks = job->space.keys.blocks;
    size_t rounds = product_rounds(false, range_length(job->keys), blocks, tile_blocks(job)) +
                    product_rounds(true, range_length(job->keys), tile_blocks(job), blocks);
    prefetch_set(&job->prefetch, slot,
                 (struct area){rows.values, (size_t)rows.width, rows.stride, (size_t)rows.count},
                 job->call->dy ? 2 * rounds : rounds);
}

/* During a tile's products: what it writes, what the next reads, and a part of the next task's keys
 * and values. */
static void prefetch_tile(struct attention_job *job, int turn)
{
    const struct attention_plan *plan = job->plan;
    const struct kernel_call *call = job->call;
    if (!plan->has_values || plan->shares > 1 || job->task + 1 == task_count(job))
        return;
    struct attention_job next = {plan, call, job->settings};
    go_to_task(&next, job->task + 1);
    struct range keys = range_share(plan->keys, divide_up(plan->queries, plan->tile),
                                    job->queries.first / plan->tile);
    for (int i = KEYS; i <= VALUES; i++)
        prefetch_rows(job, FOR_KEYS + i - KEYS,
                      some_rows(key_rows(&next, call->in[i].x,
                                         i == KEYS ? plan->key_width : plan->value_width),
                                keys));
    go_to_task(&next, job->task);
    if (!go_to_tile(&next, turn + 1)) {
        go_to_task(&next, job->task + 1);
        go_to_tile(&next, 0);
    }
    prefetch_rows(job, FOR_QUERIES, tile_rows(&next, call->in[QUERIES].x, plan->key_width));
    prefetch_rows(job, FOR_RESULT,
                  call->dy ? tile_rows(&next, call->dy, plan->value_width)
                           : tile_rows(job, call->y, plan->value_width));
}

static void use_scratch(struct attention_job *job, int area)
{
    job->space =
        lay_out(job->plan, (float *)job->call->scratch + (size_t)area * job->plan->thread_floats);
    if (!job->drops)
        job->space.kept = job->space.weights;
}

static void run_task(struct attention_job *job, bool backward)
{
    begin_task(job, backward);
    for (int turn = 0; go_to_tile(job, turn); turn++) {
        prefetch_tile(job, turn);
        OF_VARIANT(attention_run_tile)(job, backward);
    }
}

static void run(const struct attention_plan *plan, const struct kernel_call *call, bool backward)
{
    const struct attention_settings *settings = call->unit->settings;
    struct attention_job job = {plan, call, settings,
                                .drops = settings->rate > 0 &&
                                         (call->batch->training || settings->always)};
    bool sums_shares = backward && plan->shares > 1;
    int total = task_count(&job);
    struct task_share shares[plan->threads];
    tasks_deal(shares, plan->threads, total);
#pragma omp parallel for firstprivate(job)
    for (int thread = 0; thread < plan->threads; thread++)
        for (struct tasks tasks = {shares, plan->threads, thread, {1, 1, 1}}; tasks_next(&tasks);) {
            go_to_task(&job, tasks.first);
            use_scratch(&job, sums_shares ? job.task : thread);
            run_task(&job, backward);
            if (backward && !sums_shares)
                store_gradients(&job);
        }
    if (!sums_shares)
        return;
#pragma omp parallel for firstprivate(job)
    for (int task = 0; task < total; task++) {
        go_to_task(&job, task);
        use_scratch(&job, task - task % plan->shares);
        store_gradients(&job);
    }
}

void OF_VARIANT(attention_forward)(const struct attention_plan *plan,
                                   const struct kernel_call *call)
{
    run(plan, call, false);
}

void OF_VARIANT(attention_backward)(const struct attention_plan *plan,
                                    const struct kernel_call *call)
{
    run(plan, call, true);
}
