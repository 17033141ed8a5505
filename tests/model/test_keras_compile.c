#include "tests/model/model_files.h"

#define LOGITS INPUT("4"), LAYER("Dense", "'units': 3")
#define PROBABILITIES LOGITS, LAYER("Softmax", "")
#define SGD(settings) "'optimizer': {'class_name': 'SGD', 'config': {" settings "}}"
#define LOSS(settings) "'loss': {'class_name': 'CategoricalCrossentropy', 'config': {" settings "}}"

static void assert_recipe(const char *path, const struct keras_overrides *overrides, bool one_hot,
                          double learning_rate, double momentum)
{
    struct keras_model model = model_read(path, overrides);
    assert_units(&model.graph, "input dense(0) loss(1)");
    assert_int_equal(model.graph.units[2].settings.loss.takes_classes, !one_hot);
    assert_string_equal(model.loss,
                        one_hot ? "categorical_crossentropy" : "sparse_categorical_crossentropy");
    assert_string_equal(model.optimizer.name, "sgd");
    assert_near(model.optimizer.learning_rate, learning_rate, 0);
    assert_near(model.optimizer.momentum, momentum, 0);
    graph_free(&model.graph);
}

static void has_defaults_and_says_so(void **state)
{
    (void)state;
    assert_recipe(MODEL(LOGITS), &no_overrides, false, 0.01, 0.9);
    assert_recipe(MODEL(PROBABILITIES), &no_overrides, false, 0.01, 0.9);
    for (int compiled = 0; compiled < 2; compiled++) {
        const char *path = COMPILED(compiled ? SGD("") ", " LOSS("") : "", PROBABILITIES);
        struct keras_model model = model_read(path, &no_overrides);
        assert_int_equal(model.default_loss, !compiled);
        assert_int_equal(model.default_optimizer, !compiled);
        graph_free(&model.graph);
    }
}

static void reads_each_way_to_name_a_loss(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "'loss': 'categorical_crossentropy'",
        "'loss': ['CategoricalCrossentropy'], 'loss_weights': [1]",
        "'loss': {'out': 'categorical_crossentropy'}, 'loss_weights': {'out': 1.0}",
        "'loss': {'class_name': 'function', 'config': 'categorical_crossentropy'}",
        LOSS("'axis': 1, 'reduction': 'mean_with_sample_weight', 'label_smoothing': 0.0"),
        LOSS("'from_logits': true"),
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_recipe(COMPILED(forms[i], PROBABILITIES), &no_overrides, true, 0.01, 0.9);
}

static void the_command_line_wins_over_the_file(void **state)
{
    (void)state;
    const char *settings = SGD("'learning_rate': 0.5, 'momentum': 0.25") ", " LOSS("");
    struct keras_overrides overrides = no_overrides;
    assert_recipe(COMPILED("'optimizer': 'sgd'", LOGITS), &overrides, false, 0.01, 0);
    assert_recipe(COMPILED(settings, PROBABILITIES), &overrides, true, 0.5, 0.25);

    overrides.optimizer.learning_rate = 2;
    overrides.loss = "sparse_categorical_crossentropy";
    assert_recipe(COMPILED(settings, LOGITS), &overrides, false, 2, 0.25);
    assert_recipe(COMPILED(SGD("'learning_rate': {}"), LOGITS), &overrides, false, 2, 0);

    overrides.optimizer.name = "SGD";
    overrides.optimizer.momentum = 0;
    assert_recipe(COMPILED("'optimizer': 'adam', 'loss': 'mse'", LOGITS), &overrides, false, 2, 0);
    overrides.optimizer.name = "lion";
    assert_model_refused(MODEL(LOGITS), &overrides, "--optimizer lion");
}

static void refuses_what_it_cannot_honour(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'optimizer': {'class_name': 'Adam'}", "Adam is not supported; pass --optimizer sgd"},
        {"'optimizer': {'class_name': 'SGD', 'registered_name': 'SGD'}", "custom optimizer"},
        {SGD("'nesterov': true"), "nesterov"},
        {SGD("'weight_decay': 0.1"), "weight_decay"},
        {SGD("'global_clipnorm': 1"), "global_clipnorm"},
        {SGD("'use_ema': true"), "use_ema"},
        {SGD("'gradient_accumulation_steps': 2"), "gradient_accumulation_steps"},
        {SGD("'learning_rate': {'class_name': 'CosineDecay'}"), "pass --lr"},
        {SGD("'learning_rate': -1"), "negative"},
        {SGD("'momentum': 9"), "from 0 to 1"},
        {"'loss': 'mse'", "mse is not supported"},
        {"'loss': {'class_name': 'CategoricalCrossentropy', 'registered_name': 'C'}",
         "custom loss"},
        {"'loss_weights': [2]", "loss weights"},
        {LOSS("'label_smoothing': 0.1"), "label_smoothing"},
        {LOSS("'reduction': 'sum'"), "reduction"},
        {LOSS("'ignore_class': 0"), "ignore_class"},
        {LOSS("'axis': 0"), "last axis"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(COMPILED(cases[i][0], PROBABILITIES), &no_overrides, cases[i][1]);
    assert_model_refused(COMPILED(LOSS(""), LOGITS), &no_overrides, "does not end in a softmax");
    assert_model_refused(MODEL(INPUT("4"), LAYER("Dense", "'units': 1")), &no_overrides,
                         "two classes");
}

static void never_applies_a_softmax_twice_unasked(void **state)
{
    (void)state;
    const char *const flattened[] = {INPUT("1, 1, 4"),
                                     LAYER("Dense", "'units': 3, 'activation': 'softmax'"),
                                     LAYER("Flatten", ""), NULL};
    struct keras_model model = model_read(model_file(flattened, NULL), &no_overrides);
    assert_units(&model.graph, "input dense(0) reshape(1) loss(2)");
    graph_free(&model.graph);

    model = model_read(model_file(flattened, LOSS("'from_logits': true")), &no_overrides);
    assert_units(&model.graph, "input dense(0) softmax(1) reshape(2) loss(3)");
    graph_free(&model.graph);

    assert_model_refused(MODEL(PROBABILITIES, LAYER("Dropout", "'rate': 0.5")), &no_overrides,
                         "move the softmax to the end");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_defaults_and_says_so),
        cmocka_unit_test(reads_each_way_to_name_a_loss),
        cmocka_unit_test(the_command_line_wins_over_the_file),
        cmocka_unit_test(refuses_what_it_cannot_honour),
        cmocka_unit_test(never_applies_a_softmax_twice_unasked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
