/* How Keras writes Python values as JSON. */
#include "model/keras_reader.h"

json_t *keras_unwrap(json_t *value)
{
    if (!text_equal(json_text(value, "class_name", NULL), "__tuple__"))
        return value;
    json_t *items = json_member(value, "config");
    return json_is_object(items) ? json_member(items, "value") : items;
}

json_t *keras_sole_value(json_t *value)
{
    for (;;) {
        value = keras_unwrap(value);
        if (json_array_size(value) == 1)
            value = json_array_get(value, 0);
        else if (json_object_size(value) == 1 && !json_member(value, "class_name"))
            value = json_object_iter_value(json_object_iter(value));
        else
            return value;
    }
}

bool keras_is_custom(const json_t *object)
{
    const char *module = json_text(object, "module", "");
    bool from_keras = text_equal(module, "keras") || text_starts_with(module, "keras.");
    return json_member(object, "registered_name") && !from_keras &&
           !text_equal(json_text(object, "class_name", NULL), "function");
}
