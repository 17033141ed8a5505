/* Layers that augment images while training. */
#include "base/numbers.h"
#include "graph/ops/image.h"
#include "keras/layers/spatial.h"

#include <math.h>
#include <stdlib.h>

/* Two numbers as they are given. One number x stands for (x * sign, x). */
static bool read_pair(const struct keras_call *call, const char *key, int sign,
                      struct interval *pair, struct error *err)
{
    /* Far beyond what makes sense, and small enough for sums of pixel positions. */
    const double limit = 1e9;
    json_t *value = keras_unwrap(json_member(call->config, key));
    bool listed = json_array_size(value) == 2;
    const json_t *low = listed ? json_array_get(value, 0) : value;
    const json_t *high = listed ? json_array_get(value, 1) : value;
    *pair =
        (struct interval){json_number_value(low) * (listed ? 1 : sign), json_number_value(high)};
    if (json_is_number(low) && json_is_number(high) && fabs(pair->low) + fabs(pair->high) < limit)
        return true;
    return error_input(err, "'%s' must be one number or two, of a size below %g", key, limit);
}

static bool read_factor(const struct keras_call *call, const char *key, struct interval *factor,
                        struct error *err)
{
    struct interval given;
    if (!read_pair(call, key, -1, &given, err))
        return false;
    *factor = (struct interval){MIN(given.low, given.high), MAX(given.low, given.high)};
    return true;
}

void spatial_find_twin(const struct keras_call *call)
{
    const struct graph *graph = call->graph;
    const struct unit *unit = &graph->units[graph->unit_count - 1];
    const json_t *seed = json_member(call->config, "seed");
    if (!json_is_number(seed) || !unit_twins(unit))
        return;
    /* It has a count of calls for each layer, and the first unit for each op, seed and count. */
    json_t *draws = call->context->draws;
    char *layer = text_format("layer %s", graph->layers[unit->layer].name);
    int calls = (int)json_integer_value(json_object_get(draws, layer));
    json_object_set_new_nocheck(draws, layer, json_integer(calls + 1));
    char *key = text_format("%s %.17g %d", unit->op->name, json_number_value(seed), calls);
    int first = (int)json_integer_value(json_object_get(draws, key));
    if (first)
        *unit_twins(unit) = *unit_twins(&graph->units[first]) = first;
    else
        json_object_set_new(draws, key, json_integer(graph->unit_count - 1));
    free(key);
    free(layer);
}

static bool add(const struct keras_call *call, const struct augment_settings *settings)
{
    graph_augment(call->graph, call->op, call->inputs[0], settings);
    spatial_find_twin(call);
    return true;
}

static bool read_flip(const struct keras_call *call, struct error *err)
{
    static const char *const modes[] = {"horizontal_and_vertical", "horizontal", "vertical", NULL};
    const char *mode = NULL;
    if (!setting_read_choice(call->config, "mode", modes, &mode, err))
        return false;
    /* Keras 3 flips both ways or neither. */
    struct augment_settings settings = {.keeps_aspect = !call->legacy && mode == modes[0]};
    for (int i = 0; i < 2; i++)
        if (!text_equal(mode, i ? "vertical" : "horizontal"))
            settings.draws[i] = (struct interval){-1, 1};
    return add(call, &settings);
}

/* Translation, rotation and zoom. */
static bool read_warp(const struct keras_call *call, struct error *err)
{
    static const char *const modes[] = {"reflect", "wrap", "constant", "nearest", NULL};
    static const char *const methods[] = {"bilinear", "nearest", NULL};
    bool rotates = text_equal(call->op, "random_rotation");
    struct augment_settings settings = {.keeps_aspect = text_equal(call->op, "random_zoom") &&
                                                        !json_member(call->config, "width_factor")};
    const char *mode = NULL;
    const char *method = NULL;
    if (!setting_read_choice(call->config, "fill_mode", modes, &mode, err) ||
        !setting_read_choice(call->config, "interpolation", methods, &method, err) ||
        !json_read_real(call->config, "fill_value", &settings.fill_value, err) ||
        !read_factor(call, rotates ? "factor" : "height_factor", &settings.draws[0], err) ||
        !(rotates || settings.keeps_aspect ||
          read_factor(call, "width_factor", &settings.draws[1], err)))
        return false;
    TEXT_SET(settings.fill_mode, mode);
    if (!text_equal(method, "nearest"))
        TEXT_SET(settings.interpolation, method);
    return add(call, &settings);
}

/* Contrast and brightness. */
static bool read_tone(const struct keras_call *call, struct error *err)
{
    struct augment_settings settings = {.clip = {0, UINT8_MAX}};
    struct interval *factor = &settings.draws[0];
    bool contrast = text_equal(call->op, "random_contrast");
    if (!(contrast ? read_pair(call, "factor", 1, factor, err)
                   : read_factor(call, "factor", factor, err)) ||
        (json_member(call->config, "value_range") &&
         !read_factor(call, "value_range", &settings.clip, err)))
        return false;
    if (contrast)
        *factor = (struct interval){1 - factor->low, 1 + factor->high};
    return add(call, &settings);
}

#define WARP "fill_mode fill_value interpolation"

const struct keras_class spatial_random_classes[] = {
    CLASS("RandomFlip", flip, "random_flip", 2, "mode"),
    CLASS("RandomTranslation", warp, "random_translation", 2, "height_factor width_factor " WARP),
    CLASS("RandomRotation", warp, "random_rotation", 2, "factor value_range " WARP),
    CLASS("RandomZoom", warp, "random_zoom", 2, "height_factor width_factor " WARP),
    CLASS("RandomContrast", tone, "random_contrast", 2, "factor value_range"),
    CLASS("RandomBrightness", tone, "random_brightness", 2, "factor value_range"),
    {0},
};
