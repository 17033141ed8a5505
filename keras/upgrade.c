/* Rewrites the layers of Keras 0 and 1 as Keras 2 would have saved them. Each rule goes by the keys
 * that it finds, so newer layers pass unchanged. */
#include "keras/private.h"

#include <string.h>

static const char *const class_names[][2] = {
    {"Convolution1D", "Conv1D"},
    {"Convolution2D", "Conv2D"},
    {"Convolution3D", "Conv3D"},
    {"AtrousConvolution1D", "Conv1D"},
    {"AtrousConvolution2D", "Conv2D"},
    {"SeparableConvolution2D", "SeparableConv2D"},
    {"Deconvolution2D", "Conv2DTranspose"},
    {"TimeDistributedDense", "Dense"},
};

/* The first row that fits applies. A new name of NULL drops the setting. */
static const struct renaming {
    const char *classes; /* with spaces between, or NULL for all */
    const char *old, *new;
} renamings[] = {
    {"Embedding", "init", "embeddings_initializer"},
    {"Embedding", "W_regularizer", "embeddings_regularizer"},
    {"Embedding", "W_constraint", "embeddings_constraint"},
    {"PReLU", "init", "alpha_initializer"},
    {"SeparableConv2D", "init", "pointwise_initializer"},
    {"BatchNormalization", "beta_init", "beta_initializer"},
    {"BatchNormalization", "gamma_init", "gamma_initializer"},
    {"Dense LSTM GRU SimpleRNN", "output_dim", "units"},
    {"Dense LSTM GRU SimpleRNN Conv1D", "input_dim", NULL},
    {"Dense LSTM GRU SimpleRNN Conv1D", "input_length", NULL},
    {"Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D GaussianDropout", "p", "rate"},
    {"GaussianNoise", "sigma", "stddev"},
    {"Reshape", "dims", "target_shape"},
    {"UpSampling1D", "length", "size"},
    {"MaxPooling1D AveragePooling1D", "stride", "strides"},
    {"MaxPooling2D", "stride", "strides"},
    {"MaxPooling2D", "poolsize", "pool_size"},
    {"Activation", "beta", NULL},
    {"Activation", "target", NULL},
    {NULL, "init", "kernel_initializer"},
    {NULL, "inner_init", "recurrent_initializer"},
    {NULL, "inner_activation", "recurrent_activation"},
    {NULL, "W_regularizer", "kernel_regularizer"},
    {NULL, "U_regularizer", "recurrent_regularizer"},
    {NULL, "b_regularizer", "bias_regularizer"},
    {NULL, "W_constraint", "kernel_constraint"},
    {NULL, "b_constraint", "bias_constraint"},
    {NULL, "bias", "use_bias"},
    {NULL, "nb_filter", "filters"},
    {NULL, "filter_length", "kernel_size"},
    {NULL, "pool_length", "pool_size"},
    {NULL, "border_mode", "padding"},
    {NULL, "subsample", "strides"},
    {NULL, "subsample_length", "strides"},
    {NULL, "atrous_rate", "dilation_rate"},
    {NULL, "dropout_W", "dropout"},
    {NULL, "dropout_U", "recurrent_dropout"},
    {NULL, "input_dtype", "dtype"},
    {NULL, "cache_enabled", NULL},
    {"Conv1D Conv2D Conv3D SeparableConv1D SeparableConv2D", "rank", NULL},
    /* People edit Keras 3's files so, to please TensorFlow.js. */
    {NULL, "batchInputShape", "batch_input_shape"},
};

/* Keras 0 saved a layer as its settings, with the class under "name". */
static void separate_config(json_t *layer)
{
    if (json_member(layer, "class_name") || !json_text(layer, "name", NULL) ||
        json_member(layer, "config"))
        return;
    json_t *config = json_copy(layer);
    json_object_clear(layer);
    json_object_set(layer, "class_name", json_member(config, "name"));
    json_object_set_new(layer, "config", config);
    json_object_del(config, "name");
    json_rename(config, "custom_name", "name");
    bool shaped = json_member(config, "input_shape") != NULL;
    if (!shaped && text_equal(keras_class_name(layer), "Embedding"))
        json_object_set_new(config, "input_shape",
                            json_pack("[O?]", json_member(config, "input_length")));
    else if (!shaped && text_equal(keras_class_name(layer), "Dense"))
        json_object_set_new(config, "input_shape",
                            json_pack("[O?]", json_member(config, "input_dim")));
    if (json_number_value(json_member(config, "truncate_gradient")) == -1)
        json_object_del(config, "truncate_gradient");
    if (json_is_true(json_member(config, "ignore_border")))
        json_object_del(config, "ignore_border");
    if (text_ends_with(keras_class_name(layer), "2D") && !json_member(config, "dim_ordering"))
        json_object_set_new(config, "dim_ordering", json_string("th"));
}

static void add_batch_axis(json_t *config)
{
    json_rename(config, "inputShape", "input_shape");
    json_t *shape = json_copy(keras_unwrap(json_member(config, "input_shape")));
    if (json_array_insert_new(shape, 0, json_null()) == 0 &&
        !json_member(config, "batch_input_shape"))
        json_object_set(config, "batch_input_shape", shape);
    json_decref(shape);
    json_object_del(config, "input_shape");
}

/* Gathers settings into one list, if the first is there. */
static void gather(json_t *config, const char *into, const char *const *keys, int count)
{
    if (!json_member(config, keys[0]))
        return;
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append(list, json_member(config, keys[i]));
        json_object_del(config, keys[i]);
    }
    json_object_set_new(config, into, list);
}

/* Regularizers and constraints had their class under "name", beside their settings. */
static json_t *upgraded_rule(const json_t *rule)
{
    const char *name = json_text(rule, "name", "");
    if (text_equal(name, "Regularizer") || text_equal(name, "Constraint"))
        return json_null();
    json_t *config = json_copy((json_t *)rule);
    json_object_del(config, "name");
    json_rename(config, "m", "max_value");
    bool norms = text_has_word("WeightRegularizer ActivityRegularizer L1L2Regularizer", name);
    return json_pack("{ss so}", "class_name", norms ? "L1L2" : name, "config", config);
}

static void upgrade_objects(json_t *config)
{
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        const char *text = json_string_value(value);
        if ((text_ends_with(key, "_regularizer") || text_ends_with(key, "_constraint")) &&
            json_member(value, "name") && !json_member(value, "class_name"))
            json_object_iter_set_new(config, at, upgraded_rule(value));
        else if (text_ends_with(key, "_initializer") && text && text_has_word("zero one", text))
            json_object_iter_set_new(config, at, json_sprintf("%ss", text));
        else if (text_ends_with(key, "_initializer") && text &&
                 text_has_word("uniform normal", text))
            json_object_iter_set_new(config, at, json_sprintf("random_%s", text));
    }
}

static void upgrade_merge(json_t *layer, json_t *config)
{
    static const char *const modes[][2] = {
        {"sum", "Add"}, {"mul", "Multiply"},       {"ave", "Average"}, {"max", "Maximum"},
        {"dot", "Dot"}, {"concat", "Concatenate"}, {"cos", "Dot"}};
    const char *mode = json_text(config, "mode", "");
    for (int i = 0; i < COUNT_OF(modes) && !json_member(config, "output_mask"); i++) {
        if (!text_equal(mode, modes[i][0]))
            continue;
        json_t *plain = json_pack("{sO* sO*}", "name", json_member(config, "name"), "layers",
                                  json_member(config, "layers"));
        if (text_equal(mode, "concat"))
            json_object_set(plain, "axis", json_member(config, "concat_axis"));
        if (text_equal(modes[i][1], "Dot")) {
            json_object_set(plain, "axes", json_member(config, "dot_axes"));
            json_object_set_new(plain, "normalize", json_boolean(text_equal(mode, "cos")));
        }
        json_object_set_new(layer, "class_name", json_string(modes[i][1]));
        json_object_set_new(layer, "config", plain);
        return;
    }
}

/* (top, bottom, left, right), or those by name. */
static void upgrade_padding(json_t *config)
{
    static const char *const sides[] = {"top_pad", "bottom_pad", "left_pad", "right_pad"};
    json_t *padding = json_member(config, "padding");
    if (json_array_size(padding) != 4 &&
        (!json_is_object(padding) || json_member(padding, "class_name")))
        return;
    json_t *pairs = json_pack("[[][]]");
    for (size_t i = 0; i < 4; i++) {
        json_t *side =
            json_is_array(padding) ? json_array_get(padding, i) : json_member(padding, sides[i]);
        json_array_append_new(json_array_get(pairs, i / 2),
                              side ? json_incref(side) : json_integer(0));
    }
    json_object_set_new(config, "padding", pairs);
}

/* Replaces a setting by one that follows from its text. */
static void convert(json_t *config, const char *old, const char *text, const char *new,
                    json_t *if_equal, json_t *otherwise)
{
    if (json_object_get(config, old))
        json_object_set(config, new,
                        text_equal(json_text(config, old, NULL), text) ? if_equal : otherwise);
    json_object_del(config, old);
    json_decref(if_equal);
    json_decref(otherwise);
}

static void upgrade_settings(json_t *layer, json_t *config)
{
    const char *class_name = keras_class_name(layer);
    for (const struct renaming *row = renamings; row < renamings + COUNT_OF(renamings); row++)
        if (json_object_get(config, row->old) &&
            (!row->classes || text_has_word(row->classes, class_name)))
            json_rename(config, row->old, row->new);
    gather(config, "kernel_size", (const char *const[]){"nb_row", "nb_col"}, 2);
    gather(config, "kernel_size",
           (const char *const[]){"kernel_dim1", "kernel_dim2", "kernel_dim3"}, 3);
    convert(config, "dim_ordering", "th", "data_format", json_string("channels_first"),
            json_string("channels_last"));
    convert(config, "forget_bias_init", "one", "unit_forget_bias", json_true(), json_false());
    convert(config, "consume_less", "gpu", "implementation", json_integer(2), json_integer(1));
    upgrade_objects(config);
    if (text_equal(class_name, "ZeroPadding2D"))
        upgrade_padding(config);
    if (text_equal(class_name, "SimpleRNN"))
        json_object_del(config, "implementation");

    /* Keras 2 has neither of these two settings, and passes over a layer's other keys. */
    double mode = json_number_value(json_member(config, "mode"));
    if (text_equal(class_name, "BatchNormalization") && mode != 1) {
        if (mode == 2)
            json_object_set_new(layer, "batch_statistics", json_true());
        json_object_del(config, "mode");
    }
    if (text_equal(class_name, "Embedding")) {
        if (json_number_value(json_member(config, "dropout")) > 0)
            json_object_set(layer, "embedding_dropout", json_member(config, "dropout"));
        json_object_del(config, "dropout");
    }
}

/* Until Keras 2.2 a Sequential model's config was the list of its layers, and had no name. */
static void wrap_list(json_t *model, int depth)
{
    json_t *layers = json_member(model, "config");
    const char *first = json_text(json_member(json_array_get(layers, 0), "config"), "name", "");
    json_t *name = json_text(model, "name", NULL) ? json_incref(json_member(model, "name"))
                   : depth > 0                    ? json_sprintf("sequential_%s", first)
                                                  : json_string("sequential");
    json_object_set_new(model, "config", json_pack("{so sO}", "name", name, "layers", layers));
}

static void upgrade_layer(json_t *layer, int depth);

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static void upgrade_list(const json_t *layers, int depth)
{
    for (size_t i = 0; i < json_array_size(layers); i++)
        upgrade_layer(json_array_get(layers, i), depth + 1);
}

/* Until Keras 2.1, some layers left the order of axes to a setting outside the file. */
static void inherit_channels_first(const json_t *layers)
{
    bool first = false;
    for (size_t i = 0; i < json_array_size(layers); i++)
        first |= text_equal(
            json_text(json_member(json_array_get(layers, i), "config"), "data_format", NULL),
            "channels_first");
    for (size_t i = 0; first && i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        json_t *config = json_member(layer, "config");
        bool spatial = text_ends_with(keras_class_name(layer), "2D") ||
                       text_ends_with(keras_class_name(layer), "3D");
        if (spatial && !json_member(config, "data_format"))
            json_object_set_new(config, "data_format", json_string("channels_first"));
    }
}

// NOLINTNEXTLINE(misc-no-recursion): at most KERAS_MAX_NESTING deep
static void upgrade_layer(json_t *layer, int depth)
{
    if (depth > KERAS_MAX_NESTING)
        return;
    separate_config(layer);
    if (json_is_array(json_member(layer, "config")))
        wrap_list(layer, depth);
    for (int i = 0; i < COUNT_OF(class_names); i++)
        if (text_equal(keras_class_name(layer), class_names[i][0]))
            json_object_set_new(layer, "class_name", json_string(class_names[i][1]));
    if (text_equal(keras_class_name(layer), "Merge"))
        upgrade_merge(layer, json_member(layer, "config"));

    json_t *config = json_member(layer, "config");
    add_batch_axis(config);
    upgrade_list(json_member(config, "layers"), depth);
    inherit_channels_first(json_member(config, "layers"));
    if (json_is_object(json_member(config, "layer")))
        upgrade_layer(json_member(config, "layer"), depth + 1);
    if (text_equal(keras_class_name(layer), "Sequential") && depth == 0)
        keras_unfold_branches(layer);
    else if (!keras_is_custom(layer) && (keras_class_find(keras_class_name(layer)) ||
                                         text_equal(keras_class_name(layer), "InputLayer")))
        upgrade_settings(layer, config);
}

void keras_upgrade(json_t *root)
{
    upgrade_layer(root, 0);
}
