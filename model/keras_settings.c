/* Settings that change the result and that hpf honours only at their usual value, and other
 * limits that several readers share. */
#include "model/keras_reader.h"

#include <stdlib.h>

static bool is_off(const json_t *value)
{
    return json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0);
}

static bool is_one(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) == 1;
}

static bool is_channels_last(const json_t *value)
{
    return text_equal(json_string_value(value), "channels_last");
}

static bool is_batch_mean(const json_t *value)
{
    const char *name = json_string_value(value);
    return text_equal(name, "sum_over_batch_size") || text_equal(name, "mean") ||
           text_equal(name, "mean_with_sample_weight") || text_equal(name, "auto");
}

static bool is_float32(const json_t *value)
{
    const char *name = json_text(json_member(value, "config"), "name", json_string_value(value));
    return text_equal(name, "float32");
}

static const struct {
    const char *key;
    bool (*is_usual)(const json_t *value); /* NULL: only when absent or null */
} limits[] = {
    {"dtype", is_float32},
    {"data_format", is_channels_last},
    {"groups", is_one},
    {"kernel_regularizer", NULL},
    {"bias_regularizer", NULL},
    {"beta_regularizer", NULL},
    {"gamma_regularizer", NULL},
    {"activity_regularizer", NULL},
    {"kernel_constraint", NULL},
    {"bias_constraint", NULL},
    {"beta_constraint", NULL},
    {"gamma_constraint", NULL},
    {"quantization_config", NULL},
    {"lora_rank", is_off},
    {"renorm", is_off},
    {"noise_shape", NULL},
    /* initializers */
    {"input_axes", NULL},
    {"output_axes", NULL},
    /* optimizers */
    {"nesterov", is_off},
    {"weight_decay", is_off},
    {"clipnorm", is_off},
    {"global_clipnorm", is_off},
    {"clipvalue", is_off},
    {"use_ema", is_off},
    {"gradient_accumulation_steps", NULL},
    /* losses */
    {"reduction", is_batch_mean},
    {"label_smoothing", is_off},
    {"ignore_class", NULL},
};

bool keras_check_settings(const json_t *config, struct error *err)
{
    for (int i = 0; i < COUNT_OF(limits); i++) {
        const json_t *value = json_member(config, limits[i].key);
        if (!value || (limits[i].is_usual && limits[i].is_usual(value)))
            continue;
        const json_t *inner_name = json_member(json_member(value, "config"), "name");
        const json_t *name = inner_name ? inner_name : json_member(value, "class_name");
        char *text = json_dumps(name ? name : value, JSON_ENCODE_ANY | JSON_COMPACT);
        error_set(err, STATUS_BAD_INPUT,
                  "the setting %s=%.60s is not supported, and ignoring it would change the result",
                  limits[i].key, text ? text : "?");
        free(text);
        return false;
    }
    return true;
}

bool keras_check_shape(const char *what, const struct shape *shape, struct error *err)
{
    return shape_is_valid(shape) ||
           error_input(err, "its %s would be %s, which is empty or has 2^31 elements or more", what,
                       shape_text(shape).text);
}
