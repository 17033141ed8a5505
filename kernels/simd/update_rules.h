/* The step of each of Keras's optimizers, on one vector of a weight. */
#pragma once

#include "kernels/simd/functions.h"
#include "kernels/update.h"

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

INLINE vec slot_load(const struct slots *slots)
{
    return vec_load(slots->next, slots->width);
}

INLINE vec slot_store(struct slots *slots, vec value)
{
    vec kept = slots->changing ? vec_select(*slots->changing, value, slot_load(slots)) : value;
    vec_store(slots->next, kept, slots->width);
    slots->next += slots->stride;
    return value;
}

INLINE vec moving_mean(struct slots *slots, float share, vec value)
{
    vec mean = slot_load(slots);
    return slot_store(slots, mean + (value - mean) * share);
}

INLINE vec moving_max(struct slots *slots, float keep, vec value)
{
    vec kept = slot_load(slots) * keep;
    return slot_store(slots, vec_select(kept > value, kept, value));
}

/* Each returns what to take from the weights. */
INLINE vec sgd(const struct update *u, struct slots *slots, vec g)
{
    if (u->momentum == 0)
        return g * u->rate;
    vec velocity = slot_store(slots, slot_load(slots) * u->momentum - g * u->rate);
    return u->nesterov ? g * u->rate - velocity * u->momentum : -velocity;
}

/* Arrays often lie a whole number of pages apart, and a load after a store to another would wait.
 */
INLINE vec adam(const struct update *u, struct slots *slots, struct gradient g)
{
    vec old = vec_load(slots->next + slots->stride, slots->width);
    vec first = moving_mean(slots, u->first_share, g.value);
    vec second = slot_store(slots, old + (g.square - old) * u->second_share);
    if (u->amsgrad)
        second = moving_max(slots, 1, second);
    return (first * u->rate + g.value * u->fresh_rate) /
           (vec_sqrt(second * u->second_scale) + u->epsilon);
}

INLINE vec adamax(const struct update *u, struct slots *slots, struct gradient g)
{
    vec first = moving_mean(slots, u->first_share, g.value);
    return first * u->rate / (moving_max(slots, 1 - u->second_share, g.magnitude) + u->epsilon);
}

INLINE vec rmsprop(const struct update *u, struct slots *slots, struct gradient g)
{
    vec second = moving_mean(slots, u->second_share, g.square);
    if (u->centered) {
        vec first = moving_mean(slots, u->second_share, g.value);
        second -= first * first;
    }
    vec change = g.value * u->rate / (vec_sqrt(second + u->epsilon) + u->outer_epsilon);
    return u->momentum == 0 ? change : slot_store(slots, slot_load(slots) * u->momentum + change);
}

/* The sum starts at zero like all state, so its initial value is part of epsilon. */
INLINE vec adagrad(const struct update *u, struct slots *slots, struct gradient g)
{
    return g.value * u->rate /
           (vec_sqrt(slot_store(slots, slot_load(slots) + g.square) + u->epsilon) +
            u->outer_epsilon);
}

INLINE vec adadelta(const struct update *u, struct slots *slots, struct gradient g)
{
    vec second = moving_mean(slots, u->second_share, g.square);
    vec ratio = (slot_load(slots) + u->epsilon) / (second + u->epsilon);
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
