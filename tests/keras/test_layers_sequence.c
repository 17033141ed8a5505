/* The sequence family's classes. Shapes, parameter counts and store keys are those of Keras. */
#include "keras/places.h"
#include "tests/keras/model_files.h"

#include <stdlib.h>
#include <string.h>

#define STEPS INPUT("7, 5")
#define IDS LAYER("InputLayer", "'batch_shape': [null, 7], 'dtype': 'int32'")
#define INNER(class, settings) "{'class_name': '" class "', 'config': {" settings "}}"
#define EMBEDDING(more) LAYER("Embedding", "'input_dim': 20, 'output_dim': 5" more)
#define REVERSIBLE(more) LAYER("ReversibleEmbedding", "'input_dim': 20, 'output_dim': 5" more)
#define CONV_LSTM(more) LAYER("ConvLSTM1D", "'filters': 2, 'kernel_size': 3" more)
#define HEADS(more) CALL("MultiHeadAttention", "'num_heads': 2, 'key_dim': 3" more, "0, 0")
#define BOTH_WAYS(more) LAYER("Bidirectional", "'layer': " INNER("LSTM", "'units': 4") more)

static struct text describe_weights(const struct graph *graph)
{
    struct text text = {0};
    text_append(&text, "%s", "");
    struct keras_places places;
    struct error err;
    assert_ok(keras_places_read(graph, &places, &err), &err);
    for (int w = 0; w < graph->weight_count; w++)
        text_append(&text, "%s%s=%s", w ? " " : "", places.weights[w].key,
                    shape_text(&graph->weights[w].shape).text);
    keras_places_free(&places);
    return text;
}

static void gives_keras_shapes_and_weights(void **state)
{
    (void)state;
    static const struct {
        const char *input, *layer, *shape, *weights;
    } cases[] = {
        {IDS, EMBEDDING(""), "7x5", "vars/0=20x5"},
        {IDS, REVERSIBLE(", 'tie_weights': false"), "7x5", "vars/0=20x5 vars/1=5x20"},
        {IDS, LAYER("CategoryEncoding", "'num_tokens': 9, 'output_mode': 'count'"), "9", ""},
        {STEPS, LAYER("Discretization", "'bin_boundaries': [0, 1], 'output_mode': 'one_hot'"),
         "7x5x3", ""},
        {INPUT("2, 9, 5"), CONV_LSTM(", 'strides': 2, 'return_sequences': true"), "2x4x2",
         "cell/vars/0=3x5x8 cell/vars/1=3x2x8 cell/vars/2=8 cell/vars/0=3x5x8 cell/vars/1=3x2x8 "
         "cell/vars/2=8"},
        {INPUT("1, 5, 9"), CONV_LSTM(", 'data_format': 'channels_first', 'dropout': 0.5"), "2x7",
         "cell/vars/0=3x5x8 cell/vars/1=3x2x8 cell/vars/2=8"},
        {STEPS, LAYER("SimpleRNN", "'units': 4, 'use_bias': false"), "4",
         "cell/vars/0=5x4 cell/vars/1=4x4"},
        {STEPS, LAYER("LSTM", "'units': 4, 'return_sequences': true"), "7x4",
         "cell/vars/0=5x16 cell/vars/1=4x16 cell/vars/2=16"},
        {STEPS, LAYER("GRU", "'units': 4, 'reset_after': true, 'return_state': true"), "4",
         "cell/vars/0=5x12 cell/vars/1=4x12 cell/vars/2=2x12"},
        {STEPS, LAYER("GRU", "'units': 4"), "4",
         "cell/vars/0=5x12 cell/vars/1=4x12 cell/vars/2=12"},
        {STEPS, LAYER("CuDNNLSTM", "'units': 4"), "4", "vars/0=5x16 vars/1=4x16 vars/2=32"},
        {STEPS,
         BOTH_WAYS(", 'backward_layer': " INNER("SimpleRNN", "'units': 3, 'go_backwards': true")),
         "7",
         "forward_layer/cell/vars/0=5x16 forward_layer/cell/vars/1=4x16 "
         "forward_layer/cell/vars/2=16 "
         "backward_layer/cell/vars/0=5x3 backward_layer/cell/vars/1=3x3 "
         "backward_layer/cell/vars/2=3"},
        {STEPS,
         LAYER("RNN", "'cell': " INNER(
                          "StackedRNNCells",
                          "'cells': [" INNER("GRUCell", "'units': 2, 'use_bias': false") ", " INNER(
                              "GRUCell", "'units': 3, 'use_bias': false") "]")),
         "3",
         "cell/cells/gru_cell/vars/0=5x6 cell/cells/gru_cell/vars/1=2x6 "
         "cell/cells/gru_cell_1/vars/0=2x9 cell/cells/gru_cell_1/vars/1=3x9"},
        {INPUT("3, 7, 5"), LAYER("TimeDistributed", "'layer': " INNER("SimpleRNN", "'units': 4")),
         "3x4", "layer/cell/vars/0=5x4 layer/cell/vars/1=4x4 layer/cell/vars/2=4"},
        {STEPS, HEADS(", 'value_dim': 4, 'output_shape': [6, 2]"), "7x6x2",
         "query_dense/vars/0=5x2x3 query_dense/vars/1=2x3 key_dense/vars/0=5x2x3 "
         "key_dense/vars/1=2x3 value_dense/vars/0=5x2x4 value_dense/vars/1=2x4 "
         "output_dense/vars/0=2x4x6x2 output_dense/vars/1=6x2"},
        {STEPS, CALL("AdditiveAttention", "", "0, 0"), "7x5", "vars/0=5"},
        {STEPS, CALL("Attention", "'use_scale': true, 'score_mode': 'concat'", "0, 0"), "7x5",
         "vars/0= vars/1="},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(MODEL(cases[i].input, cases[i].layer), &layers_only);
        const struct graph *graph = &model.graph;
        assert_string_equal(shape_text(unit_shape(&graph->units[graph->unit_count - 1])).text,
                            cases[i].shape);
        struct text weights = describe_weights(graph);
        assert_string_equal(weights.chars, cases[i].weights);
        free(weights.chars);
        model_free(&model);
    }
}

/* `settings` are among those of the last unit of `op`. */
static void assert_read(const char *path, const char *units, const char *op, const char *settings)
{
    struct model model = model_read(path, &layers_only);
    assert_units(&model.graph, units);
    int u = model.graph.unit_count - 1;
    while (u > 0 && model.graph.units[u].op != op_find(op))
        u--;
    assert_contains(model.graph.kinds[model.graph.units[u].kind].signature, settings);
    model_free(&model);
}

static void passes_masks_to_those_that_use_them(void **state)
{
    (void)state;
    const char *masking = EMBEDDING(", 'mask_zero': true");
    assert_read(MODEL(IDS, masking), "input embedding(0)", "input", "unscaled=1 vocabulary=20");
    assert_read(MODEL(IDS, masking, LAYER("GRU", "'units': 4, 'return_sequences': true"),
                      LAYER("GlobalAveragePooling1D", "")),
                "input mask(0) embedding(0) dense(2) gru(3,1) masked_average(4,1)", "gru",
                "masked=1 returns_steps=1");
    assert_read(MODEL(IDS, masking,
                      LAYER("Bidirectional",
                            "'layer': " INNER("GRU", "'units': 4, 'return_sequences': true"))),
                "input mask(0) embedding(0) dense(2) gru(3,1) dense(2) gru(5,1) concatenate(4,6)",
                "gru", "zeroes_masked=1 backwards=1 flips=1");
    assert_read(
        MODEL(IDS, CALL("Embedding", "'input_dim': 20, 'output_dim': 5, 'mask_zero': true", "0"),
              CALL("MultiHeadAttention", "'num_heads': 2, 'key_dim': 4", "1, 1")),
        "input mask(0) embedding(0) dense(2) dense(2) dense(2) attention(3,4,5,1,1) dense(6)",
        "attention", "gain=0.5 mask_axes0=2 mask_axes1=4 blind_averages=1");
}

/* The names of the layers whose attention has a mask. */
static void assert_masked(const char *path, const char *names)
{
    struct model model = model_read(path, &layers_only);
    struct text masked = {0};
    for (int u = 0; u < model.graph.unit_count; u++)
        if (model.graph.units[u].op == op_find("attention") && model.graph.units[u].input_count > 3)
            text_join(&masked, " ", graph_unit_name(&model.graph, u));
    assert_string_equal(masked.chars ? masked.chars : "", names);
    free(masked.chars);
    model_free(&model);
}

#define EMBED CALL("Embedding", "'input_dim': 20, 'output_dim': 5, 'mask_zero': true", "0")
#define ATTEND(x) CALL("MultiHeadAttention", "'num_heads': 2, 'key_dim': 4", x ", " x)
#define DENSE(x) CALL("Dense", "'units': 5", x)
#define SUM(terms) CALL("Add", "", terms)

/* Whichever reader Keras 3 runs first has the mask. */
static void takes_masks_off_in_the_order_of_keras(void **state)
{
    (void)state;
    assert_masked(MODEL(IDS, EMBED, ATTEND("1"), ATTEND("1"), SUM("2, 3")), "l2");
    assert_masked(MODEL(IDS, EMBED, ATTEND("1"), ATTEND("1"), DENSE("3"), SUM("2, 4")), "l3");
    assert_masked(MODEL(IDS, EMBED, ATTEND("1"), ATTEND("1"), DENSE("2"), DENSE("3"), SUM("4, 5")),
                  "l3");
    assert_masked(MODEL(IDS, EMBED, ATTEND("1"), DENSE("1"), ATTEND("3"), SUM("2, 4")), "l2 l4");
    assert_masked(MODEL(IDS, EMBED, CALL("Identity", "", "1"), ATTEND("2"), SUM("1, 3")), "l3");
    assert_masked(
        MODEL(IDS, EMBED, CALL("Identity", "", "1"), ATTEND("2"), SUM("1, 3"), ATTEND("4")), "l3");
    assert_masked(MODEL(IDS, EMBED, CALL("Dropout", "'rate': 0.5", "1"), ATTEND("2"), SUM("1, 3"),
                        ATTEND("4")),
                  "l3 l5");
}

#define TENSOR(name) "{'config': {'keras_history': ['" name "', 0, 0]}}"
#define COMPARED(class, number)                                                                    \
    ("{'class_name': '" class "', 'module': 'keras.src.ops.numpy', 'config': {}, "                 \
                              "'inbound_nodes': [{'args': [" TENSOR("l0") ", " number "]}]}")
#define GIVEN(class, settings, tensors, keyword)                                                   \
    ("{'class_name': '" class "', 'config': {" settings "}, 'inbound_nodes': [{'args': [" tensors  \
                              "], 'kwargs': {'" keyword "': " TENSOR("l2") "}}]}")

static void prefers_a_mask_that_the_user_passes(void **state)
{
    (void)state;
    const char *gru = GIVEN("GRU", "'units': 4", TENSOR("l1"), "mask");
    assert_read(MODEL(IDS, EMBED, COMPARED("NotEqual", "0"), gru),
                "input mask(0) embedding(0) dense(2) gru(3,1)", "gru", "masked=1");
    const char *own = "input embedding(0) affine(0) activation(2) dense(1) mask(3) gru(4,5)";
    assert_read(MODEL(IDS, EMBED, COMPARED("NotEqual", "3"), gru), own, "activation", "not_equal");
    assert_read(MODEL(IDS, EMBED, COMPARED("Greater", "3"), gru), own, "activation", "greater");

    /* Keras 3's MultiHeadAttention takes the query's own mask all the same. */
    assert_read(
        MODEL(IDS, EMBED, COMPARED("Greater", "3"),
              GIVEN("MultiHeadAttention", "'num_heads': 2, 'key_dim': 4",
                    TENSOR("l1") ", " TENSOR("l1"), "query_mask")),
        "input mask(0) embedding(0) dense(2) dense(2) dense(2) attention(3,4,5,1,1) dense(6)",
        "attention", "mask_axes0=2");
}

#define OPERATION(class, settings, arguments)                                                      \
    ("{'class_name': '" class "', 'module': 'keras.src.ops.numpy', 'config': {" settings           \
                              "}, 'inbound_nodes': [{'args': [" arguments "]}]}")

/* The operations of a model whose GRU reads a Masking layer, and is given any(x != number). */
static char *ops_with_any_of(const char *comparison)
{
    const char *gru =
        "{'class_name': 'GRU', 'config': {'units': 4}, 'inbound_nodes': [{'args': [" TENSOR(
            "l1") "], 'kwargs': {'mask': " TENSOR("l3") "}}]}";
    struct model model = model_read(MODEL(STEPS, CALL("Masking", "", "0"), comparison,
                                          OPERATION("Any", "'axis': -1", TENSOR("l2")), gru),
                                    &layers_only);
    struct text ops = {0};
    for (int u = 0; u < model.graph.unit_count; u++)
        text_join(&ops, " ", model.graph.units[u].op->name);
    model_free(&model);
    return ops.chars;
}

/* Keras 3 saves a Masking layer's own mask in the same form. */
static void computes_a_mask_that_ends_in_any(void **state)
{
    (void)state;
    char *repeated = ops_with_any_of(COMPARED("NotEqual", "0"));
    char *own = ops_with_any_of(COMPARED("NotEqual", "3"));
    assert_null(strstr(repeated, "extreme"));
    assert_contains(own, "extreme");
    free(repeated);
    free(own);
}

static void drops_out_as_keras_does(void **state)
{
    (void)state;
    assert_read(MODEL(STEPS, LAYER("LSTM", "'units': 4, 'dropout': 0.25")),
                "input dropout(0) dense(1) lstm(2)", "dropout", "shared_axes=1");
    assert_read(
        MODEL(STEPS, LAYER("LSTM", "'units': 4, 'dropout': 0.25, 'recurrent_dropout': 0.5")),
        "input gate_inputs(0) lstm(1)", "gate_inputs", "rate=0.25 gates=4");
}

static void opens_the_forget_gate(void **state)
{
    (void)state;
    static const struct {
        const char *layer;
        float bias[8];
    } cases[] = {
        {LAYER("LSTM", "'units': 2"), {0, 0, 1, 1}},
        {LAYER("LSTM", "'units': 2, 'unit_forget_bias': false"), {0}},
        {LAYER("CuDNNLSTM", "'units': 1"), {[5] = 1}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(MODEL(STEPS, cases[i].layer), &layers_only);
        const struct weight *bias = &model.graph.weights[2];
        float values[8];
        initializer_fill(&bias->initializer, &bias->shape, 1, values);
        assert_memory_equal(values, cases[i].bias, sizeof values);
        model_free(&model);
    }
}

static void refuses_with_a_reason(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {LAYER("LSTM", "'units': 4, 'stateful': true"), "stateful=False"},
        {LAYER("LSTM", "'units': 4, 'time_major': true"), "time_major"},
        {LAYER("LSTM", "'units': 4, 'activation': 'softmax'"), "act on each value alone"},
        {LAYER("GRU", "'units': 4, 'recurrent_dropout': 1"), "'recurrent_dropout' must be"},
        {LAYER("GRU", "'units': 1000000000"), "2^31"},
        {LAYER("GRU", ""), "'units'"},
        {CALL("LSTM", "'units': 4", "0, 0"), "it has 2 states, and is given 1"},
        {CALL("GRU", "'units': 4", "0, 0"), "its states are 4, and it is given one of 7x5"},
        {LAYER("LSTMCell", "'units': 4"), "within an RNN"},
        {LAYER("RNN", "'cell': " INNER("Dense", "'units': 4")), "its cell is a Dense"},
        {BOTH_WAYS(", 'merge_mode': 'max'"), "'merge_mode' must be"},
        {LAYER("Bidirectional", "'layer': " INNER("Dense", "'units': 4")), "it holds a Dense"},
        {LAYER("TimeDistributed", ""), "it holds no layer"},
        {LAYER("Embedding", "'input_dim': 20000000, 'output_dim': 1"), "at most 16777216"},
        {LAYER("MultiHeadAttention", "'num_heads': 2, 'key_dim': 3"), "it is given no value"},
        {HEADS(", 'attention_axes': [2]"), "'attention_axes' must name"},
        {CALL("MultiHeadAttention", "'num_heads': 100000, 'key_dim': 100000", "0, 0"), "2^31"},
        {CALL("Attention", "'score_mode': 'cosine'", "0, 0"), "'score_mode' must be"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(MODEL(STEPS, cases[i][0]), &layers_only, cases[i][1]);
    assert_model_refused(MODEL(INPUT("5"), CALL("Attention", "", "0, 0")), &layers_only,
                         "across the samples");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_keras_shapes_and_weights),
        cmocka_unit_test(passes_masks_to_those_that_use_them),
        cmocka_unit_test(takes_masks_off_in_the_order_of_keras),
        cmocka_unit_test(prefers_a_mask_that_the_user_passes),
        cmocka_unit_test(computes_a_mask_that_ends_in_any),
        cmocka_unit_test(drops_out_as_keras_does),
        cmocka_unit_test(opens_the_forget_gate),
        cmocka_unit_test(refuses_with_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
