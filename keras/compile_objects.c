#include "keras/compile.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct compile_object compile_object_read(const json_t *setting)
{
    const json_t *config = json_member(setting, "config");
    const char *name = json_text(setting, "class_name", json_string_value(setting));
    if (text_equal(name, "function"))
        name = json_string_value(config);
    if (!name) /* the oldest files have the class's name among its settings */
        name = json_text(config = setting, "name", "in the file");

    /* Keras 2 registered its own newer optimizers under this prefix. */
    const char *prefix = "Custom>";
    bool prefixed = text_starts_with(name, prefix) ||
                    (text_starts_with(json_text(setting, "registered_name", ""), prefix) &&
                     json_object_get(config, "is_legacy_optimizer"));
    struct compile_object object = {.config = json_is_object(config) ? json_deep_copy(config)
                                                                     : json_object(),
                                    .custom = !prefixed && keras_is_custom(setting)};
    TEXT_SET(object.name, text_starts_with(name, prefix) ? name + strlen(prefix) : name);
    return object;
}

void compile_set(json_t *config, const char *key, const char *text)
{
    double number = 0;
    if (text_parse_real(text, &number))
        json_object_set_new_nocheck(config, key, json_real(number));
    else if (compile_name_is(text, "true") || compile_name_is(text, "false"))
        json_object_set_new_nocheck(config, key, json_boolean(compile_name_is(text, "true")));
    else
        json_object_set_new_nocheck(config, key, json_string_nocheck(text));
}

struct compile_object compile_object_parse(const char *text)
{
    struct compile_object object = {.config = json_object()};
    char *copy = heap_string(text);
    char *rest = copy;
    TEXT_SET(object.name, strsep(&rest, ":"));
    while (rest) {
        char *value = strsep(&rest, ":");
        const char *key = strsep(&value, "=");
        compile_set(object.config, key, value ? value : "true");
    }
    free(copy);
    return object;
}

bool compile_name_is(const char *name, const char *wanted)
{
    for (;; name++, wanted++) {
        name += *name == '_' || *name == '-';
        wanted += *wanted == '_';
        if (tolower((unsigned char)*name) != tolower((unsigned char)*wanted))
            return false;
        if (!*name)
            return true;
    }
}

bool compile_take_real(json_t *config, const char *key, double most, double *value,
                       struct error *err)
{
    if (!json_read_real(config, key, value, err))
        return false;
    json_object_del(config, key);
    if (*value < 0)
        return error_input(err, "'%s' is negative", key);
    return *value <= most || error_input(err, "'%s' must be from 0 to %g", key, most);
}

bool compile_take_flag(json_t *config, const char *key, bool *value, struct error *err)
{
    bool ok = json_read_flag(config, key, value, err);
    json_object_del(config, key);
    return ok;
}

bool compile_check_rest(json_t *config, const char *harmless, struct error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(config, key, value)
    {
        bool off = json_is_null(value) || json_is_false(value) ||
                   (json_is_number(value) && json_number_value(value) == 0);
        if (!off && !text_has_word(harmless, key))
            return error_input(err,
                               "the setting '%.60s' is not supported here, and ignoring it would "
                               "change the result",
                               key);
    }
    return true;
}

void compile_keep_only(json_t *config, const char *words)
{
    for (void *at = json_object_iter(config); at;) {
        const char *key = json_object_iter_key(at);
        at = json_object_iter_next(config, at);
        if (!text_has_word(words, key))
            json_object_del(config, key);
    }
}
