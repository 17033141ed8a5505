#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/norm.h"
#include "graph/rewrites/rewrite.h"
#include "tests/keras/model_files.h"

#include <math.h>
#include <stdlib.h>

#define DENSE(reads) CALL("Dense", "'units': 4", reads)
#define RELU(reads) CALL("ReLU", "", reads)
#define NORM(reads) CALL("BatchNormalization", "", reads)
#define SWISH(reads) CALL("Activation", "'activation': 'swish'", reads)
#define ADD(reads) CALL("Add", "", reads)

static void assert_fuses_again(const struct graph *fused, const char *units)
{
    struct graph graph = graph_unfused(fused);
    for (int u = 0; u < graph.unit_count; u++)
        assert_string_equal(unit_op_text(&graph.units[u]).text, graph.units[u].op->name);
    graph_rewrite(&graph, all_rewrites);
    assert_units(&graph, units);
    assert_int_equal(graph_digest(&graph), graph_digest(fused));
    graph_free(&graph);
}

static void fuses_only_what_nothing_else_reads(void **state)
{
    (void)state;
    static const struct {
        const char *layers[6], *units;
    } cases[] = {
        {{INPUT("4"), DENSE("0"), ADD("0, 1"), RELU("2")}, "input dense+add+relu(0,0)"},
        {{INPUT("4"), DENSE("0"), RELU("1"), ADD("2, 0")}, "input dense+relu(0) identity+add(1,0)"},
        {{INPUT("4"), DENSE("0"), RELU("1"), ADD("1, 2")},
         "input dense(0) identity+relu(1) identity+add(1,2)"},
        {{INPUT("4"), DENSE("0"), ADD("1, 1"), RELU("2")}, "input dense(0) identity+add+relu(1,1)"},
        {{INPUT("4"), DENSE("0"), DENSE("0"), ADD("1, 2, 0")},
         "input dense(0) dense+add(0,1) identity+add(2,0)"},
        {{INPUT("4"), DENSE("0"), CALL("Softmax", "", "1"), DENSE("2"), ADD("2, 3")},
         "input dense(0) softmax(1) dense+add(2,2)"},
        {{INPUT("4"), DENSE("0"), CALL("Softmax", "", "0"), ADD("1, 2")},
         "input softmax(0) dense+add(0,1)"},
        {{INPUT("4"), NORM("0"), SWISH("1"), ADD("0, 2"), RELU("3")},
         "input batch_norm+swish(0) identity+add+relu(0,1)"},
        {{INPUT("4"), NORM("0"), SWISH("1"), SWISH("2")},
         "input batch_norm+swish(0) activation(1)"},
        {{INPUT("4"), NORM("0"), SWISH("1"), ADD("1, 2")},
         "input batch_norm(0) activation(1) identity+add(1,2)"},
        {{INPUT("4"), NORM("0"), ADD("0, 1"), SWISH("2")},
         "input batch_norm+add(0,0) activation(1)"},
        {{INPUT("4"), DENSE("0"), SWISH("1"), ADD("0, 2")},
         "input dense+swish(0) identity+add(0,1)"},
        {{INPUT("4"), DENSE("0"), ADD("0, 1"), SWISH("2")}, "input dense+add(0,0) activation(1)"},
        {{INPUT("4"), NORM("0"), CALL("ELU", "", "1")}, "input batch_norm(0) activation(1)"},
        {{INPUT("4"), NORM("0"), CALL("Activation", "'activation': 'sigmoid'", "1"),
          CALL("Multiply", "", "2, 1")},
         "input batch_norm+silu(0)"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(model_file(cases[i].layers, NULL), &layers_only);
        assert_units(&model.graph, cases[i].units);
        assert_fuses_again(&model.graph, cases[i].units);
        graph_free(&model.graph);
    }
}

/* Each tensor is one number, and each op a function of its own. */
static double evaluate(const struct graph *graph)
{
    double *values = NEW(double, graph->unit_count);
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        for (int i = 0; i < unit_operand_count(unit); i++)
            assert_between(unit_operand(unit, i), 0, u - 1);
        double value = unit->input_count ? values[unit->inputs[0]] : 1;
        const struct activation_settings *activation =
            unit_is(unit, "activation") ? unit->settings : &unit->epilogue.activation;
        if (unit_is(unit, "add"))
            value += values[unit->inputs[1]];
        else if (!unit_is(unit, "identity") && !unit_is(unit, "activation"))
            value = sin(value + unit->first_weight);
        if (text_equal(activation->function, "silu"))
            value /= 1 + exp(-value);
        if (text_equal(activation->function, "relu"))
            value = fmax(value, 0);
        if (unit->epilogue.residual != NO_TENSOR)
            value += values[unit->epilogue.residual];
        values[u] = unit->epilogue.relu ? fmax(value, 0) : value;
    }
    double output = values[graph->unit_count - 1];
    free(values);
    return output;
}

static int add_random_unit(struct graph *graph, struct dice *dice)
{
    int count = graph->tensor_count;
    int x = count - dice_roll(dice, 1, count > 1 ? 2 : 1);
    switch (dice_roll(dice, 0, 6)) {
    case 0:
        return graph_dense(graph, x, &(struct dense_settings){.units = 4});
    case 1:
        return graph_batch_norm(graph, x, NO_TENSOR,
                                &(struct batch_norm_settings){.norm.epsilon = 1});
    case 2:
        return graph_identity(graph, x);
    case 3:
        return graph_merge(graph, "add", x, dice_roll(dice, 0, count - 1));
    default:
        return graph_function(graph, x,
                              (const char *[]){"softmax", "relu", "silu"}[dice_roll(dice, 0, 2)]);
    }
}

static void keeps_the_value_of_random_graphs(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct dice dice = {seed};
        struct graph graph = {0};
        struct error err;
        int x = graph_input(&graph, &(struct input_settings){.shape = {4}});
        for (int i = 0; i < 16; i++)
            x = add_random_unit(&graph, &dice);
        graph_loss(&graph, x, NO_TENSOR, &(struct loss_settings){.function = "mean_squared_error"});
        assert_ok(graph_check(&graph, &err), &err);
        graph_rewrite(&graph, all_rewrites);
        struct graph unfused = graph_unfused(&graph);
        assert_near(evaluate(&graph), evaluate(graph.source), 1e-12);
        assert_near(evaluate(&unfused), evaluate(graph.source), 1e-12);
        graph_free(&unfused);
        graph_free(&graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fuses_only_what_nothing_else_reads),
        cmocka_unit_test(keeps_the_value_of_random_graphs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
