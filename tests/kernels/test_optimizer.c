/* Each rule against its published formula in double precision. */
#include "graph/ops/mask.h"
#include "kernels/engine/registry.h"
#include "kernels/layout.h"
#include "kernels/optimizer.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 21, STRIDE = 32, STEPS = 5 };

struct element {
    double w, m, v, extra;
};

static double nadam_share(const struct optimizer *o, int t)
{
    return o->beta_1 * (1 - pow(0.96, t) / 2);
}

static double adam_change(const struct optimizer *o, struct element *e, double g, int t)
{
    e->m = o->beta_1 * e->m + (1 - o->beta_1) * g;
    if (text_equal(o->name, "adamax")) {
        e->v = fmax(o->beta_2 * e->v, fabs(g));
        return e->m / (1 - pow(o->beta_1, t)) / (e->v + o->epsilon);
    }
    e->v = o->beta_2 * e->v + (1 - o->beta_2) * g * g;
    if (text_equal(o->name, "nadam")) {
        e->extra = (t > 1 ? e->extra : 1) * nadam_share(o, t);
        double ahead = nadam_share(o, t + 1) * e->m / (1 - e->extra * nadam_share(o, t + 1)) +
                       (1 - nadam_share(o, t)) * g / (1 - e->extra);
        return ahead / (sqrt(e->v / (1 - pow(o->beta_2, t))) + o->epsilon);
    }
    e->extra = o->amsgrad ? fmax(e->extra, e->v) : e->v;
    return sqrt(1 - pow(o->beta_2, t)) / (1 - pow(o->beta_1, t)) * e->m /
           (sqrt(e->extra) + o->epsilon);
}

/* For a rate of 1. */
static double change(const struct optimizer *o, struct element *e, double g, int t)
{
    if (o->beta_1 > 0)
        return adam_change(o, e, g, t);
    if (text_equal(o->name, "adagrad")) {
        e->v += g * g;
        return g / sqrt(o->initial_accumulator + e->v + o->epsilon);
    }
    e->v = o->rho * e->v + (1 - o->rho) * g * g;
    if (text_equal(o->name, "adadelta")) {
        double delta = g * sqrt(e->m + o->epsilon) / sqrt(e->v + o->epsilon);
        e->m = o->rho * e->m + (1 - o->rho) * delta * delta;
        return delta;
    }
    e->extra = o->centered ? o->rho * e->extra + (1 - o->rho) * g : 0;
    if (text_equal(o->name, "rmsprop"))
        g /= sqrt(e->v - e->extra * e->extra + o->epsilon);
    e->m = o->momentum * e->m + g;
    return o->nesterov ? o->momentum * e->m + g : e->m;
}

static void expect_step(const struct optimizer *o, const struct weight_rules *rules,
                        const float *gradient, struct element *elements, int t)
{
    double g[COUNT];
    double squares = 0;
    for (int i = 0; i < COUNT; i++) {
        g[i] =
            0.5 * gradient[i] + copysign(rules->l1, elements[i].w) + 2 * rules->l2 * elements[i].w;
        squares += g[i] * g[i];
    }
    double limit = o->clip_norm + o->global_clip_norm;
    for (int i = 0; i < COUNT; i++) {
        g[i] *= limit > 0 ? limit / fmax(sqrt(squares), limit) : 1;
        g[i] = o->clip_value > 0 ? fmax(fmin(g[i], o->clip_value), -o->clip_value) : g[i];
        elements[i].w -= o->learning_rate * o->weight_decay * elements[i].w;
        elements[i].w -= o->learning_rate * change(o, &elements[i], g[i], t);
    }
}

static void check_rule(const struct optimizer *optimizer, int lanes, struct weight_rules rules)
{
    struct dice dice = {(uint64_t)lanes};
    float values[STRIDE] = {0};
    float gradient[STRIDE] = {0};
    float state[3 * STRIDE] = {0};
    struct element elements[COUNT] = {0};
    struct weight weight = {.shape = {1, {COUNT}}, .rules = rules};
    struct trained trained = {optimizer,
                              simd_select(lanes),
                              &(struct unit){0},
                              &weight,
                              {values, gradient, state, COUNT, STRIDE}};
    double penalty = 0;
    for (int i = 0; i < COUNT; i++) {
        elements[i].w = values[i] = (float)dice_real(&dice);
        penalty += rules.l1 * fabs(elements[i].w) + rules.l2 * pow(elements[i].w, 2);
    }
    assert_near(optimizer_penalty(&trained), penalty, 1e-6);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < COUNT; i++)
            gradient[i] = (float)dice_real(&dice);
        expect_step(optimizer, &rules, gradient, elements, step + 1);
        double squares = optimizer_complete(&trained, 0.5);
        optimizer_update(&trained, optimizer_prepare(optimizer, step, squares));
    }
    for (int i = 0; i < STRIDE; i++) {
        assert_near(values[i], i < COUNT ? elements[i].w : 0, 1e-5);
        assert_near(gradient[i], 0, 0);
    }
    for (int array = 0; array < 3; array++)
        assert_int_equal(state[array * STRIDE] != 0, array < optimizer_state_count(optimizer));
}

#define MOMENTS .beta_1 = 0.8, .beta_2 = 0.6, .epsilon = 1e-2

static void test_rules(void **state)
{
    (void)state;
    static const struct optimizer optimizers[] = {
        {"sgd", 0.1, .clip_value = 0.2},
        {"sgd", 0.1, 0.9, .clip_norm = 0.5},
        {"sgd", 0.1, 0.9, .nesterov = true, .weight_decay = 0.3},
        {"adam", 0.1, MOMENTS, .global_clip_norm = 0.5},
        {"adamw", 0.1, MOMENTS, .amsgrad = true, .weight_decay = 0.3},
        {"adamax", 0.1, MOMENTS, .clip_norm = 100},
        {"nadam", 0.1, MOMENTS, .schedule_decay = 1},
        {"rmsprop", 0.1, .rho = 0.8, .epsilon = 1e-2},
        {"rmsprop", 0.1, 0.5, .rho = 0.8, .epsilon = 1e-2, .centered = true},
        {"adagrad", 0.1, .epsilon = 1e-2, .initial_accumulator = 0.1},
        {"adadelta", 0.1, .rho = 0.8, .epsilon = 1e-2},
    };
    for (int i = 0; i < COUNT_OF(optimizers); i++)
        for (int lanes = 4; lanes <= 16; lanes *= 2) {
            check_rule(&optimizers[i], lanes, (struct weight_rules){0});
            check_rule(&optimizers[i], lanes, (struct weight_rules){0.02, 0.05});
        }
}

static void test_statistics_move_towards_the_batch(void **state)
{
    (void)state;
    struct optimizer optimizer = {"sgd", 0.1, .weight_decay = 1, .global_clip_norm = 1e-3};
    float value = 1;
    float measured = 5;
    struct trained trained = {&optimizer,
                              simd_select(0),
                              &(struct unit){.statistics.momentum = 0.75},
                              &(struct weight){.shape = {1, {1}}, .is_statistic = true},
                              {&value, &measured, .count = 1}};
    assert_near(optimizer_complete(&trained, 3), 0, 0);
    optimizer_update(&trained, optimizer_prepare(&optimizer, 0, 1));
    assert_near(value, 2, 0);
    assert_near(measured, 0, 0);
}

static void test_schedules(void **state)
{
    (void)state;
    static const struct {
        struct rate_schedule schedule;
        int step;
        double rate;
    } cases[] = {
        {{"cosine", 10, .alpha = 0.2}, 5, 0.6},
        {{"cosine", 10, .alpha = 0.2}, 50, 0.2},
        {{"cosine", 10, .warmup_steps = 4, .warmup_from = 0.2}, 1, 0.4},
        {{"cosine", 10, .warmup_steps = 4}, 9, 0.5},
        {{"cosine_restarts", 10, .t_mul = 2, .m_mul = 0.5}, 20, 0.25},
        {{"exponential", 10, 0.25}, 5, 0.5},
        {{"exponential", 10, 0.25, .staircase = true}, 19, 0.25},
        {{"inverse_time", 10, 2}, 5, 0.5},
        {{"polynomial", 10, .power = 2, .end_rate = 0.2}, 5, 0.4},
        {{"polynomial", 10, .power = 1, .cycle = true}, 15, 0.25},
        {{"piecewise", .pieces = "3:0.5,6:0.1"}, 3, 1},
        {{"piecewise", .pieces = "3:0.5,6:0.1"}, 4, 0.5},
        {{"piecewise", .pieces = "3:0.5,6:0.1"}, 7, 0.1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_near(optimizer_rate(&(struct optimizer){"sgd", 1, .schedule = cases[i].schedule},
                                   cases[i].step),
                    cases[i].rate, 1e-12);
}

enum { KERNEL_FLOATS = 2 * 3 * 16 * 272 };

/* Which norm an element of a kernel in Keras's order belongs to. */
static int norm_index(const struct shape *shape, int axes, int at)
{
    int index = 0;
    for (int axis = shape->rank - 1; axis >= 0; at /= shape->dims[axis--])
        index = axes >> axis & 1 ? index : index * shape->dims[axis] + at % shape->dims[axis];
    return index;
}

static void check_constraint(const char *op, struct weight_rules rules)
{
    static float keras[KERNEL_FLOATS];
    static float own[KERNEL_FLOATS];
    static float moved[KERNEL_FLOATS];
    static float zeros[KERNEL_FLOATS];
    double *squares = NEW(double, KERNEL_FLOATS);
    struct dice dice = {(uint64_t)rules.axes};
    struct weight weight = {.shape = {4, {2, 3, 16, 272}}, .rules = rules};
    struct optimizer optimizer = {"sgd", 0};
    struct trained trained = {&optimizer,
                              simd_select(0),
                              &(struct unit){.op = op_find(op)},
                              &weight,
                              {own, zeros, zeros, shape_elements(&weight.shape)}};
    for (int i = 0; i < KERNEL_FLOATS; i++) {
        keras[i] = (float)dice_real(&dice);
        squares[norm_index(&weight.shape, rules.axes, i)] += pow(keras[i], 2);
    }
    layout_weight_from_keras(trained.unit->op, &weight.shape, trained.simd->lanes, keras, own);
    optimizer_update(&trained, optimizer_prepare(&optimizer, 0, 0));
    layout_weight_to_keras(trained.unit->op, &weight.shape, trained.simd->lanes, own, moved);
    for (int i = 0; i < KERNEL_FLOATS; i++) {
        double norm = sqrt(squares[norm_index(&weight.shape, rules.axes, i)]);
        double wanted = rules.rate > 0 ? norm + rules.rate * (fmin(fmax(norm, 1), 2) - norm) : 1;
        assert_near(moved[i], rules.axes ? keras[i] * wanted / (norm + 1e-7) : fmaxf(keras[i], 0),
                    1e-5);
    }
    free(squares);
}

static void test_constraints_in_either_layout(void **state)
{
    (void)state;
    for (int axes = 1; axes < 16; axes++) {
        check_constraint("conv", (struct weight_rules){0, 0, "norm", axes, 1, 2, 0.5});
        check_constraint("dense", (struct weight_rules){0, 0, "unit_norm", axes});
    }
    check_constraint("conv", (struct weight_rules){.constraint = "non_neg"});
}

enum { TABLE_ROWS = 150, TABLE_WIDTH = 11, TABLE_FLOATS = TABLE_ROWS * TABLE_WIDTH };

struct looked_up_table {
    float values[TABLE_FLOATS], gradient[TABLE_FLOATS], state[3 * TABLE_FLOATS];
    uint8_t used_rows[TABLE_ROWS];
};

/* Each step uses a few rows. Without `marks`, they count as another rank's. */
static void train_table(struct looked_up_table *table, const struct optimizer *optimizer,
                        bool by_rows, bool marks)
{
    struct dice dice = {1};
    struct weight weight = {.shape = {2, {TABLE_ROWS, TABLE_WIDTH}}};
    struct embedding_settings settings = {.vocabulary = TABLE_ROWS, .width = TABLE_WIDTH};
    struct trained trained = {
        .optimizer = optimizer,
        .simd = simd_select(0),
        .unit = &(struct unit){.settings = &settings},
        .weight = &weight,
        .parameter = {table->values, table->gradient, table->state, TABLE_FLOATS, TABLE_FLOATS},
        .used_rows = by_rows ? table->used_rows : NULL};
    for (int i = 0; i < TABLE_FLOATS; i++)
        table->values[i] = (float)dice_real(&dice);
    for (int step = 0; step < STEPS; step++) {
        for (int use = 0; use < 3; use++) {
            int row = use ? dice_roll(&dice, 0, TABLE_ROWS - 1) : TABLE_ROWS - 1 - step;
            table->used_rows[row] = marks;
            for (int i = 0; i < TABLE_WIDTH; i++)
                table->gradient[row * TABLE_WIDTH + i] += (float)dice_real(&dice);
        }
        struct update update = optimizer_prepare(optimizer, step, 0);
        update.is_local = marks;
        optimizer_update(&trained, update);
    }
}

static void test_tables_move_alike_by_rows(void **state)
{
    (void)state;
    static const struct optimizer optimizers[] = {
        {"sgd", 0.1},           {"adagrad", 0.1, .epsilon = 1e-2, .initial_accumulator = 0.1},
        {"sgd", 0.1, 0.9},      {"sgd", 0.1, .weight_decay = 0.3},
        {"adam", 0.1, MOMENTS},
    };
    for (int i = 0; i < 2 * COUNT_OF(optimizers); i++) {
        struct looked_up_table *tables = NEW(struct looked_up_table, 2);
        train_table(&tables[0], &optimizers[i / 2], false, false);
        train_table(&tables[1], &optimizers[i / 2], true, i % 2);
        for (int at = 0; at < TABLE_FLOATS; at++) {
            assert_near(tables[1].values[at], tables[0].values[at], 1e-6);
            assert_near(tables[1].state[at], tables[0].state[at], 1e-6);
            assert_near(tables[1].gradient[at], 0, 0);
        }
        /* Only the first two take the rows' marks, and so clear them. */
        assert_int_equal(memchr(tables[1].used_rows, true, TABLE_ROWS) != NULL, i % 2 && i / 2 > 1);
        free(tables);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rules),
        cmocka_unit_test(test_statistics_move_towards_the_batch),
        cmocka_unit_test(test_schedules),
        cmocka_unit_test(test_tables_move_alike_by_rows),
        cmocka_unit_test(test_constraints_in_either_layout),
    };
    return cmocka_run_group_tests_name("optimizer", tests, NULL, NULL);
}
