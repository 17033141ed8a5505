#include "data/formats/numpy_keys.h"

#include "base/file.h"
#include "data/formats/source.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool find_role(const char *word, struct key_parts *parts)
{
    static const char *const words[][2] = {
        {"x", "y"},          {"images", "labels"}, {"image", "label"},   {"inputs", "targets"},
        {"input", "target"}, {"data", "outputs"},  {"features", "masks"}};
    if (strcasecmp(word, "w") == 0) {
        parts->is_target = parts->is_weight = true;
        return true;
    }
    for (int i = 0; i < COUNT_OF(words); i++) {
        for (int role = 0; role < 2; role++) {
            if (strcasecmp(word, words[i][role]) == 0) {
                parts->is_target = role;
                parts->distance = i ? 2 : isupper((unsigned char)*word) != 0;
                return true;
            }
        }
    }
    return false;
}

bool numpy_parse_key(const char *key, struct key_parts *parts)
{
    char words[64];
    char *rest = NULL;
    int roles = 0;
    int splits = 0;
    int numbers = 0;
    *parts = (struct key_parts){.split = SPLIT_COUNT};
    TEXT_SET(words, key);
    for (char *word = strtok_r(words, "_-", &rest); word; word = strtok_r(NULL, "_-", &rest)) {
        if (find_role(word, parts)) {
            roles++;
        } else if (split_of_word(word) != SPLIT_COUNT) {
            parts->split = split_of_word(word);
            splits++;
        } else if (text_parse_integer(word, &parts->index)) {
            parts->numbered = true;
            numbers++;
        } else {
            return false;
        }
    }
    return roles == 1 && splits <= 1 && numbers <= 1;
}

char *numpy_key_of(const char *name)
{
    size_t length = strlen(name);
    if (length <= 4 || strcasecmp(name + length - 4, ".npy") != 0)
        return NULL;
    return text_format("%.*s", (int)length - 4, name);
}

static bool parse_file_name(const char *name, struct key_parts *parts)
{
    char *key = numpy_key_of(name);
    bool known = key && numpy_parse_key(key, parts);
    free(key);
    return known;
}

/* A labels.npy or features.npy may well lie beside the real data. */
bool numpy_recognizes(const char *name)
{
    struct key_parts parts;
    return parse_file_name(name, &parts) && !parts.is_target && parts.distance < 2;
}

bool numpy_is_array_name(const char *name)
{
    struct key_parts parts;
    return parse_file_name(name, &parts);
}

static bool names_split(const char *name)
{
    struct key_parts parts;
    return parse_file_name(name, &parts) && parts.split != SPLIT_COUNT;
}

char *numpy_key_of_entry(const struct folder_entry *entry)
{
    return entry->is_folder || *entry->name == '.' ? NULL : numpy_key_of(entry->name);
}

/* It follows numpy.c's place_bare_keys, so that predictions may lie beside x_test.npy as
 * outputs.npy. */
static bool folder_has_file(const char *folder, const char *path)
{
    struct entries entries;
    struct error unused;
    const char *last = NULL;
    int arrays = 0;
    bool splits_named = false;
    entries_read(&entries, folder, &unused);
    for (int i = 0; i < entries.count; i++) {
        char *key = numpy_key_of_entry(&entries.items[i]);
        if (key) {
            last = entries.items[i].name;
            arrays++;
            splits_named |= names_split(last);
        }
        free(key);
    }
    bool found = (arrays == 1 && file_is_same(file_within(folder, last).text, path)) ||
                 entries_include(folder, splits_named ? names_split : numpy_is_array_name, path);
    entries_free(&entries);
    return found;
}

bool numpy_has_file(const char *data_path, const char *path)
{
    const char *name = NULL;
    char *folder = source_folder(data_path, &name);
    bool found = (!name || numpy_is_array_name(name)) && folder_has_file(folder, path);
    free(folder);
    return found;
}
