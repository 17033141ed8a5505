/* Finds everything in a model that hpf cannot run, so that one message lists it all. */
#include "model/keras_private.h"

#include <stdlib.h>
#include <string.h>

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; length && at && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static bool is_unset(json_t *value)
{
    value = keras_unwrap(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_null(json_array_get(value, i)))
            return false;
    return json_is_string(value) ? json_string_length(value) == 0
                                 : !json_is_true(value) && json_number_value(value) == 0 &&
                                       json_object_size(value) == 0;
}

static bool goes_without_saying(const char *key, const json_t *value)
{
    if (text_equal(key, "data_format"))
        return text_starts_with(json_is_string(value) ? json_string_value(value) : "", "channels_");
    return has_word("name trainable dtype batch_input_shape batch_shape seed autocast", key) ||
           text_ends_with(key, "_initializer") || text_ends_with(key, "_regularizer") ||
           text_ends_with(key, "_constraint");
}

static void list_unhonoured(const struct keras_class *class, const json_t *settings,
                            struct text *list)
{
    const char **keys = json_sorted_keys(settings);
    for (size_t i = 0; i < json_object_size(settings); i++) {
        json_t *value = json_object_get(settings, keys[i]);
        if (is_unset(value) || goes_without_saying(keys[i], value) ||
            has_word(class->settings, keys[i]))
            continue;
        const json_t *name = json_member(value, "class_name");
        char *text = json_dumps(name ? name : value, JSON_ENCODE_ANY | JSON_COMPACT);
        text_join(list, ", ", keys[i]);
        text_append(list, "=%.60s", text ? text : "?");
        free(text);
    }
    free(keys);
}

bool keras_check_layer(const struct keras_class *class, const json_t *config,
                       const json_t *arguments, struct error *err)
{
    struct text list = {0};
    if (class->settings)
        list_unhonoured(class, config, &list);
    list_unhonoured(class, arguments, &list);
    bool ok = !list.chars ||
              error_input(err, "%s is not supported, and ignoring it would change the result",
                          list.chars);
    free(list.chars);
    return ok;
}

static void survey(const json_t *layer, struct names *seen, struct text *list)
{
    const char *name = json_text(layer, "class_name", NULL);
    const json_t *config = json_member(layer, "config");
    if (keras_is_model(layer)) {
        const json_t *layers = json_member(config, "layers");
        for (size_t i = 0; i < json_array_size(layers); i++)
            survey(json_array_get(layers, i), seen, list);
        return;
    }
    if (!name || text_equal(name, "InputLayer") || keras_is_operation(layer) ||
        (!keras_is_custom(layer) && keras_class_find(name)) || names_find(seen, name) >= 0)
        return;
    names_set(seen, name, 0);
    text_join(list, ", ", name);
    text_append(list, " (%slayer '%s')", keras_is_custom(layer) ? "custom " : "",
                json_text(layer, "name", "?"));
}

bool keras_check_support(json_t *model, struct keras_reader *reader, struct error *err)
{
    (void)reader;
    struct names seen = {0};
    struct text list = {0};
    survey(model, &seen, &list);
    bool ok = !list.chars ||
              error_input(err, "unsupported layers: %s; docs/layers.md lists the supported ones",
                          list.chars);
    names_free(&seen);
    free(list.chars);
    return ok;
}
