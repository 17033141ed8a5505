/* Writes the plain form as Keras 3 would have, so that an older model opens there from a .keras
 * file. It is the model as hpf read it, with any replaced layers and input shapes. */
#include "keras/places.h"
#include "keras/private.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct conversion {
    const struct keras_reader *reader;
    struct text obstacle; /* the first thing that Keras 3 cannot express */
};

static void obstruct(struct conversion *conversion, const char *what, const char *name)
{
    if (conversion->obstacle.chars)
        return;
    text_append(&conversion->obstacle, "the model's %s%s cannot be converted for Keras 3", what,
                name);
}

/* Keras 3 refuses slashes, and TensorFlow most other signs. */
static json_t *legal_name(const char *name)
{
    struct text legal = {0};
    text_append(&legal, "%s", isalnum((unsigned char)*name) ? "" : "x");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        text_append(&legal, isalnum(*at) || strchr("_.-", *at) ? "%c" : "_%x_", *at);
    json_t *json = json_string(legal.chars);
    free(legal.chars);
    return json;
}

static json_t *reference_to(const json_t *tensor, int first_call)
{
    const json_t *reference = keras_tensor_reference(tensor);
    return json_pack("[oIO]", legal_name(json_string_value(json_array_get(reference, 0))),
                     json_integer_value(json_array_get(reference, 1)) + first_call,
                     json_array_get(reference, 2));
}

/* Keras takes a tensor's shape and type from the layer that makes it. */
// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
static json_t *export_argument(json_t *value)
{
    if (keras_tensor_reference(value))
        return json_pack("{ss s{s[n] ss so}}", "class_name", "__keras_tensor__", "config", "shape",
                         "dtype", "float32", "keras_history", reference_to(value, 0));
    json_t *copy = json_copy(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(copy, i, export_argument(json_array_get(value, i)));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        json_object_set_new(copy, json_object_iter_key(at),
                            export_argument(json_object_iter_value(at)));
    return copy;
}

static json_t *export_layer(struct conversion *conversion, const json_t *layer, bool outermost);

// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
static json_t *export_setting(struct conversion *conversion, const char *key, json_t *value)
{
    value = keras_unwrap(value);
    if (text_equal(json_string_value(value), "keras2_hard_sigmoid"))
        obstruct(conversion, "hard_sigmoid", "");
    if (json_member(value, "path"))
        return export_layer(conversion, value, false);
    const char *class_name = json_text(value, "class_name", NULL);
    if (class_name && text_ends_with(key, "activation"))
        obstruct(conversion, "activation ", class_name);
    json_t *copy = json_copy(class_name ? json_member(value, "config") : value);
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(copy, i, export_setting(conversion, key, json_array_get(value, i)));
    if (!class_name)
        return copy;
    json_object_del(copy, "dtype");
    return json_pack("{ss so?}", "class_name", class_name, "config", copy);
}

static bool is_outdated(const char *class_name, const char *key)
{
    return text_has_word("dtype batch_input_shape batch_shape implementation input_length fused "
                         "renorm_momentum query_shape key_shape value_shape",
                         key) ||
           (text_starts_with(key, "kernel_") && !text_equal(key, "kernel_size") &&
            (strstr(class_name, "Depthwise") || strstr(class_name, "Separable"))) ||
           (text_equal(key, "trainable") && strstr(class_name, "Dropout")) ||
           (text_equal(key, "dropout") && text_equal(class_name, "Embedding")) ||
           (text_equal(key, "input_dim") && !text_equal(class_name, "Embedding"));
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static json_t *export_settings(struct conversion *conversion, const struct keras_class *class,
                               json_t *saved)
{
    json_t *config = json_object();
    for (void *at = json_object_iter(saved); at; at = json_object_iter_next(saved, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        bool idle = json_is_null(value) &&
                    (text_ends_with(key, "izer") || text_has_word("seed noise_shape", key));
        if (keras_honours(class, key) && !is_outdated(class->name, key) && !idle)
            json_object_set_new(config, key, export_setting(conversion, key, value));
    }
    if (text_has_word("BatchNormalization GroupNormalization", class->name))
        json_object_set(config, "axis", keras_sole_value(json_member(config, "axis")));
    if (text_equal(class->name, "LeakyReLU"))
        json_rename(config, "alpha", "negative_slope");
    if (text_starts_with(class->name, "GRU") && !json_member(config, "reset_after"))
        json_object_set_new(config, "reset_after", json_false());
    if (text_has_word("Attention AdditiveAttention", class->name) &&
        json_is_true(json_member(config, "causal")))
        obstruct(conversion, "causal setting of ", class->name);
    json_object_del(config, "causal");
    /* Keras 3 has no other way to keep a batch norm from measuring. */
    json_rename(config, "training", "trainable");
    json_rename(config, "theta", "threshold");
    return config;
}

/* Where --input-shape changed the model's inputs, nested models must accept the new sizes. */
static json_t *export_input(const struct conversion *conversion, const json_t *layer,
                            bool outermost)
{
    const struct graph *graph = conversion->reader->graph;
    const json_t *saved = json_member(layer, "config");
    json_t *dims = json_copy(keras_unwrap(json_member(saved, "batch_shape")));
    for (size_t i = 0; conversion->reader->reshaped && i + 1 < json_array_size(dims); i++)
        json_array_set_new(dims, i, json_null());
    for (int l = 0; outermost && conversion->reader->reshaped && l < graph->layer_count; l++) {
        if (!text_equal(graph->layers[l].name, json_text(layer, "name", NULL)))
            continue;
        json_decref(dims);
        dims = json_pack("[n]");
        for (int i = 0; i < graph->layers[l].shape.rank; i++)
            json_array_append_new(dims, json_integer(graph->layers[l].shape.dims[i]));
    }
    return json_pack("{so* ss}", "batch_shape", dims, "dtype",
                     json_text(saved, "dtype", "float32"));
}

/* In a model's outputs, a nested Functional model's calls count from 1. */
static json_t *export_ends(const json_t *ends, const struct names *functional)
{
    bool keyed = json_member(json_array_get(ends, 0), "key") != NULL;
    json_t *result = keyed ? json_object() : json_array();
    for (size_t i = 0; i < json_array_size(ends); i++) {
        const json_t *end = json_array_get(ends, i);
        const char *name = json_string_value(json_array_get(keras_tensor_reference(end), 0));
        json_t *reference = reference_to(end, names_find(functional, name) >= 0);
        if (keyed)
            json_object_set_new(result, json_text(end, "key", name), reference);
        else
            json_array_append_new(result, reference);
    }
    json_t *sole = json_array_size(result) == 1 ? json_incref(json_array_get(result, 0)) : NULL;
    if (sole)
        json_decref(result);
    return sole ? sole : result;
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static json_t *export_model(struct conversion *conversion, const json_t *model, bool outermost)
{
    const json_t *saved = json_member(model, "config");
    const json_t *layers = json_member(saved, "layers");
    bool sequential = text_equal(keras_class_name(model), "Sequential");
    struct names functional = {0};
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        if (text_equal(keras_class_name(layer), "Functional"))
            names_set(&functional, json_text(layer, "name", ""), 0);
        /* A nested Sequential model is built by its first call. */
        if ((sequential && i == 0 && !outermost) ||
            text_equal(keras_class_name(layer), "AddMetric"))
            continue;
        json_t *exported = export_layer(conversion, layer, outermost);
        json_t *nodes = export_argument(json_member(layer, "inbound_nodes"));
        json_object_set_new(exported, "inbound_nodes", nodes ? nodes : json_array());
        json_array_append_new(list, exported);
    }
    json_t *config = json_pack("{so}", "layers", list);
    if (!sequential) {
        json_object_set_new(config, "input_layers",
                            export_ends(json_member(saved, "inputs"), &functional));
        json_object_set_new(config, "output_layers",
                            export_ends(json_member(saved, "outputs"), &functional));
    }
    if (keras_is_frozen(model))
        json_object_set_new(config, "trainable", json_false());
    names_free(&functional);
    return config;
}

/* An operation's parameters are part of its call in Keras 2, and of its config in Keras 3. */
static const char *export_operation(struct conversion *conversion, const json_t *layer,
                                    json_t *config)
{
    const char *name = keras_class_name(layer) + strlen("ops.");
    if (json_text(layer, "module", NULL) && !conversion->reader->keras_2)
        return json_text(layer, "module", NULL);
    json_t *keywords =
        json_member(json_array_get(json_member(layer, "inbound_nodes"), 0), "kwargs");
    for (void *at = json_object_iter(keywords); at; at = json_object_iter_next(keywords, at)) {
        json_t *value = json_object_iter_value(at);
        if (json_is_null(json_array_get(value, 0)))
            obstruct(conversion, "use of the batch's size in ", name);
        if (text_has_word("axis axes keepdims newshape x_min x_max approximate negative_slope "
                          "repeats",
                          json_object_iter_key(at)) &&
            !json_is_null(value))
            json_object_set(config, json_object_iter_key(at), value);
    }
    json_object_clear(keywords);
    if (text_has_word("Add Subtract Multiply TrueDivide Maximum Minimum Power Negative Absolute "
                      "Square Sqrt Exp Log Log1p Tanh Matmul Concatenate Stack Sum Mean Max Min "
                      "Reshape Transpose ExpandDims Squeeze Clip Tile",
                      name))
        return "keras.src.ops.numpy";
    if (!text_has_word("Relu Relu6 Sigmoid Silu Selu Softplus Softsign Softmax Gelu LeakyRelu",
                       name))
        obstruct(conversion, "operation ", name);
    return "keras.src.ops.nn";
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static json_t *export_layer(struct conversion *conversion, const json_t *layer, bool outermost)
{
    const char *name = keras_class_name(layer);
    const char *module = "keras.layers";
    const struct keras_class *class = keras_class_find(name);
    json_t *saved = json_member(layer, "config");
    json_t *config = NULL;
    if (keras_is_model(layer)) {
        module = text_equal(name, "Sequential") ? "keras" : "keras.src.models.functional";
        config = export_model(conversion, layer, outermost && !json_member(layer, "path"));
    } else if (text_equal(name, "InputLayer")) {
        config = export_input(conversion, layer, outermost);
    } else if (keras_is_operation(layer)) {
        name += strlen("ops.");
        config = json_copy(saved);
        module = export_operation(conversion, layer, config);
    } else if (class && !text_starts_with(name, "CuDNN")) {
        config = export_settings(conversion, class, saved);
        name = text_equal(name, "ThresholdedReLU") ? "ReLU" : name;
    } else {
        obstruct(conversion, "", name);
    }
    if (json_member(layer, "always_training") || json_member(layer, "batch_statistics"))
        obstruct(conversion, "training mode at inference in ", json_text(layer, "path", name));
    json_t *own = legal_name(json_text(layer, "name", json_text(saved, "name", "model")));
    json_object_set(config, "name", own);
    return json_pack("{ss ss so? sn so}", "module", module, "class_name", name, "config", config,
                     "registered_name", "name", own);
}

/* Weights are filed under the class that the layer was saved with. */
static void check_store_keys(struct conversion *conversion)
{
    const struct graph *graph = conversion->reader->graph;
    struct keras_places places = {0};
    struct error none;
    bool known = conversion->reader->replacement_count && keras_places_read(graph, &places, &none);
    for (int w = 0; known && w < graph->weight_count; w++) {
        const struct layer *layer = &graph->layers[graph->weights[w].layer];
        char *expected = keras_snake_case(layer->class_name);
        const char *key = strrchr(places.layers[graph->weights[w].layer], '/');
        if (!key || !text_starts_with(key + 1, expected) ||
            key[1 + strlen(expected) + strspn(key + 1 + strlen(expected), "_0123456789")])
            obstruct(conversion, "replaced layer ", layer->name);
        free(expected);
    }
    keras_places_free(&places);
}

char *keras_export(const json_t *model, const struct keras_reader *reader, char **obstacle)
{
    struct conversion conversion = {reader};
    json_t *exported = export_layer(&conversion, model, true);
    check_store_keys(&conversion);
    char *text = conversion.obstacle.chars
                     ? NULL
                     : json_dumps(exported, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_SORT_KEYS);
    json_decref(exported);
    *obstacle = conversion.obstacle.chars;
    return text;
}
