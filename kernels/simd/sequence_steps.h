/* What one thread does for a bundle of sequences before, in and after each step of both passes. */
#pragma once

#include "kernels/simd/sequence_bundle.h"

/* to = from * factors, or to += that */
static void drop(struct matrix from, struct matrix factors, struct matrix to, bool adds)
{
    for (size_t at = 0; at < floats_in(to); at += LANES) {
        vec kept = vec_load(from.values + at, LANES) * vec_load(factors.values + at, LANES);
        vec_store(to.values + at, adds ? kept + vec_load(to.values + at, LANES) : kept, LANES);
    }
}

/* The plane that a part's product reads, after dropout. */
static const float *operand_of(const struct bundle *b, const struct cell_step *cell,
                               const struct recurrent_part *part)
{
    struct matrix operand = resets_first(b) && part->first_gate == GRU_CANDIDATE
                                ? planes_at(b, cell->now, GRU_INNER, 1)
                                : planes_at(b, cell->before, b->plan->planes, 1);
    if (!b->arrays->factors)
        return operand.values;
    struct matrix dropped = planes_at(b, b->scratch, SPARE_PLANE, 1);
    drop(operand, planes_at(b, b->scratch, FACTOR_PLANES + part->first_gate, 1), dropped, false);
    return dropped.values;
}

/* c = a times the thread's columns of the weights, or c += that */
static void multiply_weights(struct bundle *b, struct matrix a, struct matrix weights,
                             struct matrix c, bool adds)
{
    weights.values = matrix_at(weights, b->blocks.first, 0);
    product_over_channels(&(struct product){.a = a,
                                            .b = weights,
                                            .c = c,
                                            .items = b->items,
                                            .finish.addend = adds ? c.values : NULL,
                                            .prefetch = &b->prefetch,
                                            .bf16 = b->plan->bf16,
                                            .b_is_paired = b->plan->bf16 != NULL});
}

/* The first step's products are zero, unless it is given states. */
static bool has_products(const struct bundle *b, int step)
{
    return step > 0 || initial_state(b, 0);
}

static void multiply(struct bundle *b, const struct cell_step *cell,
                     const struct recurrent_part *part)
{
    struct matrix operand = planes_at(b, operand_of(b, cell, part), 0, 1);
    for (int i = 0; i < part->gates; i++)
        multiply_weights(
            b, operand, cached_weights(b->plan, b->call->cache, PASS_FORWARD, part->first_gate + i),
            plane_at(b, cell->now, part->first_plane + i), true);
}

/* Adds to `to` the gradient of the part's operand. */
static void multiply_back(struct bundle *b, const struct cell_step *cell,
                          const struct recurrent_part *part, struct matrix to)
{
    bool drops = b->arrays->factors != NULL;
    struct matrix result = drops ? plane_at(b, b->scratch, SPARE_PLANE) : to;
    multiply_weights(b, planes_at(b, cell->gradient, part->first_plane, part->gates),
                     cached_weights(b->plan, b->call->cache, PASS_BACKWARD, part->first_gate),
                     result, !drops);
    if (drops)
        drop(result, plane_at(b, b->scratch, FACTOR_PLANES + part->first_gate), to, true);
}

/* The products of one step hide the wait for what another touches: its record, and its rows of the
 * inputs or their gradient. */
static void prefetch_step(struct bundle *b, int step, const float *by_gates)
{
    const struct recurrent_plan *plan = b->plan;
    if (step < 0 || step >= plan->steps || plan->subteam > 1)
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
    for (int block = b->blocks.first; block < b->blocks.end; block++) {
        vec terms = vec_load(bias + block * LANES, block_width(plan->units, block));
        for (int item = 0; item < b->items; item++)
            vec_add_to(matrix_at(plane, block - b->blocks.first, item), terms);
    }
}

static void begin_sums(const struct bundle *b, float *record, int step)
{
    const struct recurrent_plan *plan = b->plan;
    if (b->settings->resets_after)
        clear(plane_at(b, record, GRU_INNER));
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

/* For the sequences whose step is hidden. Both are the first of the states' planes, and `from` is
 * cleared if `moves`. */
static void copy_hidden(const struct bundle *b, int step, struct matrix from, struct matrix to,
                        bool moves)
{
    for (int state = 0; b->arrays->step_flags && state < b->plan->states; state++) {
        for (int item = 0; item < b->items; item++)
            for (int block = 0; !has_step_flag(b, item, step, STEP_LIVE) && block < from.blocks;
                 block++) {
                vec_store(matrix_at(to, block, item), vec_load(matrix_at(from, block, item), LANES),
                          LANES);
                if (moves)
                    vec_store(matrix_at(from, block, item), (vec){0}, LANES);
            }
        from.values += b->plane;
        to.values += b->plane;
    }
}

static void forward_begin(struct bundle *b)
{
    for (int state = 0; state < b->plan->states; state++) {
        struct matrix plane = plane_at(b, b->records, b->plan->planes + state);
        const struct kernel_input *given = initial_state(b, state);
        if (given)
            rows_gather(rows_at(b, given->x, 1, 0, 1, 0), plane, 0);
        else
            clear(plane);
    }
}

/* All products but that of a GRU's reset state. */
static void forward_gates(struct bundle *b, int step)
{
    const struct recurrent_plan *plan = b->plan;
    struct cell_step cell = cell_step_at(b, step);
    begin_sums(b, cell.now, step);
    prefetch_step(b, step + 1, b->call->in[0].x);
    for (int part = 0; has_products(b, step) && part < plan->part_count - resets_first(b); part++)
        multiply(b, &cell, &plan->parts[part]);
    if (resets_first(b))
        OF_VARIANT(cell_reset)(&cell);
}

static void forward_states(struct bundle *b, int step)
{
    const struct recurrent_plan *plan = b->plan;
    struct cell_step cell = cell_step_at(b, step);
    if (resets_first(b) && has_products(b, step))
        multiply(b, &cell, &plan->parts[plan->part_count - 1]);
    OF_VARIANT(cell_forward)(&cell);
    struct matrix states = plane_at(b, cell.now, plan->planes);
    copy_hidden(b, step, plane_at(b, cell.before, plan->planes), states, false);

    struct strided_rows y = output_rows(b, b->call->y, step);
    for (int item = 0; y.values && item < b->items; item++, y.values += y.stride)
        if (has_step_flag(b, item, step, STEP_SHOWN))
            matrix_get(states, item, y.values, y.width, false);
        else
            memset(y.values, 0, (size_t)y.width * sizeof(float));
}

static void forward_step(struct bundle *b, int step)
{
    forward_gates(b, step);
    forward_states(b, step);
}

static void forward_end(struct bundle *b)
{
    const float *last = cell_step_at(b, b->plan->steps - 1).now;
    for (int state = 0; b->settings->returns_states && state < b->plan->states; state++)
        rows_scatter(plane_at(b, last, b->plan->planes + state),
                     final_state_rows(b, b->call->y, state));
}

static void add_to_sums(const struct bundle *b, const float *gradient, int index)
{
    struct matrix plane = plane_at(b, gradient, index);
    for (int block = 0; block < plane.blocks; block++)
        total_add(&b->sums[index * b->plan->blocks + b->blocks.first + block],
                  run_sum(matrix_at(plane, block, 0), b->items, LANES, LANES));
}

static void store_step(const struct bundle *b, const struct cell_step *cell, int step)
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
        rows_scatter(plane_at(b, operand_of(b, cell, &plan->parts[part]), 0),
                     step_rows(b, arrays->operands + (size_t)part * floats, step, 1, 0));
    for (int plane = 0; plane < plan->planes; plane++)
        add_to_sums(b, cell->gradient, plane);
}

static void backward_begin(struct bundle *b)
{
    for (int state = 0; state < b->plan->states; state++) {
        struct matrix plane = plane_at(b, cell_step_at(b, 0).gradient, b->plan->planes + state);
        if (b->settings->returns_states)
            rows_gather(final_state_rows(b, b->call->dy, state), plane, 0);
        else
            clear(plane);
    }
}

/* The gradients of a hidden step's states are set aside, and so its own are all zero. */
static void backward_gates(struct bundle *b, int step)
{
    struct cell_step cell = cell_step_at(b, step);
    struct matrix states = plane_at(b, cell.gradient, b->plan->planes);
    struct strided_rows dy = output_rows(b, b->call->dy, step);
    for (int item = 0; dy.values && item < b->items; item++, dy.values += dy.stride)
        if (has_step_flag(b, item, step, STEP_SHOWN))
            matrix_put(states, item, dy.values, dy.width, true);
    copy_hidden(b, step, states, plane_at(b, b->scratch, SET_ASIDE_PLANES), true);
    OF_VARIANT(cell_backward)(&cell);
    prefetch_step(b, step - 1, b->arrays->gradient);
}

static void backward_reset(struct bundle *b, int step)
{
    struct cell_step cell = cell_step_at(b, step);
    if (has_products(b, step))
        multiply_back(b, &cell, &b->plan->parts[b->plan->part_count - 1],
                      plane_at(b, cell.gradient, GRU_INNER));
    OF_VARIANT(cell_reset_backward)(&cell);
}

static void backward_states(struct bundle *b, int step)
{
    const struct recurrent_plan *plan = b->plan;
    struct cell_step cell = cell_step_at(b, step);
    struct matrix states = plane_at(b, cell.gradient, plan->planes);
    for (int part = 0; has_products(b, step) && part < plan->part_count - resets_first(b); part++)
        multiply_back(b, &cell, &plan->parts[part], states);
    copy_hidden(b, step, plane_at(b, b->scratch, SET_ASIDE_PLANES), states, false);
    store_step(b, &cell, step);
}

static void backward_end(struct bundle *b)
{
    for (int state = 0; state < b->plan->states && initial_state(b, state); state++)
        rows_scatter(plane_at(b, cell_step_at(b, 0).gradient, b->plan->planes + state),
                     rows_at(b, initial_state(b, state)->dx, 1, 0, 1, 0));
}
