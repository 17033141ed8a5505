#include "tests/kernels/cases.h"

#include "base/numbers.h"
#include "graph/ops/end.h"

#include <stdlib.h>

int roll(const struct draft *d, int least, int most)
{
    return dice_roll(d->dice, least, most);
}

int draw_channels(const struct draft *d)
{
    return roll(d, 0, 2) ? d->lanes * roll(d, 1, 3) : roll(d, 1, 2 * d->lanes + 3);
}

struct shape draw_image(const struct draft *d, int side)
{
    struct shape shape = {.rank = 3};
    shape.dims[0] = roll(d, 1, side);
    shape.dims[1] = roll(d, 1, side);
    shape.dims[2] = draw_channels(d);
    return shape;
}

/* A vector, a sequence or an image, now and then large enough for threads. */
struct shape draw_tensor(const struct draft *d)
{
    struct shape shape = draw_image(d, roll(d, 0, 3) ? 6 : 30);
    shape.rank = roll(d, 0, 1) ? 3 : roll(d, 1, 2);
    shape.dims[shape.rank - 1] = shape.dims[2];
    return shape;
}

int add_ids(const struct draft *d, struct shape shape, int vocabulary)
{
    struct input_settings settings = {.port = d->graph->unit_count, .vocabulary = vocabulary};
    shape_list(&shape, settings.shape);
    return graph_input(d->graph, &settings);
}

int add_source(const struct draft *d, struct shape shape)
{
    return add_ids(d, shape, 0);
}

static void assert_shape(const struct shape *found, struct shape expected)
{
    assert_string_equal(shape_text(found).text, shape_text(&expected).text);
}

static struct unit *add_checked(const struct draft *d, int input_count, struct shape out,
                                const void *settings)
{
    int inputs[MAX_OPERANDS];
    for (int i = 0; i < input_count; i++)
        inputs[i] = i;
    int output = graph_add(d->graph, d->op, inputs, input_count, settings);
    struct error err;
    assert_ok(graph_check(d->graph, &err), &err);
    assert_shape(graph_shape(d->graph, output), out);
    return graph_writer(d->graph, output);
}

struct unit *add_reader(const struct draft *d, struct shape out, const void *settings)
{
    return add_checked(d, d->graph->tensor_count, out, settings);
}

struct unit *add_unit(const struct draft *d, struct shape in, struct shape out,
                      const void *settings)
{
    add_source(d, in);
    bool takes_epilogue = op_find(d->op)->takes_epilogue;
    int residual = takes_epilogue && roll(d, 0, 1) ? add_source(d, out) : NO_TENSOR;
    struct unit *unit = add_checked(d, 1, out, settings);
    unit->epilogue.residual = residual;
    unit->epilogue.relu = takes_epilogue && roll(d, 0, 1);
    return unit;
}

struct unit *add_elementwise(const struct draft *d, const void *settings)
{
    struct shape shape = draw_tensor(d);
    return add_unit(d, shape, shape, settings);
}

void assert_weight_shape(const struct draft *d, struct shape shape)
{
    assert_true(d->graph->weight_count > 0);
    assert_shape(&d->graph->weights[0].shape, shape);
}

/* An embedding must give zeros to ids that were computed from weights. Of several outputs, one may
 * get no gradient. */
static void draw_gradients(struct graph *graph, struct unit *unit, struct dice *dice)
{
    for (int t = 0; t < unit->first_output; t++) {
        bool may = !unit_input(graph_writer(graph, t))->vocabulary || unit_is(unit, "embedding");
        graph->tensors[t]->needs_gradient = dice_roll(dice, 0, 5) > 0 && may;
    }
    int without = unit->output_count > 1 ? dice_roll(dice, 0, 2 * unit->output_count - 1) : -1;
    for (int i = 0; i < unit->output_count; i++)
        unit->outputs[i].needs_gradient = i != without || (i == 0 && unit->op->has_weight_pass);
}

struct graph case_draw(const struct op_case *op_case, struct dice *dice, int lanes)
{
    struct graph graph = {0};
    op_case->draw(&(struct draft){&graph, dice, lanes, op_case->op});
    struct error err;
    assert_ok(graph_check(&graph, &err), &err);
    graph_finish(&graph, dice_roll(dice, 2, 4));
    struct unit *unit = &graph.units[graph.unit_count - 1];
    assert_string_equal(unit->op->name, op_case->op);
    draw_gradients(&graph, unit, dice);
    if (!unit->op->uses_groups && unit->weight_count > 0 && dice_roll(dice, 0, 7) == 0)
        graph_freeze(&graph, unit);
    return graph;
}

/* Each table ends with a row of zeros. */
#define CASE_FILES(X)                                                                              \
    X(spatial) X(adaptive_pool) X(element) X(index) X(sequence) X(loss) X(stage) X(slab)

#define DECLARATION(file) extern const struct op_case file##_cases[];
#define ROW(file) file##_cases,
CASE_FILES(DECLARATION)
static const struct op_case *const tables[] = {CASE_FILES(ROW)};

const struct op_case *case_at(int index)
{
    for (int t = 0; t < COUNT_OF(tables); t++)
        for (const struct op_case *op_case = tables[t]; op_case->name; op_case++)
            if (index-- == 0)
                return op_case;
    return NULL;
}

int cases_run(const char *group, CMUnitTestFunction test, bool (*wanted)(const struct op_case *))
{
    struct CMUnitTest *tests = NULL;
    size_t count = 0;
    for (int i = 0; case_at(i); i++)
        if (!wanted || wanted(case_at(i)))
            *APPEND(tests, count) =
                (struct CMUnitTest){case_at(i)->name, test, .initial_state = (void *)case_at(i)};
    cmocka_set_test_filter(getenv("CASES"));
    int failed = _cmocka_run_group_tests(group, tests, count, NULL, NULL);
    free(tests);
    return failed;
}
