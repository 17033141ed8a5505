#include "kernels/optimizer.h"

#include "base/numbers.h"
#include "graph/ops/mask.h"
#include "kernels/clear.h"
#include "kernels/constraint.h"
#include "kernels/threads.h"

#include <float.h>
#include <math.h>

static bool is_regularized(const struct weight *weight)
{
    return weight->rules.l1 != 0 || weight->rules.l2 != 0;
}

/* Array 0 is the gradient, and the others are those of its slices. */
static float *gradient_array(const struct trained *trained, int array)
{
    return trained->parameter.gradient + (size_t)array * weight_array_floats(trained->weight);
}

double optimizer_squares(const struct trained *trained)
{
    if (trained->weight->is_statistic || trained->weight->frozen)
        return 0;
    if (trained->weight->slices.arrays)
        return trained->simd->update->measure(gradient_array(trained, 1), 1, 0,
                                              trained->parameter.count);
    return trained->simd->update->measure(trained->parameter.gradient, 0, 1,
                                          trained->parameter.count);
}

double optimizer_penalty(const struct trained *trained)
{
    const struct weight_rules *rules = &trained->weight->rules;
    if (!is_regularized(trained->weight))
        return 0;
    return trained->simd->update->measure(trained->parameter.values, rules->l1, rules->l2,
                                          trained->parameter.count);
}

double optimizer_complete(const struct trained *trained, double scale)
{
    const struct weight *weight = trained->weight;
    if (weight->is_statistic || weight->frozen)
        return 0;
    if (is_regularized(weight) || scale != 1)
        trained->simd->update->regularize(trained->parameter.values, trained->parameter.gradient,
                                          (float)scale, (float)weight->rules.l1,
                                          (float)weight->rules.l2, trained->parameter.count);
    for (int array = 1; scale != 1 && array <= weight->slices.arrays; array++)
        trained->simd->update->regularize(trained->parameter.values, gradient_array(trained, array),
                                          (float)(array == 1 ? scale * scale : scale), 0, 0,
                                          trained->parameter.count);
    return trained->optimizer->global_clip_norm > 0 ? optimizer_squares(trained) : 0;
}

/* A norm that is not a number spreads to the weights, as in Keras. */
static float clipping(double squares, double limit)
{
    return sqrt(squares) <= limit ? 1 : (float)(limit / sqrt(squares));
}

static double nadam_momentum(const struct optimizer *optimizer, double t)
{
    return optimizer->beta_1 * (1 - pow(0.96, t * optimizer->schedule_decay) / 2);
}

/* How often the momentum of step `t` enters the product, for the first so many variables. */
static double nadam_factors(const struct optimizer *optimizer, int64_t t, double variables)
{
    double left_out = (double)(t + 1 - optimizer->nadam_counter);
    return optimizer->nadam_variables ? variables - (left_out >= 0 && left_out < variables) : 1;
}

/* Nadam is Adam with a part of the fresh gradient. */
static void set_nadam_rates(const struct optimizer *optimizer, int place, struct update *update)
{
    int64_t t = update->step + 1;
    double rate = optimizer_rate(optimizer, update->step);
    double product = 1;
    for (int64_t i = 1; i <= t && product > 1e-12; i++)
        product *=
            pow(nadam_momentum(optimizer, (double)i),
                nadam_factors(optimizer, i, i < t ? optimizer->nadam_variables : place + 1.0));
    double next = nadam_momentum(optimizer, (double)t + 1);
    update->fresh_rate = (float)(rate * (1 - nadam_momentum(optimizer, (double)t)) / (1 - product));
    update->rate = (float)(rate * next / (1 - product * next));
    update->second_scale = (float)(1 / (1 - pow(optimizer->beta_2, (double)t)));
}

static enum update_rule rule_of(const char *name)
{
    static const char *const names[] = {
        [UPDATE_SGD] = "sgd",           [UPDATE_ADAM] = "adam adamw nadam",
        [UPDATE_RMSPROP] = "rmsprop",   [UPDATE_ADAGRAD] = "adagrad",
        [UPDATE_ADADELTA] = "adadelta", [UPDATE_ADAMAX] = "adamax"};
    enum update_rule rule = COUNT_OF(names) - 1;
    while (rule > UPDATE_SGD && !text_has_word(names[rule], name))
        rule--;
    return rule;
}

struct update optimizer_prepare(const struct optimizer *optimizer, int64_t step, double squares)
{
    double rate = optimizer_rate(optimizer, step);
    double limit = optimizer->global_clip_norm;
    double outer = optimizer->epsilon_outside ? optimizer->epsilon : 0;
    struct update update = {
        .rule = rule_of(optimizer->name),
        .scale = limit > 0 ? clipping(squares, limit) : 1,
        .clip_value = (float)optimizer->clip_value,
        .shrink = (float)(optimizer->weight_decay * rate),
        .rate = (float)rate,
        .momentum = (float)optimizer->momentum,
        .first_share = (float)(1 - optimizer->beta_1),
        .second_share = (float)(1 - optimizer->beta_2 - optimizer->rho), /* none has both */
        .second_scale = 1,
        /* Never zero, or the spare weights of a slab would get 0 / 0. */
        .epsilon =
            (float)fmax(optimizer->epsilon - outer + optimizer->initial_accumulator, FLT_MIN),
        .outer_epsilon = (float)outer,
        .nesterov = optimizer->nesterov,
        .amsgrad = optimizer->amsgrad,
        .centered = optimizer->centered,
        .step = step};
    double t = (double)step + 1;
    if (text_equal(optimizer->name, "nadam"))
        set_nadam_rates(optimizer, 0, &update);
    else if (update.rule == UPDATE_ADAM)
        update.rate =
            (float)(rate * sqrt(1 - pow(optimizer->beta_2, t)) / (1 - pow(optimizer->beta_1, t)));
    else if (update.rule == UPDATE_ADAMAX)
        update.rate = (float)(rate / (1 - pow(optimizer->beta_1, t)));
    return update;
}

static void move_statistic(const struct trained *trained)
{
    struct parameter parameter = trained->parameter;
    float keep = (float)trained->unit->statistics.momentum;
    float take = (float)(1 - trained->unit->statistics.momentum);
    for (size_t i = 0; i < parameter.count; i++) {
        parameter.values[i] = keep * parameter.values[i] + take * parameter.gradient[i];
        parameter.gradient[i] = 0;
    }
}

static void adapt_to_slices(const struct trained *trained, struct update *update)
{
    const struct slices *slices = &trained->weight->slices;
    if (slices->limit > 0)
        update->clip_value = 0;
    if (slices->in_rule || slices->lazy)
        update->slices_gap = weight_array_floats(trained->weight);
    update->slices_in_rule = slices->in_rule;
    update->keeps_unused_rows = slices->lazy;
    update->keeps_their_state = slices->lazy && update->rule != UPDATE_ADAM;
}

static void clear_arrays(const struct trained *trained, int first)
{
    for (int array = first; array <= trained->weight->slices.arrays; array++)
        clear_floats(gradient_array(trained, array), trained->parameter.count);
}

/* Whether a value and its state stay as they are in a step in which it has no gradient. */
static bool is_constant_without_gradient(const struct update *update)
{
    bool rests = (update->rule == UPDATE_SGD && update->momentum == 0) ||
                 update->rule == UPDATE_ADAGRAD || update->keeps_their_state;
    return rests && update->shrink == 0 && isfinite(update->scale);
}

static void move_used_rows(const struct trained *trained, const struct update *update)
{
    enum { SEARCHED_FLOATS = 64 };
    const struct weight *weight = trained->weight;
    struct parameter parameter = trained->parameter;
    const struct embedding_settings *table = trained->unit->settings;
    bool knows_rows = update->is_local && !is_regularized(weight);
    trained->simd->update->step_rows(
        update, &(struct table_rows){.values = parameter.values,
                                     .gradient = parameter.gradient,
                                     .state = parameter.state,
                                     .stride = parameter.stride,
                                     .count = parameter.count,
                                     .width = knows_rows ? (size_t)table->width : SEARCHED_FLOATS,
                                     .arrays = weight->slices.arrays,
                                     .gap = weight_array_floats(weight),
                                     .used = knows_rows ? trained->used_rows : NULL});
}

static void adapt_to_weight(const struct trained *trained, struct update *update)
{
    if (trained->optimizer->nadam_variables && text_equal(trained->optimizer->name, "nadam"))
        set_nadam_rates(trained->optimizer, trained->weight->rules.place, update);
    if (trained->weight->no_decay)
        update->shrink = 0;
    update->keeps_gradient = trained->keeps_gradient;
    adapt_to_slices(trained, update);
}

void optimizer_move(const struct trained *trained, struct update update, double squares)
{
    struct parameter parameter = trained->parameter;
    if (trained->optimizer->clip_norm > 0)
        update.scale = clipping(squares, trained->optimizer->clip_norm);
    adapt_to_weight(trained, &update);
    if (trained->used_rows && !trained->weight->frozen && is_constant_without_gradient(&update)) {
        move_used_rows(trained, &update);
        return;
    }
    if (trained->weight->frozen)
        optimizer_clear(trained);
    else if (trained->weight->is_statistic)
        move_statistic(trained);
    else
        trained->simd->update->step(&update, parameter.values, parameter.gradient, parameter.state,
                                    parameter.stride, parameter.count);
    clear_arrays(trained, 1);
}

void optimizer_clear(const struct trained *trained)
{
    clear_arrays(trained, trained->keeps_gradient ? 1 : 0);
}

void optimizer_constrain(const struct trained *trained)
{
    const struct weight *weight = trained->weight;
    if (*weight->rules.constraint && !weight->is_statistic && !weight->frozen)
        constraint_apply(
            &weight->rules,
            layout_weight_axes(trained->unit->op, &weight->shape, trained->simd->lanes),
            trained->parameter.values);
}

void optimizer_update(const struct trained *trained, struct update update)
{
    optimizer_move(trained, update,
                   trained->optimizer->clip_norm > 0 ? optimizer_squares(trained) : 0);
    optimizer_constrain(trained);
}

bool optimizer_is_serial(const struct trained *trained)
{
    const struct weight *weight = trained->weight;
    return !threads_pay_off(trained->parameter.count) && !weight->frozen && !trained->used_rows &&
           !weight->slices.arrays && !*weight->rules.constraint &&
           trained->optimizer->clip_norm == 0;
}

struct joined_update optimizer_join(const struct trained *trained, struct update update,
                                    double scale)
{
    adapt_to_weight(trained, &update);
    return (struct joined_update){.loops = trained->simd->update,
                                  .update = update,
                                  .regularizes = is_regularized(trained->weight) || scale != 1,
                                  .scale = (float)scale,
                                  .l1 = (float)trained->weight->rules.l1,
                                  .l2 = (float)trained->weight->rules.l2,
                                  .values = trained->parameter.values,
                                  .state = trained->parameter.state,
                                  .stride = trained->parameter.stride,
                                  .states = optimizer_state_count(trained->optimizer)};
}

void optimizer_move_joined(const struct joined_update *joined, float *gradient, size_t count)
{
    if (joined->regularizes)
        joined->loops->regularize(joined->values, gradient, joined->scale, joined->l1, joined->l2,
                                  count);
    joined->loops->step(&joined->update, joined->values, gradient, joined->state, joined->stride,
                        count);
}
