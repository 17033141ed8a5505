/* Walks a model as it was saved, and has each part rewritten into the plain form. */
#include "model/keras_private.h"

static bool normalize_model(json_t *model, struct keras_reader *reader, int depth,
                            struct error *err);

static bool normalize_layer(json_t *layer, struct keras_reader *reader, int depth,
                            struct error *err)
{
    const char *class_name = json_text(layer, "class_name", NULL);
    if (depth > KERAS_MAX_NESTING)
        return error_input(err, "models and wrappers are nested more than %d deep",
                           KERAS_MAX_NESTING);
    json_object_set(layer, "saved_class", json_member(layer, "class_name"));
    if (keras_is_model(layer))
        return normalize_model(layer, reader, depth, err);
    if (text_starts_with(json_text(layer, "module", ""), "keras.src.ops"))
        json_object_set_new(layer, "class_name", json_sprintf("ops.%s", class_name));

    static const char *const inner_keys[] = {"layer", "backward_layer"};
    for (int i = 0; i < COUNT_OF(inner_keys); i++) {
        json_t *inner = json_member(json_member(layer, "config"), inner_keys[i]);
        if (json_text(inner, "class_name", NULL) && !normalize_layer(inner, reader, depth + 1, err))
            return false;
    }
    return true;
}

static bool normalize_model(json_t *model, struct keras_reader *reader, int depth,
                            struct error *err)
{
    if (!keras_normalize_wiring(model, reader, err))
        return false;
    const json_t *layers = json_member(json_member(model, "config"), "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *layer = json_array_get(layers, i);
        if (!normalize_layer(layer, reader, depth + 1, err))
            return error_within(err, "layer '%s'", json_text(layer, "name", "?"));
    }
    return true;
}

bool keras_normalize(json_t *model, struct keras_reader *reader, struct error *err)
{
    const json_t *config = json_member(model, "config");
    const char *class_name = json_text(model, "class_name", NULL);
    if (!class_name || !config)
        return error_input(err, "this is not a Keras model; write one with model.to_json()");
    if (keras_is_custom(model))
        return error_input(err,
                           "%s is a subclass, whose Python code is not in the file; save a plain "
                           "keras.Model(inputs, outputs) or keras.Sequential instead",
                           class_name);
    return normalize_model(model, reader, 0, err);
}
