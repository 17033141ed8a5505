/* Keras's initializer classes, each reduced to a distribution and its two numbers. */
#include "keras/layers/reader.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *class_name, *distribution;
    const char *a_key, *b_key;
    double a, b;
} direct[] = {
    {"Zeros", "constant", NULL, NULL, 0, 0},
    {"Ones", "constant", NULL, NULL, 1, 0},
    {"Constant", "constant", "value", NULL, 0, 0},
    {"RandomUniform", "uniform", "minval", "maxval", -0.05, 0.05},
    {"RandomNormal", "normal", "mean", "stddev", 0, 0.05},
    {"TruncatedNormal", "truncated_normal", "mean", "stddev", 0, 0.05},
    {"Orthogonal", "orthogonal", "gain", NULL, 1, 0},
    {"Identity", "identity", "gain", NULL, 1, 0},
};

static const struct scaling {
    const char *class_name, *mode, *distribution;
    double scale;
} scalings[] = {
    {"GlorotUniform", "fan_avg", "uniform", 1},
    {"GlorotNormal", "fan_avg", "truncated_normal", 1},
    {"HeUniform", "fan_in", "uniform", 2},
    {"HeNormal", "fan_in", "truncated_normal", 2},
    {"LecunUniform", "fan_in", "uniform", 1},
    {"LecunNormal", "fan_in", "truncated_normal", 1},
    {"VarianceScaling", "fan_in", "truncated_normal", 1},
};

static double fan_of(const struct shape *shape, const char *mode)
{
    double out = shape_channels(shape);
    double in = out;
    if (shape->rank > 1) {
        in = (double)shape_pixels(shape);
        out *= in / shape->dims[shape->rank - 2];
    }
    if (text_equal(mode, "fan_in"))
        return in;
    if (text_equal(mode, "fan_out"))
        return out;
    return text_equal(mode, "fan_avg") ? (in + out) / 2 : NAN;
}

static bool read_scaling(struct scaling scaling, const json_t *config, struct weight *weight,
                         struct error *err)
{
    /* The standard deviation of a unit normal that is cut off at 2. */
    const double truncated_deviation = 0.87962566103423978;
    if (!json_read_real(config, "scale", &scaling.scale, err))
        return false;
    double fan = fan_of(&weight->shape, json_text(config, "mode", scaling.mode));
    double deviation = sqrt(scaling.scale / fan);
    if (isnan(deviation))
        return error_input(err, "its mode or scale is not valid");

    const char *name = json_text(config, "distribution", scaling.distribution);
    if (text_equal(name, "uniform"))
        weight->initializer =
            (struct initializer){"uniform", {-sqrt(3) * deviation, sqrt(3) * deviation}};
    else if (text_equal(name, "untruncated_normal"))
        weight->initializer = (struct initializer){"normal", {0, deviation}};
    else if (text_equal(name, "truncated_normal") || text_equal(name, "normal"))
        weight->initializer =
            (struct initializer){"truncated_normal", {0, deviation / truncated_deviation}};
    else
        return error_input(err, "the distribution '%s' is unknown", name);
    return true;
}

/* "glorot_uniform", "GlorotUniform" and TensorFlow's "GlorotUniformV2" are one. */
static bool is_spelling_of(const char *name, const char *class_name)
{
    for (; *class_name; name++)
        if (*name != '_' && tolower((unsigned char)*name) != tolower((unsigned char)*class_name++))
            return false;
    return !*name || text_has_word("V1 V2 _initializer Initializer", name);
}

/* False with no error for an initializer that hpf does not have. */
static bool read_class(const char *class_name, const json_t *config, struct weight *weight,
                       struct error *err)
{
    if (json_member(config, "input_axes") || json_member(config, "output_axes"))
        return false;
    for (int i = 0; i < COUNT_OF(scalings); i++)
        if (is_spelling_of(class_name, scalings[i].class_name))
            return read_scaling(scalings[i], config, weight, err);

    for (int i = 0; i < COUNT_OF(direct); i++) {
        if (!is_spelling_of(class_name, direct[i].class_name))
            continue;
        struct initializer *initializer = &weight->initializer;
        *initializer = (struct initializer){.parameters = {direct[i].a, direct[i].b}};
        TEXT_SET(initializer->distribution, direct[i].distribution);
        const json_t *value = json_member(config, "value");
        while (json_array_size(value) == 1)
            value = json_array_get(value, 0);
        if (value && text_equal(direct[i].a_key, "value")) {
            initializer->parameters[0] = json_number_value(value);
            return json_is_number(value);
        }
        return (!direct[i].a_key ||
                json_read_real(config, direct[i].a_key, &initializer->parameters[0], err)) &&
               (!direct[i].b_key ||
                json_read_real(config, direct[i].b_key, &initializer->parameters[1], err));
    }
    return false;
}

bool keras_read_initializer(const struct keras_call *call, const char *key, const char *fallback,
                            struct weight *weight, struct error *err)
{
    const json_t *setting = json_member(call->config, key);
    const char *class_name = fallback;
    if (setting)
        class_name = json_is_string(setting) ? json_string_value(setting)
                                             : json_text(setting, "class_name", "?");
    struct error found = {0};
    if (!keras_is_custom(setting) &&
        read_class(class_name, json_member(setting, "config"), weight, &found))
        return true;
    if (found.status)
        return error_input(err, "%s: %s", key, found.message);
    /* It matters only to training from scratch, so it is no reason to refuse the model. */
    if (call->context->model->has_weights)
        return read_class(fallback, NULL, weight, err);
    model_warn(call->context->model,
               "hpf cannot run the %s %.60s%s, so training must be given weights", key,
               json_text(setting, "config", class_name),
               is_spelling_of(class_name, "Constant") ? " with an array" : "");
    weight->initializer = (struct initializer){0};
    return true;
}
