#include "tests/keras/model_files.h"

#include <stdlib.h>

static void derives_readers_and_names(void **state)
{
    (void)state;
    struct model model = model_read("tests/fixtures/resnet.json", &no_overrides);
    const struct graph *graph = &model.graph;
    assert_units(graph, "input conv(0) norm_coefficients(2) normalize(1,3) conv(4) conv(4) "
                        "batch_norm+add+relu(6,5) max_pool(4) concatenate(7,8) average_pool(9) "
                        "dense(10) loss(11)");
    assert_int_equal(graph->tensors[4]->reader_count, 3);
    assert_memory_equal(graph->tensors[4]->readers, ((int[]){4, 5, 7}), 3 * sizeof(int));
    assert_false(graph->units[0].needs_gradient);
    assert_true(graph->units[7].needs_gradient);
    assert_string_equal(graph_unit_name(graph, 6), "batch_normalization_1");
    assert_string_equal(graph_unit_name(graph, 11), "(loss)");
    assert_int_equal(graph_group_size(graph), 8);
    assert_int_equal(graph_unit_weight_floats(graph, 10), 32 * 4 + 16);
    graph_free(&model.graph);
}

static void units_share_a_kind_when_they_do_the_same_work(void **state)
{
    (void)state;
    const char *dense = LAYER("Dense", "'units': 4");
    const char *norm = LAYER("BatchNormalization", "");
    struct model model = model_read(MODEL(INPUT("4"), dense, norm, dense, dense, norm,
                                          LAYER("Dense", "'units': 4, 'use_bias': false")),
                                    &layers_only);
    struct graph *graph = &model.graph;
    /* The first dense layer has no input gradient to compute. */
    static const int kinds[] = {0, 1, 2, 3, 3, 2, 4};
    for (int u = 0; u < COUNT_OF(kinds); u++)
        assert_int_equal(graph->units[u].kind, kinds[u]);
    assert_int_equal(graph->kinds[3].first_unit, 3);
    assert_int_equal(graph->kinds[3].unit_count, 2);

    graph_finish(graph, 5);
    assert_int_equal(graph->kind_count, 5);
    assert_contains(graph->kinds[2].signature, "group=5");
    graph_free(graph);
}

static void a_synchronized_norm_takes_the_whole_batch(void **state)
{
    (void)state;
    static const struct {
        const char *layer;
        int group_size;
    } cases[] = {
        {LAYER("BatchNormalization", "'synchronized': true"), WHOLE_BATCH},
        {LAYER("SyncBatchNormalization", ""), WHOLE_BATCH},
        {LAYER("BatchNormalization", "'synchronized': true, 'trainable': false"), 8},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model =
            model_read(MODEL(INPUT("4"), LAYER("BatchNormalization", ""), cases[i].layer,
                             LAYER("Activation", "'activation': 'silu'")),
                       &layers_only);
        struct graph *graph = &model.graph;
        assert_int_equal(graph_unit_group(graph, &graph->units[1]), 8);
        assert_int_equal(graph_unit_group(graph, &graph->units[2]), WHOLE_BATCH);
        assert_int_equal(graph_group_size(graph), cases[i].group_size);
        graph_free(graph);
    }
}

static void settings_and_shapes_survive_as_text(void **state)
{
    (void)state;
    struct model model = model_read("tests/fixtures/cnn.json", &no_overrides);
    struct shape shape;
    for (int u = 0; u < model.graph.unit_count; u++) {
        const struct unit *unit = &model.graph.units[u];
        struct text text = {0};
        char *settings = NEW(char, unit->op->settings_bytes);
        fields_write(unit->op->fields, unit->settings, &text);
        assert_true(fields_parse(unit->op->fields, text.chars ? text.chars : "", settings));
        assert_memory_equal(settings, unit->settings, unit->op->settings_bytes);
        free(settings);
        assert_true(shape_parse(shape_text(unit_shape(unit)).text, &shape));
        assert_true(shape_equal(&shape, unit_shape(unit)));
        free(text.chars);
    }
    graph_free(&model.graph);

    assert_false(fields_parse(op_find("loss")->fields, "colour=1", &(struct loss_settings){0}));
    static const char *const bad_shapes[] = {"0",          "3,-1", "3,,3", "a", "1048576x1048577",
                                             "1,1,1,1,1,1"};
    for (int i = 0; i < COUNT_OF(bad_shapes); i++)
        assert_false(shape_parse(bad_shapes[i], &shape));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(derives_readers_and_names),
        cmocka_unit_test(units_share_a_kind_when_they_do_the_same_work),
        cmocka_unit_test(a_synchronized_norm_takes_the_whole_batch),
        cmocka_unit_test(settings_and_shapes_survive_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
