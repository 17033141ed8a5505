/* How Keras writes Python values as JSON. */
#include "keras/layers/reader.h"

#include <ctype.h>
#include <string.h>

const char *keras_class_name(const json_t *object)
{
    return json_text(object, "class_name", "");
}

json_t *keras_unwrap(json_t *value)
{
    if (!text_has_word("__tuple__ TensorShape", json_text(value, "class_name", "?")))
        return value;
    json_t *items = json_member(value, json_member(value, "items") ? "items" : "config");
    return json_is_object(items) ? json_member(items, "value") : items;
}

size_t keras_item_count(const json_t *value)
{
    return json_is_array(value) ? json_array_size(value) : 1;
}

json_t *keras_item(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : (json_t *)value;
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
    module += text_starts_with(module, "tf_") ? strlen("tf_") : 0;
    bool from_keras = text_equal(module, "keras") || text_starts_with(module, "keras.") ||
                      text_starts_with(module, "tensorflow.");
    return json_member(object, "registered_name") && !from_keras &&
           !text_equal(keras_class_name(object), "function");
}

bool keras_is_model(const json_t *layer)
{
    const char *name = json_text(layer, "class_name", NULL);
    return !keras_is_custom(layer) && (text_equal(name, "Sequential") ||
                                       text_equal(name, "Functional") || text_equal(name, "Model"));
}

bool keras_is_operation(const json_t *layer)
{
    return text_starts_with(keras_class_name(layer), "ops.");
}

bool keras_is_noise(const json_t *layer)
{
    const char *name = keras_class_name(layer);
    return strstr(name, "Dropout") || text_equal(name, "GaussianNoise");
}

bool keras_returns_input(const json_t *layer)
{
    const char *name = keras_class_name(layer);
    const json_t *config = json_member(layer, "config");
    const json_t *activation = json_member(config, "activation");
    if (text_equal(name, "Activation"))
        return !activation || text_equal(json_string_value(activation), "linear");
    if (keras_is_noise(layer))
        return json_number_value(json_member(config, "rate")) == 0 &&
               json_number_value(json_member(config, "stddev")) == 0;
    return text_has_word("Identity ActivityRegularization", name);
}

const json_t *keras_tensor_reference(const json_t *value)
{
    const json_t *reference = json_member(value, "tensor");
    int number = 0;
    bool valid = json_is_string(json_array_get(reference, 0)) &&
                 json_whole(json_array_get(reference, 1), 0, &number) &&
                 json_whole(json_array_get(reference, 2), 0, &number);
    return valid ? reference : NULL;
}

bool keras_is_mask_keyword(const char *keyword)
{
    return text_equal(keyword, "mask") || text_equal(keyword, "query_mask") ||
           text_equal(keyword, "value_mask") || text_equal(keyword, "key_mask");
}

char *keras_snake_case(const char *class_name)
{
    char *snake = NEW(char, 2 * strlen(class_name) + 1);
    size_t length = 0;
    const unsigned char *name = (const unsigned char *)class_name;
    for (size_t i = 0; name[i]; i++) {
        if (i > 0 && isupper(name[i]) && (islower(name[i - 1]) || islower(name[i + 1])))
            snake[length++] = '_';
        if (isalnum(name[i]) || name[i] == '_' || name[i] > 127)
            snake[length++] = (char)tolower(name[i]);
    }
    return snake;
}
