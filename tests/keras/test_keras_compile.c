#include "graph/ops/end.h"
#include "tests/keras/model_files.h"

#include <stdlib.h>

#define LOGITS INPUT("4"), LAYER("Dense", "'units': 3")
#define PROBABILITIES LOGITS, LAYER("Softmax", "")
#define OBJECT(class, settings) "{'class_name': '" class "', 'config': {" settings "}}"
#define OPTIMIZER(class, settings) "'optimizer': " OBJECT(class, settings)
#define SGD(settings) OPTIMIZER("SGD", settings)
#define SCHEDULE(class, settings) SGD("'learning_rate': " OBJECT(class, settings))
#define LOSS(settings) "'loss': " OBJECT("CategoricalCrossentropy", settings)

static void assert_optimizer(const char *compile, struct optimizer_choices choices,
                             const char *expected)
{
    struct keras_overrides overrides = {.optimizer = choices};
    struct model model = model_read(COMPILED(compile, LOGITS), &overrides);
    struct text text = {0};
    optimizer_write(&model.optimizer, &text);
    assert_string_equal(text.chars + sizeof " name", expected);
    free(text.chars);
    model_free(&model);
}

static void reads_optimizers_as_each_keras_saves_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "sgd learning_rate=0.01 momentum=0.9"},
        {"'optimizer': 'sgd'", "sgd learning_rate=0.01"},
        {"'optimizer': 'RMSprop'", "rmsprop learning_rate=0.001 rho=0.9 epsilon=1e-07"},
        {OPTIMIZER("AdamW", "'weight_decay': 0.5, 'amsgrad': true, 'use_ema': false, "
                            "'ema_momentum': 0.99, 'clipnorm': null"),
         "adamw learning_rate=0.001 beta_1=0.9 beta_2=0.999 epsilon=1e-07 weight_decay=0.5 "
         "amsgrad=1"},
        {"'optimizer_config': " OBJECT("Custom>SGD", "'jit_compile': true, 'clipvalue': 2"),
         "sgd learning_rate=0.01 clip_value=2"},
        {"'optimizer': {'name': 'SGD', 'lr': 0.5, 'decay': 0.25, 'nesterov': true}",
         "sgd learning_rate=0.5 nesterov=1 schedule=inverse_time decay_steps=1 decay_rate=0.25"},
        {OPTIMIZER("RMSprop", "'decay': 0"),
         "rmsprop learning_rate=0.001 rho=0.9 epsilon=1e-07 epsilon_outside=1"},
        {OPTIMIZER("RMSProp", "'learningRate': 0.5, 'decay': 0.25"),
         "rmsprop learning_rate=0.5 rho=0.25 epsilon=1e-07"},
        {OPTIMIZER("Nadam", "'decay': 0.004"),
         "nadam learning_rate=0.001 beta_1=0.9 beta_2=0.999 epsilon=1e-07 schedule_decay=0.004"},
        {OPTIMIZER("LossScaleOptimizer", "'inner_optimizer': " OBJECT("SGD", "'lr': 2")),
         "sgd learning_rate=2"},
        {SCHEDULE("CosineDecay", "'initial_learning_rate': 0.25, 'decay_steps': 9, "
                                 "'warmup_target': 1, 'warmup_steps': 3"),
         "sgd learning_rate=1 schedule=cosine decay_steps=9 warmup_steps=3 warmup_from=0.25"},
        {SCHEDULE("CosineDecay", "'decay_steps': 9, 'warmup_target': null, 'warmup_steps': 3"),
         "sgd learning_rate=0.01 schedule=cosine decay_steps=9"},
        {SCHEDULE("PiecewiseConstantDecay", "'boundaries': [2, 5], 'values': [1, 0.5, 0.25]"),
         "sgd learning_rate=1 schedule=piecewise pieces=2:0.5,5:0.25"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_optimizer(cases[i][0], no_overrides.optimizer, cases[i][1]);
}

static void the_command_line_wins_over_the_file(void **state)
{
    (void)state;
    assert_optimizer(SGD("'decay': 0.5"), (struct optimizer_choices){NULL, 2, -1},
                     "sgd learning_rate=2");
    const char *file = SGD("'learning_rate': {}, 'momentum': 0.25, 'clipnorm': 1");
    assert_optimizer(file, (struct optimizer_choices){NULL, 2, -1},
                     "sgd learning_rate=2 momentum=0.25 clip_norm=1");
    assert_optimizer(file, (struct optimizer_choices){NULL, 2, 0, .global_clip_norm = "3"},
                     "sgd learning_rate=2 global_clip_norm=3");
    assert_optimizer(file, (struct optimizer_choices){"SGD", -1, -1, .nesterov = true},
                     "sgd learning_rate=0.01 nesterov=1");
    assert_optimizer(file, (struct optimizer_choices){"rmsprop:rho=0.5:centered", -1, -1},
                     "rmsprop learning_rate=0.001 rho=0.5 epsilon=1e-07 centered=1");
    assert_optimizer(
        file, (struct optimizer_choices){NULL, 1, 0, "piecewise:20=0.5:100=0", .warmup_steps = 5},
        "sgd learning_rate=1 clip_norm=1 schedule=piecewise pieces=20:0.5,100:0 warmup_steps=5");

    static const struct {
        struct optimizer_choices choices;
        const char *words;
    } refused[] = {
        {{"lion", -1, -1}, "lion is not supported"},
        {{"adam", -1, 0.9}, "'momentum' is not supported here"},
        {{"adam:beta=0.5", -1, -1}, "'beta'"},
        {{NULL, -1, -1, "cosine:decay_steps=9:warmup_steps=2"}, "--warmup"},
        {{NULL, -1, -1, "cosine"}, "cosine:decay_steps=N"},
        {{NULL, -1, -1, "piecewise:9=1:3=1"}, "rising steps"},
        {{NULL, -1, -1, .weight_decay = "much"}, "weight_decay"},
    };
    for (int i = 0; i < COUNT_OF(refused); i++)
        assert_model_refused(MODEL(LOGITS),
                             &(struct keras_overrides){.optimizer = refused[i].choices},
                             refused[i].words);
}

static void assert_loss(const char *path, const char *chosen, const char *units,
                        struct loss_settings expected, int warnings)
{
    struct keras_overrides overrides = no_overrides;
    overrides.loss = chosen;
    struct model model = model_read(path, &overrides);
    assert_units(&model.graph, units);
    struct text texts[2] = {0};
    const struct unit *loss = &model.graph.units[model.graph.unit_count - 1];
    fields_write(loss->op->fields, loss->settings, &texts[0]);
    fields_write(loss->op->fields, &expected, &texts[1]);
    assert_string_equal(texts[0].chars, texts[1].chars);
    assert_int_equal(model.warning_count, warnings);
    free(texts[0].chars);
    free(texts[1].chars);
    model_free(&model);
}

#define FUSED "input dense(0) loss(1)"
#define ENTROPY(...)                                                                               \
    ((struct loss_settings){                                                                       \
        .function = "categorical_crossentropy", __VA_ARGS__, .classifies = true})

static void picks_a_loss_that_suits_the_output(void **state)
{
    (void)state;
    struct loss_settings sparse = {
        .function = "sparse_categorical_crossentropy", "", true, true, true, .weight = 1};
    assert_loss(MODEL(LOGITS), NULL, FUSED, sparse, 0);
    TEXT_SET(sparse.activation, "softmax");
    assert_loss(MODEL(PROBABILITIES), NULL, FUSED, sparse, 0);
    struct loss_settings squares = {.function = "mean_squared_error", .weight = 1};
    assert_loss(MODEL(INPUT("4"), LAYER("Dense", "'units': 1")), NULL, FUSED, squares, 0);
    assert_loss(MODEL(LOGITS, LAYER("ReLU", "")), NULL, "input dense+relu(0) loss(1)", squares, 0);
}

static void reads_each_way_to_name_a_loss(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "'loss': 'categorical_crossentropy'",
        "'loss': ['CategoricalCrossentropy'], 'loss_weights': [1]",
        "'loss': {'out': 'categorical_crossentropy'}, 'loss_weights': {'out': 1.0}",
        "'loss': {'class_name': 'function', 'config': 'categorical_crossentropy'}",
        LOSS("'axis': 1, 'reduction': 'mean', 'label_smoothing': 0.0"),
        LOSS("'from_logits': true"),
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_loss(COMPILED(forms[i], PROBABILITIES), NULL, FUSED,
                    ENTROPY("softmax", true, .weight = 1), 0);
    assert_loss(COMPILED(LOSS("'label_smoothing': 0.5, 'reduction': null") ", 'loss_weights': [2]",
                         PROBABILITIES),
                NULL, FUSED, ENTROPY("softmax", true, .sums = true, .weight = 2, .smoothing = 0.5),
                0);
    assert_loss(COMPILED(LOSS(""), LOGITS), "Huber:delta=2:weight=3", FUSED,
                (struct loss_settings){.function = "huber", .weight = 3, .delta = 2}, 0);
}

static void takes_logits_only_where_keras_would(void **state)
{
    (void)state;
    assert_loss(COMPILED(LOSS(""), LOGITS), NULL, FUSED, ENTROPY("", .weight = 1), 1);
    assert_loss(MODEL(LOGITS), "categorical_crossentropy", FUSED, ENTROPY("", true, .weight = 1),
                0);
    const char *const flattened[] = {INPUT("1, 1, 4"),
                                     LAYER("Dense", "'units': 3, 'activation': 'softmax'"),
                                     LAYER("Flatten", ""), NULL};
    assert_loss(model_file(flattened, LOSS("")), NULL,
                "input dense(0) softmax(1) reshape(2) loss(3)", ENTROPY("", .weight = 1), 0);
    assert_loss(model_file(flattened, LOSS("")), "categorical_crossentropy",
                "input dense(0) reshape(1) loss(2)", ENTROPY("softmax", true, .weight = 1), 0);
    assert_loss(model_file(flattened, LOSS("'from_logits': true")), NULL,
                "input dense(0) softmax(1) reshape(2) loss(3)", ENTROPY("", true, .weight = 1), 0);
    assert_loss(MODEL(PROBABILITIES, LAYER("Dropout", "'rate': 0.5")), "categorical_crossentropy",
                "input dense(0) softmax(1) dropout(2) loss(3)", ENTROPY("", .weight = 1), 0);
}

static void only_float64_asks_for_more_than_there_is(void **state)
{
    (void)state;
    const char *path = MODEL(LOGITS, LAYER("Dense", "'units': 3, 'dtype': 'mixed_float16'"),
                             LAYER("Dense", "'units': 3, 'dtype': 'bfloat16'"));
    struct model model = model_read(path, &no_overrides);
    assert_int_equal(model.warning_count, 0);
    assert_int_equal(model.graph.precision, PRECISION_FLOAT32);
    model_free(&model);

    path = MODEL(LOGITS, LAYER("Dense", "'units': 3, 'dtype': 'float64'"));
    assert_model_refused(path, &no_overrides, "dtype float64");
    struct keras_overrides overrides = no_overrides;
    overrides.has_precision = true;
    model = model_read(path, &overrides);
    model_free(&model);
}

static void refuses_what_it_cannot_honour(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'optimizer': {'class_name': 'Ftrl'}", "Ftrl is not supported; hpf has sgd|"},
        {"'optimizer': {'class_name': 'SGD', 'registered_name': 'SGD'}", "custom optimizer"},
        {SGD("'use_ema': true"), "use_ema"},
        {SGD("'gradient_accumulation_steps': 2"), "gradient_accumulation_steps"},
        {SGD("'clipnorm': 1, 'clipvalue': 1"), "clips in two ways"},
        {SCHEDULE("Mine", ""), "pass --lr"},
        {SGD("'learning_rate': -1"), "negative"},
        {SGD("'momentum': 9"), "from 0 to 1"},
        {"'loss': 'ctc'", "ctc is not supported"},
        {"'loss': {'class_name': 'CategoricalCrossentropy', 'registered_name': 'C'}",
         "custom loss"},
        {"'loss': ['mse', 'mse']", "lists 2 for 1 output"},
        {LOSS("'reduction': 'most'"), "reduction"},
        {LOSS("'ignore_class': 1"), "ignore_class"},
        {LOSS("'axis': 0"), "last axis"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(COMPILED(cases[i][0], PROBABILITIES), &no_overrides, cases[i][1]);
    assert_model_refused(COMPILED(LOSS(""), INPUT("4"), LAYER("Dense", "'units': 1")),
                         &no_overrides, "two classes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_optimizers_as_each_keras_saves_them),
        cmocka_unit_test(the_command_line_wins_over_the_file),
        cmocka_unit_test(picks_a_loss_that_suits_the_output),
        cmocka_unit_test(reads_each_way_to_name_a_loss),
        cmocka_unit_test(takes_logits_only_where_keras_would),
        cmocka_unit_test(only_float64_asks_for_more_than_there_is),
        cmocka_unit_test(refuses_what_it_cannot_honour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
