/* A bundle's way through its steps. A plane holds one number for each of its sequences and units,
 * as [block][sequence][lane], so that products read and write planes as they lie. */
#include "kernels/simd/sequence.h"
#include "kernels/simd/sums.h"

#include "kernels/simd/sequence_cells.h"

struct bundle {
    const struct recurrent_plan *plan;
    const struct kernel_call *call;
    const struct recurrent_settings *settings;
    const struct recurrent_arrays *arrays;
    size_t first;
    int items;
    size_t plane;   /* in floats */
    float *records; /* the first holds only the initial states */
    float *scratch;
    vec_double *sums;
    struct prefetch prefetch;
};

static struct matrix planes_at(const struct bundle *b, const float *planes, int first, int count)
{
    return (struct matrix){(float *)planes + (size_t)first * b->plane, (size_t)b->items * LANES,
                           count * b->plan->blocks};
}

static struct matrix plane_at(const struct bundle *b, const float *planes, int index)
{
    return planes_at(b, planes, index, 1);
}

static size_t record_floats(const struct bundle *b)
{
    return (size_t)(b->plan->planes + b->plan->states) * b->plane;
}

static struct cell_step cell_step_at(const struct bundle *b, int step)
{
    float *before = b->records + (size_t)step * record_floats(b);
    return (struct cell_step){.plan = b->plan,
                              .resets_after = b->settings->resets_after,
                              .plane = b->plane,
                              .now = before + record_floats(b),
                              .before = before,
                              .gradient = plane_at(b, b->scratch, GRADIENT_PLANES).values};
}

/* The bundle's part of a tensor that lies as [sequence][length][width][unit]. */
static struct strided_rows rows_at(const struct bundle *b, const float *tensor, int length, int row,
                                   int width, int column)
{
    size_t units = (size_t)b->plan->units;
    size_t stride = (size_t)length * (size_t)width * units;
    size_t at = b->first * stride + ((size_t)row * (size_t)width + (size_t)column) * units;
    return (struct strided_rows){tensor ? (float *)tensor + at : NULL, stride, b->items,
                                 b->plan->units};
}

/* The same for a tensor with a row for each step, in the order of the input. */
static struct strided_rows step_rows(const struct bundle *b, const float *tensor, int step,
                                     int width, int column)
{
    int steps = b->plan->steps;
    return rows_at(b, tensor, steps, b->settings->backwards ? steps - 1 - step : step, width,
                   column);
}

/* Rows without values if the step has no output. */
static struct strided_rows output_rows(const struct bundle *b, const float *tensor, int step)
{
    int last = b->plan->steps - 1;
    if (!b->settings->returns_steps)
        return rows_at(b, step == last ? tensor : NULL, b->plan->output_rows, 0, 1, 0);
    return rows_at(b, tensor, b->plan->output_rows, b->settings->flips ? last - step : step, 1, 0);
}

static struct strided_rows final_state_rows(const struct bundle *b, const float *tensor, int state)
{
    int rows = b->plan->output_rows;
    return rows_at(b, tensor, rows, rows - b->plan->states + state, 1, 0);
}

/* NULL if the states start at zero. */
static const struct kernel_input *initial_state(const struct bundle *b, int state)
{
    int input = 1 + b->settings->masked + state;
    return input < b->call->unit->input_count ? &b->call->in[input] : NULL;
}

static bool has_fate(const struct bundle *b, int item, int step, int fate)
{
    const uint8_t *fates = b->arrays->fates;
    return !fates ||
           fates[(b->first + (size_t)item) * (size_t)b->plan->steps + (size_t)step] & fate;
}

static bool resets_first(const struct bundle *b)
{
    return b->plan->cell == CELL_GRU && !b->settings->resets_after;
}

static size_t weight_stride_of(const struct recurrent_plan *plan)
{
    return caches_odd_lines((size_t)plan->blocks * LANES * LANES);
}

/* The cached weights from one gate on. Backward, the gates follow each other within each block. */
static struct matrix cached_weights(const struct recurrent_plan *plan, float *cache, enum pass pass,
                                    int gate)
{
    size_t stride = weight_stride_of(plan);
    size_t blocks = (size_t)gate * (size_t)plan->blocks;
    if (pass == PASS_FORWARD)
        return (struct matrix){cache + blocks * stride, stride};
    return (struct matrix){cache + blocks * LANES * LANES, (size_t)plan->gates * stride};
}

/* In place, for one part's product. */
static void pair_weights(const struct recurrent_plan *plan, float *cache, enum pass pass,
                         const struct recurrent_part *part)
{
    struct matrix weights = cached_weights(plan, cache, pass, part->first_gate);
    int columns = plan->blocks * (pass == PASS_FORWARD ? part->gates : 1);
    int depth = plan->blocks * (pass == PASS_FORWARD ? 1 : part->gates);
#pragma omp parallel for if (threads_pay_off((size_t)columns * (size_t)depth * LANES * LANES))
    for (int column = 0; column < columns; column++)
        plan->bf16->pair_weights(matrix_at(weights, column, 0), depth,
                                 matrix_at(weights, column, 0));
}

void OF_VARIANT(recurrent_prepare)(const struct recurrent_plan *plan,
                                   const struct kernel_call *call, enum pass pass)
{
    size_t units = (size_t)plan->units;
#pragma omp parallel for if (threads_pay_off(units * units))
    for (int gate = 0; gate < plan->gates; gate++) {
        struct strided_rows rows = {call->weights[0] + (size_t)gate * units,
                                    (size_t)plan->gates * units, plan->units, plan->units};
        struct matrix to = cached_weights(plan, call->cache, pass, gate);
        const struct recurrent_settings *settings = call->unit->settings;
        if ((pass == PASS_FORWARD) == settings->cudnn)
            rows_gather_columns(rows, to);
        else
            rows_gather(rows, to, plan->blocks * LANES);
    }
    for (int part = 0; plan->bf16 && part < plan->part_count; part++)
        pair_weights(plan, call->cache, pass, &plan->parts[part]);
}

/* to = from * a gate's dropout factors, or to += that */
static void drop(const struct bundle *b, int gate, const float *from, float *to, bool adds)
{
    const float *factors = plane_at(b, b->scratch, FACTOR_PLANES + gate).values;
    for (size_t at = 0; at < b->plane; at += LANES) {
        vec kept = vec_load(from + at, LANES) * vec_load(factors + at, LANES);
        vec_store(to + at, adds ? kept + vec_load(to + at, LANES) : kept, LANES);
    }
}

/* What a part's product reads, after dropout. */
static struct matrix operand_of(const struct bundle *b, const struct cell_step *cell,
                                const struct recurrent_part *part)
{
    struct matrix operand = resets_first(b) && part->first_gate == GRU_CANDIDATE
                                ? plane_at(b, cell->now, GRU_INNER)
                                : plane_at(b, cell->before, b->plan->planes);
    if (!b->arrays->factors)
        return operand;
    struct matrix dropped = plane_at(b, b->scratch, SPARE_PLANE);
    drop(b, part->first_gate, operand.values, dropped.values, false);
    return dropped;
}

static void multiply(struct bundle *b, const struct cell_step *cell,
                     const struct recurrent_part *part)
{
    struct matrix sums = planes_at(b, cell->now, part->first_plane, part->gates);
    product_over_channels(&(struct product){
        .a = operand_of(b, cell, part),
        .b = cached_weights(b->plan, b->call->cache, PASS_FORWARD, part->first_gate),
        .c = sums,
        .items = b->items,
        .finish.addend = sums.values,
        .prefetch = &b->prefetch,
        .bf16 = b->plan->bf16,
        .b_is_paired = b->plan->bf16 != NULL});
}

/* Adds to `to` the gradient of the part's operand. */
static void multiply_back(struct bundle *b, const struct cell_step *cell,
                          const struct recurrent_part *part, struct matrix to)
{
    bool drops = b->arrays->factors != NULL;
    struct matrix result = drops ? plane_at(b, b->scratch, SPARE_PLANE) : to;
    product_over_channels(&(struct product){
        .a = planes_at(b, cell->gradient, part->first_plane, part->gates),
        .b = cached_weights(b->plan, b->call->cache, PASS_BACKWARD, part->first_gate),
        .c = result,
        .items = b->items,
        .finish.addend = drops ? NULL : to.values,
        .prefetch = &b->prefetch,
        .bf16 = b->plan->bf16,
        .b_is_paired = b->plan->bf16 != NULL});
    if (drops)
        drop(b, part->first_gate, result.values, to.values, true);
}

/* The products of one step hide the wait for what another touches: its record, and its rows of the
 * inputs or their gradient. */
static void prefetch_step(struct bundle *b, int step, const float *by_gates)
{
    const struct recurrent_plan *plan = b->plan;
    if (step < 0 || step >= plan->steps)
        return;
    size_t rounds = product_rounds(false, b->items, plan->blocks, plan->gates * plan->blocks);
    struct strided_rows rows = step_rows(b, by_gates, step, plan->gates, 0);
    size_t length = (size_t)plan->gates * (size_t)plan->units;
    prefetch_set(&b->prefetch, 0, (struct area){rows.values, length, rows.stride, (size_t)b->items},
                 rounds);
    prefetch_set(&b->prefetch, 1, (struct area){cell_step_at(b, step).now, record_floats(b), 0, 1},
                 rounds);
}

static void add_bias(const struct bundle *b, struct matrix plane, int row, int gate)
{
    const struct recurrent_plan *plan = b->plan;
    const float *bias =
        b->call->weights[1] + (size_t)(row * plan->gates + gate) * (size_t)plan->units;
    for (int block = 0; block < plan->blocks; block++) {
        vec terms = vec_load(bias + block * LANES, block_width(plan->units, block));
        for (int item = 0; item < b->items; item++)
            vec_add_to(matrix_at(plane, block, item), terms);
    }
}

static void begin_sums(const struct bundle *b, float *record, int step)
{
    const struct recurrent_plan *plan = b->plan;
    if (b->settings->resets_after)
        memset(plane_at(b, record, GRU_INNER).values, 0, b->plane * sizeof(float));
    for (int gate = 0; gate < plan->gates; gate++) {
        struct matrix plane = plane_at(b, record, gate);
        rows_gather(step_rows(b, b->call->in[0].x, step, plan->gates, gate), plane, 0);
        if (!b->settings->bias)
            continue;
        add_bias(b, plane, 0, gate);
        bool inner = b->settings->resets_after && gate == GRU_CANDIDATE;
        if (b->settings->two_biases)
            add_bias(b, inner ? plane_at(b, record, GRU_INNER) : plane, 1, gate);
    }
}

/* For the sequences whose step is hidden. `from` is cleared if `moves`. */
static void copy_hidden(const struct bundle *b, int step, struct matrix from, struct matrix to,
                        bool moves)
{
    for (int item = 0; b->arrays->fates && item < b->items; item++)
        for (int block = 0; !has_fate(b, item, step, STEP_LIVE) && block < from.blocks; block++) {
            vec_store(matrix_at(to, block, item), vec_load(matrix_at(from, block, item), LANES),
                      LANES);
            if (moves)
                vec_store(matrix_at(from, block, item), (vec){0}, LANES);
        }
}

static void forward_step(struct bundle *b, int step)
{
    const struct recurrent_plan *plan = b->plan;
    struct cell_step cell = cell_step_at(b, step);
    begin_sums(b, cell.now, step);
    prefetch_step(b, step + 1, b->call->in[0].x);
    for (int part = 0; part < plan->part_count; part++) {
        if (resets_first(b) && part == plan->part_count - 1)
            OF_VARIANT(cell_reset)(&cell);
        multiply(b, &cell, &plan->parts[part]);
    }
    OF_VARIANT(cell_forward)(&cell);
    struct matrix states = planes_at(b, cell.now, plan->planes, plan->states);
    copy_hidden(b, step, planes_at(b, cell.before, plan->planes, plan->states), states, false);

    struct strided_rows y = output_rows(b, b->call->y, step);
    for (int item = 0; y.values && item < b->items; item++, y.values += y.stride)
        if (has_fate(b, item, step, STEP_SHOWN))
            matrix_get(states, item, y.values, y.width, false);
        else
            memset(y.values, 0, (size_t)y.width * sizeof(float));
}

static void forward(struct bundle *b)
{
    const struct recurrent_plan *plan = b->plan;
    for (int state = 0; state < plan->states; state++) {
        struct matrix plane = plane_at(b, b->records, plan->planes + state);
        const struct kernel_input *given = initial_state(b, state);
        if (given)
            rows_gather(rows_at(b, given->x, 1, 0, 1, 0), plane, 0);
        else
            memset(plane.values, 0, b->plane * sizeof(float));
    }
    for (int step = 0; step < plan->steps; step++)
        forward_step(b, step);
    const float *last = cell_step_at(b, plan->steps - 1).now;
    for (int state = 0; b->settings->returns_states && state < plan->states; state++)
        rows_scatter(plane_at(b, last, plan->planes + state),
                     final_state_rows(b, b->call->y, state));
}

static void add_to_sums(const struct bundle *b, const float *gradient, int index)
{
    struct matrix plane = plane_at(b, gradient, index);
    for (int block = 0; block < plane.blocks; block++)
        total_add(&b->sums[index * plane.blocks + block],
                  run_sum(matrix_at(plane, block, 0), b->items, LANES, LANES));
}

static void deliver_step(const struct bundle *b, const struct cell_step *cell, int step)
{
    const struct recurrent_plan *plan = b->plan;
    const struct recurrent_arrays *arrays = b->arrays;
    for (int gate = 0; gate < plan->gates; gate++)
        rows_scatter(plane_at(b, cell->gradient, gate),
                     step_rows(b, arrays->gradient, step, plan->gates, gate));
    if (!arrays->operands)
        return;
    rows_scatter(plane_at(b, cell->gradient, GRU_INNER), step_rows(b, arrays->inner, step, 1, 0));
    size_t floats = (size_t)plan->sequences * (size_t)plan->steps * (size_t)plan->units;
    for (int part = 0; part < plan->part_count; part++)
        rows_scatter(operand_of(b, cell, &plan->parts[part]),
                     step_rows(b, arrays->operands + (size_t)part * floats, step, 1, 0));
    for (int plane = 0; plane < plan->planes; plane++)
        add_to_sums(b, cell->gradient, plane);
}

/* The gradients of a hidden step's states wait aside, and so its own are all zero. */
static void backward_step(struct bundle *b, int step)
{
    const struct recurrent_plan *plan = b->plan;
    struct cell_step cell = cell_step_at(b, step);
    struct matrix states = planes_at(b, cell.gradient, plan->planes, plan->states);
    struct matrix waiting = planes_at(b, b->scratch, WAITING_PLANES, plan->states);
    struct strided_rows dy = output_rows(b, b->call->dy, step);
    for (int item = 0; dy.values && item < b->items; item++, dy.values += dy.stride)
        if (has_fate(b, item, step, STEP_SHOWN))
            matrix_put(states, item, dy.values, dy.width, true);
    copy_hidden(b, step, states, waiting, true);
    OF_VARIANT(cell_backward)(&cell);
    prefetch_step(b, step - 1, b->arrays->gradient);
    int part = plan->part_count - 1;
    if (resets_first(b)) {
        multiply_back(b, &cell, &plan->parts[part--], plane_at(b, cell.gradient, GRU_INNER));
        OF_VARIANT(cell_reset_backward)(&cell);
    }
    for (; part >= 0; part--)
        multiply_back(b, &cell, &plan->parts[part], plane_at(b, cell.gradient, plan->planes));
    copy_hidden(b, step, waiting, states, false);
    deliver_step(b, &cell, step);
}

static void backward(struct bundle *b)
{
    const struct recurrent_plan *plan = b->plan;
    const float *gradient = cell_step_at(b, 0).gradient;
    for (int state = 0; state < plan->states; state++) {
        struct matrix plane = plane_at(b, gradient, plan->planes + state);
        if (b->settings->returns_states)
            rows_gather(final_state_rows(b, b->call->dy, state), plane, 0);
        else
            memset(plane.values, 0, b->plane * sizeof(float));
    }
    for (int step = plan->steps - 1; step >= 0; step--)
        backward_step(b, step);
    for (int state = 0; state < plan->states && initial_state(b, state); state++)
        rows_scatter(plane_at(b, gradient, plan->planes + state),
                     rows_at(b, initial_state(b, state)->dx, 1, 0, 1, 0));
}

static void run_bundle(struct bundle *b, struct range sequences, enum pass pass)
{
    const struct recurrent_plan *plan = b->plan;
    size_t width = (size_t)plan->blocks * LANES;
    b->first = (size_t)sequences.first;
    b->items = range_length(sequences);
    b->plane = (size_t)b->items * width;
    b->records = (float *)b->call->saved + b->first * ((size_t)plan->steps + 1) *
                                               (size_t)(plan->planes + plan->states) * width;
    for (int gate = 0; b->arrays->factors && gate < plan->gates; gate++)
        rows_gather(rows_at(b, b->arrays->factors, 1, 0, plan->gates, gate),
                    plane_at(b, b->scratch, FACTOR_PLANES + gate), 0);
    if (pass == PASS_FORWARD)
        forward(b);
    else
        backward(b);
}

void OF_VARIANT(recurrent_run)(const struct recurrent_plan *plan, const struct kernel_call *call,
                               const struct recurrent_arrays *arrays, enum pass pass)
{
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++) {
        struct bundle b = {plan, call, call->unit->settings, arrays};
        b.scratch = (float *)call->scratch + (size_t)thread * plan->thread_floats;
        if (arrays->sums)
            b.sums =
                (vec_double *)arrays->sums + (size_t)(thread * plan->planes) * (size_t)plan->blocks;
        struct range share = range_share(plan->sequences, plan->threads, thread);
        for (int first = share.first; first < share.end; first += plan->bundle)
            run_bundle(&b, subrange(share, first, plan->bundle), pass);
    }
}
