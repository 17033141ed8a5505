/* Walks a model as Keras 2 or 3 saved it, and has each part rewritten into the plain form. */
#include "keras/private.h"

#include <stdlib.h>
#include <string.h>

static const char *const class_names[][2] = {
    {"Model", "Functional"},
    {"Network", "Functional"},
    {"Layer", "Identity"},
    {"BatchNormalizationV1", "BatchNormalization"},
    {"BatchNormalizationV2", "BatchNormalization"},
    {"SyncBatchNormalization", "BatchNormalization"},
    {"UnifiedLSTM", "LSTM"},
    {"UnifiedGRU", "GRU"},
    {"MaxPool1D", "MaxPooling1D"},
    {"GroupQueryAttention", "GroupedQueryAttention"},
    {"MaxPool2D", "MaxPooling2D"},
    {"MaxPool3D", "MaxPooling3D"},
    {"AvgPool1D", "AveragePooling1D"},
    {"AvgPool2D", "AveragePooling2D"},
    {"AvgPool3D", "AveragePooling3D"},
    {"Addons>GroupNormalization", "GroupNormalization"},
};

/* What Keras 2's calls of a layer say of `training`, as bits. */
enum { MODE_USUAL = 1, MODE_INFERENCE = 2, MODE_TRAINING = 4 };

/* Where a layer lies. */
struct setting {
    const char *path;
    int depth;
    int modes;
};

static bool holds(const json_t *config, const char *key)
{
    return json_object_get(config, key) != NULL;
}

/* 2 or 3, from the first trait that tells, or 0. */
// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static int generation_of(const json_t *layer, int depth)
{
    const json_t *config = json_member(layer, "config");
    const json_t *node = json_array_get(json_member(layer, "inbound_nodes"), 0);
    const char *policy = json_text(json_member(config, "dtype"), "class_name", "");
    if (json_member(node, "args") || strstr(policy, "DTypePolicy"))
        return 3;
    if (json_is_array(node) || text_starts_with(json_text(layer, "module", ""), "tf_keras"))
        return 2;
    const json_t *layers = json_member(config, "layers");
    int found = 0;
    for (size_t i = 0; !found && depth < KERAS_MAX_NESTING && i < json_array_size(layers); i++)
        found = generation_of(json_array_get(layers, i), depth + 1);
    /* These come last, since people edit them to please TensorFlow.js. */
    for (size_t i = 0; !found && depth == 0 && i < json_array_size(layers); i++) {
        const json_t *inner = json_member(json_array_get(layers, i), "config");
        found = holds(inner, "batch_shape") ? 3 : holds(inner, "batch_input_shape") ? 2 : 0;
    }
    return found;
}

void keras_find_dialect(const json_t *model, const char *version, struct keras_reader *reader)
{
    char *rest = NULL;
    long major = strtol(version, &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    int generation = generation_of(model, 0);
    if (!generation && major > 0)
        generation = major >= 3 ? 3 : 2;
    const json_t *first = json_array_get(json_member(json_member(model, "config"), "layers"), 0);
    reader->keras_2 = generation ? generation == 2 : !holds(first, "module");
    reader->standalone =
        reader->keras_2 && !strstr(version, "tf") && (major == 1 || (major == 2 && minor < 4));
}

/* The other policies of 16 bits ask for less than float32 gives. */
static void check_policy(json_t *config, struct keras_reader *reader)
{
    const json_t *dtype = json_member(config, "dtype");
    const json_t *inner = json_member(dtype, "config");
    const char *name =
        json_text(inner, "name", json_is_string(dtype) ? json_string_value(dtype) : "");
    if (strstr(name, "_from_") || json_member(inner, "mode"))
        json_object_set_new(config, "quantized", json_true());
    else if (text_equal(name, "mixed_bfloat16"))
        reader->model->graph.precision = PRECISION_BF16;
    else if (text_equal(name, "float64"))
        reader->asks_for_float64 = true;
}

static void rename_activation(json_t *config, const char *key, bool keras_2)
{
    const json_t *setting = json_member(config, key);
    const char *name =
        text_equal(keras_class_name(setting), "function") && !keras_is_custom(setting)
            ? json_text(setting, "config", NULL)
            : json_string_value(setting);
    if (keras_2 && text_equal(name, "hard_sigmoid"))
        json_object_set_new(config, key, json_string("keras2_hard_sigmoid"));
    else if (text_equal(name, "softmax_v2"))
        json_object_set_new(config, key, json_string("softmax"));
}

bool keras_is_told_to_train(const json_t *argument, bool around)
{
    if (!json_is_boolean(argument) && !json_is_number(argument))
        return around;
    return json_is_true(argument) || json_number_value(argument) != 0;
}

/* Keras 3 overrides a call's `training`. Keras 2 obeys the innermost call that has one. */
static int modes_of(const json_t *layer, int around, const struct keras_reader *reader)
{
    const json_t *nodes = json_member(layer, "inbound_nodes");
    int modes = 0;
    for (size_t i = 0; reader->keras_2 && i < json_array_size(nodes); i++) {
        const json_t *flag =
            json_member(json_member(json_array_get(nodes, i), "kwargs"), "training");
        if (json_is_boolean(flag) || json_is_number(flag))
            modes |= keras_is_told_to_train(flag, false) ? MODE_TRAINING : MODE_INFERENCE;
        else
            modes |= around;
    }
    return modes ? modes : around;
}

static bool is_random(const char *class_name)
{
    return strstr(class_name, "Dropout") || text_equal(class_name, "GaussianNoise") ||
           text_starts_with(class_name, "Random");
}

static bool depends_on_mode(const json_t *layer, const json_t *config)
{
    const char *name = keras_class_name(layer);
    return is_random(name) || (text_equal(name, "BatchNormalization") && !keras_is_frozen(layer)) ||
           json_number_value(json_member(config, "dropout")) > 0 ||
           json_number_value(json_member(config, "recurrent_dropout")) > 0;
}

static void set_for_inference(json_t *layer, json_t *config)
{
    const char *name = keras_class_name(layer);
    if (text_equal(name, "RandomCrop")) {
        json_object_set_new(layer, "class_name", json_string("Resizing"));
        json_object_set_new(config, "crop_to_aspect_ratio", json_true());
        json_object_del(config, "seed");
    } else if (is_random(name)) {
        json_object_set_new(layer, "class_name", json_string("Identity"));
        json_object_clear(config);
    } else if (text_equal(name, "BatchNormalization")) {
        json_object_set_new(config, "training", json_false());
    }
    json_object_del(config, "dropout");
    json_object_del(config, "recurrent_dropout");
}

static bool heed_modes(json_t *layer, struct setting own, struct error *err)
{
    json_t *config = json_member(layer, "config");
    if (!keras_class_find(keras_class_name(layer)) || !depends_on_mode(layer, config))
        return true;
    if (own.modes == MODE_INFERENCE)
        set_for_inference(layer, config);
    else if (own.modes & MODE_INFERENCE)
        return error_input(err,
                           "layer '%s' is called both with and without training=False, which is "
                           "not supported",
                           own.path);
    else if (own.modes & MODE_TRAINING)
        json_object_set_new(layer, "always_training", json_true());
    return true;
}

/* Keras 3 names an operation's module, except in .h5 files, and gives it no `trainable`. */
static bool is_keras_3_operation(const json_t *layer, const struct keras_reader *reader)
{
    const char *module = json_text(layer, "module", NULL);
    if (module)
        return text_starts_with(module, "keras.src.ops") || text_starts_with(module, "keras.ops");
    const json_t *config = json_member(layer, "config");
    return !reader->keras_2 && reader->omits_modules && !holds(config, "trainable") &&
           json_array_size(json_member(layer, "inbound_nodes")) > 0;
}

static void normalize_class(json_t *layer, struct keras_reader *reader)
{
    if (text_equal(keras_class_name(layer), "SyncBatchNormalization"))
        json_object_set_new(json_member(layer, "config"), "synchronized", json_true());
    for (int i = 0; i < COUNT_OF(class_names); i++)
        if (text_equal(keras_class_name(layer), class_names[i][0]) && !keras_is_custom(layer))
            json_object_set_new(layer, "class_name", json_string(class_names[i][1]));
    const char *package = strrchr(keras_class_name(layer), '>');
    json_object_set_new(layer, "saved_class",
                        json_string(package ? package + 1 : keras_class_name(layer)));
    if (!keras_is_model(layer) && is_keras_3_operation(layer, reader))
        json_object_set_new(layer, "class_name", json_sprintf("ops.%s", keras_class_name(layer)));
}

/* A setting that was a NumPy number, such as a ReLU's max_value, comes wrapped. */
static void unwrap_numbers(json_t *config)
{
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        json_t *setting = json_object_iter_value(at);
        json_t *value = json_member(setting, "value");
        if (text_has_word("__numpy__ __tensor__", keras_class_name(setting)))
            value = json_member(json_member(setting, "config"), "value");
        else if (!text_equal(json_text(setting, "type", NULL), "ndarray"))
            continue;
        if (json_is_number(value))
            json_object_iter_set(config, at, value);
    }
}

static void normalize_settings(json_t *layer, json_t *config, struct keras_reader *reader)
{
    if (text_equal(keras_class_name(layer), "InputLayer")) {
        json_rename(config, "batch_input_shape", "batch_shape");
        return;
    }
    unwrap_numbers(config);
    if (json_member(layer, "embedding_dropout"))
        json_object_set(config, "dropout", json_member(layer, "embedding_dropout"));
    if (json_member(layer, "batch_statistics"))
        json_object_set_new(config, "training", json_true());
    if (!keras_is_operation(layer))
        check_policy(config, reader);
    rename_activation(config, "activation", reader->keras_2);
    rename_activation(config, "recurrent_activation", reader->keras_2);
    if (json_number_value(json_member(config, "groups")) == 1 &&
        strstr(keras_class_name(layer), "Conv"))
        json_object_del(config, "groups");
}

static bool normalize_layer(json_t *layer, struct setting around, struct keras_reader *reader,
                            struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool normalize_model(json_t *model, struct setting own, struct keras_reader *reader,
                            struct error *err)
{
    if (!keras_normalize_wiring(model, err))
        return *own.path && error_within(err, "layer '%s'", own.path);
    const json_t *layers = json_member(json_member(model, "config"), "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (!normalize_layer(json_array_get(layers, i), own, reader, err))
            return false;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool normalize_inner_layers(const json_t *config, struct setting own,
                                   struct keras_reader *reader, struct error *err)
{
    static const char *const keys[] = {"layer", "backward_layer", "cell", "cells"};
    for (int k = 0; k < COUNT_OF(keys); k++) {
        json_t *inner = json_member(config, keys[k]);
        for (size_t i = 0; i < keras_item_count(inner); i++) {
            json_t *layer = keras_item(inner, i);
            if (*keras_class_name(layer) && !normalize_layer(layer, own, reader, err))
                return false;
        }
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static bool normalize_layer(json_t *layer, struct setting around, struct keras_reader *reader,
                            struct error *err)
{
    if (around.depth >= KERAS_MAX_NESTING)
        return error_input(err, "models and wrappers are nested deeper than the limit of %d",
                           KERAS_MAX_NESTING);
    if (++reader->layer_count > KERAS_MAX_LAYERS)
        return error_input(err, "the model has more layers than the limit of %d", KERAS_MAX_LAYERS);
    if (!json_is_object(json_member(layer, "config")))
        json_object_set_new(layer, "config", json_object());
    const char *name =
        json_text(layer, "name", json_text(json_member(layer, "config"), "name", "?"));
    char *path = text_format("%s%s%s", around.path, *around.path ? "/" : "", name);
    struct setting own = {path, around.depth + 1, modes_of(layer, around.modes, reader)};
    normalize_class(layer, reader);
    keras_replace(layer, path, reader);
    bool ok = true;
    if (keras_is_model(layer)) {
        ok = normalize_model(layer, own, reader, err);
    } else {
        keras_translate_tf_op(layer);
        json_t *config = json_member(layer, "config");
        normalize_settings(layer, config, reader);
        ok = heed_modes(layer, own, err) && normalize_inner_layers(config, own, reader, err);
    }
    json_object_set_new(layer, "path", json_string(path));
    free(path);
    return ok;
}

bool keras_normalize_layer(json_t *layer, bool inference, struct keras_reader *reader,
                           struct error *err)
{
    struct setting around = {"", .modes = inference ? MODE_INFERENCE : MODE_USUAL};
    return normalize_layer(layer, around, reader, err);
}

bool keras_normalize(json_t *model, struct keras_reader *reader, struct error *err)
{
    normalize_class(model, reader);
    keras_replace(model, "", reader);
    const json_t *config = json_member(model, "config");
    if (keras_is_model(model))
        return normalize_model(model, (struct setting){"", .modes = MODE_USUAL}, reader, err);
    if (keras_class_find(keras_class_name(model)) && !keras_is_custom(model))
        return error_input(err, "this is a single %s layer; save a whole model",
                           keras_class_name(model));
    return error_input_coded(
        err, json_member(config, "output_layers") ? "subclassed_functional" : "subclassed",
        "%s is a subclass, whose Python code is not in the file; save a plain "
        "keras.Model(inputs, outputs) or keras.Sequential instead",
        keras_class_name(model));
}
