/* Keras's optimizers. */
#include "kernels/update.h"
#include "kernels/simd/functions.h"

/* A vector's place in the optimizer's arrays, which rules take one after another. */
struct slots {
    float *next;
    size_t stride, width;
    const vec_bits *changing; /* the lanes that may change, or NULL for all */
};

/* A table's gradient may have the square and the magnitude of its slices, and not its own. */
struct gradient {
    vec value, square, magnitude;
};

INLINE vec peek(const struct slots *slots)
{
    return vec_load(slots->next, slots->width);
}

INLINE vec put(struct slots *slots, vec value)
{
    vec kept = slots->changing ? vec_select(*slots->changing, value, peek(slots)) : value;
    vec_store(slots->next, kept, slots->width);
    slots->next += slots->stride;
    return value;
}

INLINE vec moving_mean(struct slots *slots, float share, vec value)
{
    vec mean = peek(slots);
    return put(slots, mean + (value - mean) * share);
}

INLINE vec moving_most(struct slots *slots, float keep, vec value)
{
    vec kept = peek(slots) * keep;
    return put(slots, vec_select(kept > value, kept, value));
}

/* Each returns what to take from the weights. */
INLINE vec sgd(const struct update *u, struct slots *slots, vec g)
{
    if (u->momentum == 0)
        return g * u->rate;
    vec velocity = put(slots, peek(slots) * u->momentum - g * u->rate);
    return u->nesterov ? g * u->rate - velocity * u->momentum : -velocity;
}

/* Arrays often lie a whole number of pages apart, and a load after a store to another would wait.
 */
INLINE vec adam(const struct update *u, struct slots *slots, struct gradient g)
{
    vec old = vec_load(slots->next + slots->stride, slots->width);
    vec first = moving_mean(slots, u->first_share, g.value);
    vec second = put(slots, old + (g.square - old) * u->second_share);
    if (u->amsgrad)
        second = moving_most(slots, 1, second);
    return (first * u->rate + g.value * u->fresh_rate) /
           (vec_sqrt(second * u->second_scale) + u->epsilon);
}

INLINE vec adamax(const struct update *u, struct slots *slots, struct gradient g)
{
    vec first = moving_mean(slots, u->first_share, g.value);
    return first * u->rate / (moving_most(slots, 1 - u->second_share, g.magnitude) + u->epsilon);
}

INLINE vec rmsprop(const struct update *u, struct slots *slots, struct gradient g)
{
    vec second = moving_mean(slots, u->second_share, g.square);
    if (u->centered) {
        vec first = moving_mean(slots, u->second_share, g.value);
        second -= first * first;
    }
    vec change = g.value * u->rate / (vec_sqrt(second + u->epsilon) + u->outer_epsilon);
    return u->momentum == 0 ? change : put(slots, peek(slots) * u->momentum + change);
}

/* The sum starts at zero like all state, so its initial value is part of epsilon. */
INLINE vec adagrad(const struct update *u, struct slots *slots, struct gradient g)
{
    return g.value * u->rate /
           (vec_sqrt(put(slots, peek(slots) + g.square) + u->epsilon) + u->outer_epsilon);
}

INLINE vec adadelta(const struct update *u, struct slots *slots, struct gradient g)
{
    vec second = moving_mean(slots, u->second_share, g.square);
    vec ratio = (peek(slots) + u->epsilon) / (second + u->epsilon);
    moving_mean(slots, u->second_share, g.square * ratio);
    return g.value * vec_sqrt(ratio) * u->rate;
}

INLINE vec change_of(const struct update *u, struct slots slots, struct gradient g)
{
    switch (u->rule) {
    case UPDATE_SGD:
        return sgd(u, &slots, g.value);
    case UPDATE_ADAM:
        return adam(u, &slots, g);
    case UPDATE_RMSPROP:
        return rmsprop(u, &slots, g);
    case UPDATE_ADAGRAD:
        return adagrad(u, &slots, g);
    case UPDATE_ADADELTA:
        return adadelta(u, &slots, g);
    default:
        return adamax(u, &slots, g);
    }
}

INLINE vec sliced_change_of(const struct update *u, struct slots slots, struct gradient g,
                            const float *squares)
{
    vec square = vec_load(squares, slots.width);
    vec_bits used = square != 0;
    if (u->slices_in_rule)
        g.square = square * (u->scale * u->scale);
    if (u->slices_in_rule && u->rule == UPDATE_ADAMAX)
        g.magnitude = vec_load(squares + u->slices_gap, slots.width) * u->scale;
    vec_bits changing = u->keeps_their_state ? used : ~(vec_bits){0};
    slots.changing = &changing;
    vec change = change_of(u, slots, g);
    return u->keeps_unused_rows ? vec_select(used, change, (vec){0}) : change;
}

INLINE void step_at(const struct update *u, float *values, float *gradient, struct slots slots)
{
    vec g = vec_load(gradient, slots.width) * u->scale;
    if (u->clip_value > 0) {
        vec limit = vec_all(u->clip_value);
        g = vec_select(g > limit, limit, vec_select(g < -limit, -limit, g));
    }
    struct gradient whole = {.value = g, .square = g * g, .magnitude = vec_abs(g)};
    vec old = vec_load(values, slots.width);
    vec change = u->slices_gap ? sliced_change_of(u, slots, whole, gradient + u->slices_gap)
                               : change_of(u, slots, whole);
    vec_store(values, old - old * u->shrink - change, slots.width);
    if (!u->keeps_gradient)
        vec_store(gradient, (vec){0}, slots.width);
}

/* The update is a copy, which stores cannot alias. */
INLINE void step_vectors(struct update u, float *values, struct slots slots,
                         const struct weight_block block)
{
    size_t whole = block.width - block.width % LANES;
    for (size_t row = 0; row < block.rows; row++) {
        size_t at = block.first + row * block.stride;
        float *gradient = block.gradient + row * block.gradient_stride;
        for (size_t i = 0; i < whole; i += LANES)
            step_at(&u, values + at + i, gradient + i,
                    (struct slots){slots.next + at + i, slots.stride, LANES});
    }
}

INLINE struct update plainly(struct update u, enum update_rule rule)
{
    u.rule = rule;
    u.clip_value = 0;
    u.slices_gap = 0;
    u.amsgrad = false;
    return u;
}

/* In cache the choices would take longer than the arithmetic, so the usual rules have loops without
 * them. */
static void step_rectangle(const struct update *u, float *values, struct slots slots,
                           const struct weight_block *block)
{
    bool is_plain = u->clip_value == 0 && !u->slices_gap && !u->amsgrad;
    if (is_plain && u->rule == UPDATE_ADAM)
        step_vectors(plainly(*u, UPDATE_ADAM), values, slots, *block);
    else if (is_plain && u->rule == UPDATE_SGD)
        step_vectors(plainly(*u, UPDATE_SGD), values, slots, *block);
    else
        step_vectors(*u, values, slots, *block);
    size_t rest = block->width % LANES;
    size_t whole = block->width - rest;
    for (size_t row = 0; rest && row < block->rows; row++) {
        size_t at = block->first + row * block->stride + whole;
        step_at(u, values + at, block->gradient + row * block->gradient_stride + whole,
                (struct slots){slots.next + at, slots.stride, rest});
    }
}

static void step_run(const struct update *u, float *values, float *gradient, struct slots slots,
                     size_t count)
{
    step_rectangle(u, values, slots,
                   &(struct weight_block){.rows = 1, .width = count, .gradient = gradient});
}

/* A small weight starts no team, as it may be one thread's part of many. */
static void step(const struct update *update, float *values, float *gradient, float *state,
                 size_t stride, size_t count)
{
    enum { RUN = 1024 };
    if (!threads_pay_off(count)) {
        step_run(update, values, gradient, (struct slots){state, stride}, count);
        return;
    }
#pragma omp parallel for
    for (size_t at = 0; at < count; at += RUN)
        step_run(update, values + at, gradient + at, (struct slots){state + at, stride},
                 MIN(RUN, count - at));
}

static bool has_gradient(const struct table_rows *table, size_t at, size_t count)
{
    vec_bits any = {0};
    for (int array = 0; array <= table->arrays; array++, at += table->gap) {
        size_t i = 0;
        for (; i + LANES <= count; i += LANES)
            any |= vec_load(table->gradient + at + i, LANES) != 0;
        if (i < count)
            any |= vec_load(table->gradient + at + i, count - i) != 0;
    }
    return !vec_is_zero(vec_if(any, vec_all(1)));
}

static void step_row(const struct update *update, const struct table_rows *table, size_t row)
{
    size_t at = row * table->width;
    size_t count = MIN(table->width, table->count - at);
    if (table->used)
        table->used[row] = false;
    else if (!has_gradient(table, at, count))
        return;
    step_run(update, table->values + at, table->gradient + at,
             (struct slots){table->state + at, table->stride}, count);
    for (size_t array = 1; array <= (size_t)table->arrays; array++)
        memset(table->gradient + array * table->gap + at, 0, count * sizeof(float));
}

/* Threads take turns, since the rows in frequent use often lie together. */
static void step_rows(const struct update *update, const struct table_rows *table)
{
    static const uint8_t unused[64];
    size_t rows = (table->count + table->width - 1) / table->width;
#pragma omp parallel for schedule(static, 1) if (threads_pay_off(table->count))
    for (size_t first = 0; first < rows; first += sizeof unused) {
        size_t end = MIN(first + sizeof unused, rows);
        if (table->used && memcmp(table->used + first, unused, end - first) == 0)
            continue;
        for (size_t row = first; row < end; row++)
            if (!table->used || table->used[row])
                step_row(update, table, row);
    }
}

INLINE void regularize_at(const float *values, float *gradient, float scale, float l1, float l2,
                          size_t width)
{
    vec w = vec_load(values, width);
    vec pull = vec_select(w > 0, vec_all(l1), vec_select(w < 0, vec_all(-l1), (vec){0}));
    vec_store(gradient, vec_load(gradient, width) * scale + pull + w * (2 * l2), width);
}

static void regularize(const float *values, float *gradient, float scale, float l1, float l2,
                       size_t count)
{
    size_t whole = count - count % LANES;
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t i = 0; i < whole; i += LANES)
        regularize_at(values + i, gradient + i, scale, l1, l2, LANES);
    regularize_at(values + whole, gradient + whole, scale, l1, l2, count - whole);
}

static void regularize_run(const struct joined_update *joined, const float *values, float *gradient,
                           size_t count)
{
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        regularize_at(values + i, gradient + i, joined->scale, joined->l1, joined->l2, LANES);
    regularize_at(values + whole, gradient + whole, joined->scale, joined->l1, joined->l2,
                  count - whole);
}

static void step_block(const struct joined_update *joined, const struct weight_block *block)
{
    for (size_t row = 0; joined->regularizes && row < block->rows; row++)
        regularize_run(joined, joined->values + block->first + row * block->stride,
                       block->gradient + row * block->gradient_stride, block->width);
    step_rectangle(&joined->update, joined->values, (struct slots){joined->state, joined->stride},
                   block);
}

/* Runs are short enough for single precision. */
static double measure_block(const float *values, double l1, double l2, size_t count)
{
    enum { RUN = 1024 };
    double total = 0;
    for (size_t first = 0; first < count; first += RUN) {
        size_t end = MIN(first + RUN, count);
        vec sizes = {0};
        vec squares = {0};
        for (size_t i = first; i < end; i += LANES) {
            vec w = i + LANES <= end ? vec_load(values + i, LANES) : vec_load(values + i, end - i);
            sizes += vec_abs(w);
            squares += w * w;
        }
        for (int lane = 0; lane < LANES; lane++)
            total += l1 * sizes[lane] + l2 * squares[lane];
    }
    return total;
}

static double measure(const float *values, double l1, double l2, size_t count)
{
    enum { MOST_BLOCKS = 128, LEAST_BLOCK = 8192 };
    size_t block = round_up(count / MOST_BLOCKS + 1, LEAST_BLOCK);
    size_t blocks = (count + block - 1) / block;
    double parts[MOST_BLOCKS] = {0};
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t p = 0; p < blocks; p++)
        parts[p] = measure_block(values + p * block, l1, l2, MIN(block, count - p * block));
    double total = 0;
    for (size_t p = 0; p < blocks; p++)
        total += parts[p];
    return total;
}

const struct update_loops OF_VARIANT(update_loops) = {.step = step,
                                                      .step_block = step_block,
                                                      .step_rows = step_rows,
                                                      .regularize = regularize,
                                                      .measure = measure};
