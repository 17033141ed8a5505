/* NumPy arrays found by key: the members of an .npz archive, or the .npy files of a folder. */
#include "base/file.h"
#include "data/common/entries.h"
#include "data/formats/source.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_LISTED = 12 };

static const char *const split_keys[SPLIT_COUNT] = {"train", "test", "val"};

/* What a key such as "x_train_1", "X_test" or "val_labels" says. */
struct meaning {
    bool is_target, is_weight; /* a weight is a target too */
    bool numbered;
    enum split split; /* SPLIT_COUNT if it names none */
    int64_t index;
    int distance; /* from the usual spelling: the nearest key wins */
};

struct shelf {
    const char *path;
    struct data_source *source;
    struct key {
        char *name, *file; /* `file` is NULL in an archive */
        uint64_t member;
        bool understood, used;
        struct meaning meaning;
    } * keys;
    int count;
};

static bool find_role(const char *word, struct meaning *meaning)
{
    static const char *const words[][2] = {
        {"x", "y"},          {"images", "labels"}, {"image", "label"},   {"inputs", "targets"},
        {"input", "target"}, {"data", "outputs"},  {"features", "masks"}};
    if (strcasecmp(word, "w") == 0) {
        meaning->is_target = meaning->is_weight = true;
        return true;
    }
    for (int i = 0; i < COUNT_OF(words); i++) {
        for (int role = 0; role < 2; role++) {
            if (strcasecmp(word, words[i][role]) == 0) {
                meaning->is_target = role;
                meaning->distance = i ? 2 : isupper((unsigned char)*word) != 0;
                return true;
            }
        }
    }
    return false;
}

static bool understand(const char *key, struct meaning *meaning)
{
    char words[64];
    char *rest = NULL;
    int roles = 0;
    int splits = 0;
    int numbers = 0;
    *meaning = (struct meaning){.split = SPLIT_COUNT};
    TEXT_SET(words, key);
    for (char *word = strtok_r(words, "_-", &rest); word; word = strtok_r(NULL, "_-", &rest)) {
        if (find_role(word, meaning)) {
            roles++;
        } else if (split_of_word(word) != SPLIT_COUNT) {
            meaning->split = split_of_word(word);
            splits++;
        } else if (text_parse_integer(word, &meaning->index)) {
            meaning->numbered = true;
            numbers++;
        } else {
            return false;
        }
    }
    return roles == 1 && splits <= 1 && numbers <= 1;
}

/* The caller frees the result. NULL unless the name ends in .npy. */
static char *key_of(const char *name)
{
    size_t length = strlen(name);
    if (length <= 4 || strcasecmp(name + length - 4, ".npy") != 0)
        return NULL;
    return text_format("%.*s", (int)length - 4, name);
}

static bool understand_file(const char *name, struct meaning *meaning)
{
    char *key = key_of(name);
    bool known = key && understand(key, meaning);
    free(key);
    return known;
}

/* A labels.npy or features.npy may well lie beside the real data. */
bool numpy_recognizes(const char *name)
{
    struct meaning meaning;
    return understand_file(name, &meaning) && !meaning.is_target && meaning.distance < 2;
}

static bool is_understood(const char *name)
{
    struct meaning meaning;
    return understand_file(name, &meaning);
}

static bool names_split(const char *name)
{
    struct meaning meaning;
    return understand_file(name, &meaning) && meaning.split != SPLIT_COUNT;
}

/* The caller frees the result. NULL unless the entry is one of a folder's arrays. */
static char *key_of_entry(const struct folder_entry *entry)
{
    return entry->is_folder || *entry->name == '.' ? NULL : key_of(entry->name);
}

/* It follows place_bare_keys, so that predictions may lie beside x_test.npy as outputs.npy. */
static bool folder_has_file(const char *folder, const char *path)
{
    struct entries entries;
    struct error unused;
    const char *last = NULL;
    int arrays = 0;
    bool splits_named = false;
    entries_read(&entries, folder, &unused);
    for (int i = 0; i < entries.count; i++) {
        char *key = key_of_entry(&entries.items[i]);
        if (key) {
            last = entries.items[i].name;
            arrays++;
            splits_named |= names_split(last);
        }
        free(key);
    }
    bool found = (arrays == 1 && file_is_same(file_within(folder, last).text, path)) ||
                 entries_include(folder, splits_named ? names_split : is_understood, path);
    entries_free(&entries);
    return found;
}

bool numpy_has_file(const char *data_path, const char *path)
{
    const char *name = NULL;
    char *folder = source_folder(data_path, &name);
    bool found = (!name || is_understood(name)) && folder_has_file(folder, path);
    free(folder);
    return found;
}

/* It takes over `name` and `file`. */
static void add_key(struct shelf *shelf, char *name, char *file, uint64_t member)
{
    struct key *key = APPEND(shelf->keys, shelf->count);
    *key = (struct key){name, file, member};
    key->understood = understand(name, &key->meaning);
}

/* Keys such as x and y are the training set, unless others name their splits. A lone array of any
 * name can be predicted. */
static void place_bare_keys(struct shelf *shelf)
{
    if (shelf->count == 1 && shelf->source->request->use == USE_PREDICT) {
        shelf->keys[0].understood = true;
        shelf->keys[0].meaning = (struct meaning){.split = SPLIT_TEST};
    }
    bool splits_named = false;
    for (const struct key *key = shelf->keys; key < shelf->keys + shelf->count; key++)
        splits_named |= key->understood && key->meaning.split != SPLIT_COUNT;
    for (struct key *key = shelf->keys; key < shelf->keys + shelf->count; key++) {
        if (key->meaning.split == SPLIT_COUNT) {
            key->understood &= !splits_named;
            key->meaning.split = SPLIT_TRAIN;
        }
    }
}

/* The keys that were not used. The caller frees the text. */
static char *list_unused(const struct shelf *shelf)
{
    struct text list = {0};
    int listed = 0;
    for (int i = 0; i < shelf->count && listed <= MOST_LISTED; i++) {
        if (shelf->keys[i].used)
            continue;
        text_append(&list, "%s%.48s", listed ? ", " : "",
                    listed < MOST_LISTED ? shelf->keys[i].name : "...");
        listed++;
    }
    return list.chars;
}

static bool refuse_missing(struct shelf *shelf, enum split split, int port, struct error *err)
{
    const struct dataset_request *request = shelf->source->request;
    bool is_target = port >= request->input_count;
    int count = is_target ? request_output_count(request) : request->input_count;
    char number[16] = "";
    if (count > 1)
        snprintf(number, sizeof number, "_%d", is_target ? port - request->input_count : port);
    for (int i = 0; i < shelf->count; i++)
        shelf->keys[i].used = false;
    char *found = list_unused(shelf);
    error_set(err, STATUS_BAD_INPUT, "%s: it has no %c_%s%s (it holds %s); %s", shelf->path,
              is_target ? 'y' : 'x', split_keys[split], number, found ? found : "no arrays",
              !found && shelf->source->archive ? "if it is a zipped folder, unpack it"
              : count > 1 ? "number the model's inputs and outputs from 0, in its order"
                          : "name the arrays x_train, y_train, x_test and y_test");
    free(found);
    return false;
}

/* Finds the nearest key for each port of a split. */
static bool choose_keys(const struct shelf *shelf, enum split split, struct key **chosen,
                        struct error *err)
{
    const struct dataset_request *request = shelf->source->request;
    for (int distance = 0; distance <= 2; distance++) {
        for (struct key *key = shelf->keys; key < shelf->keys + shelf->count; key++) {
            const struct meaning *meaning = &key->meaning;
            if (!key->understood || meaning->is_weight || meaning->split != split ||
                meaning->distance != distance)
                continue;
            int first = meaning->is_target ? request->input_count : 0;
            int count = meaning->is_target ? request_output_count(request) : request->input_count;
            key->used = first >= request_ports_read(request);
            if (key->used || (meaning->index >= count && distance == 2))
                continue;
            if (meaning->index >= count)
                return error_input(err, "%s: it has %s, and the model has %s; number them from 0",
                                   shelf->path, key->name,
                                   (meaning->is_target ? text_count(count, "output", "outputs")
                                                       : text_count(count, "input", "inputs"))
                                       .text);
            struct key **slot = &chosen[first + meaning->index];
            if (*slot && (*slot)->meaning.distance == distance)
                return error_input(err, "%s: it has both %s and %s; keep one, or name it %c_%s",
                                   shelf->path, (*slot)->name, key->name,
                                   meaning->is_target ? 'y' : 'x', split_keys[split]);
            if (!*slot)
                *slot = key;
        }
    }
    return true;
}

static bool open_array(const struct shelf *shelf, struct key *key, struct data_array *array,
                       struct error *err)
{
    key->used = true;
    array->is_generic = true;
    array->name =
        key->file ? heap_string(key->file) : text_format("%s: %s", shelf->path, key->name);
    bool ok = key->file
                  ? stream_open_file(&array->stream, key->file, err)
                  : stream_open_member(&array->stream, shelf->source->archive, key->member, err);
    return (ok && npy_read_header(array, err)) || error_within(err, "%s", array->name);
}

/* Weights without a number are for every output. */
static bool open_weights(const struct shelf *shelf, enum split split, struct key *key,
                         struct error *err)
{
    const struct dataset_request *request = shelf->source->request;
    int first = request->port_count - request->weight_count;
    if (key->meaning.index >= request->weight_count)
        return error_input(err, "%s: it has %s, and the model has %s; number them from 0",
                           shelf->path, key->name,
                           text_count(request->weight_count, "output", "outputs").text);
    for (int p = first; p < request->port_count; p++) {
        struct data_array *array = &shelf->source->arrays[split][p];
        if (request->ports[p].unused || (key->meaning.numbered && key->meaning.index != p - first))
            continue;
        if (array->name)
            return error_input(err, "%s: %s and another array both weigh output %d; keep one",
                               shelf->path, key->name, p - first);
        if (!open_array(shelf, key, array, err))
            return false;
    }
    return true;
}

static bool has_targets(const struct dataset_request *request)
{
    for (int p = request->input_count; p < request_ports_read(request); p++)
        if (!request->ports[p].unused)
            return true;
    return false;
}

/* A test set without targets is for predictions, and is passed over otherwise. */
static bool open_split(struct shelf *shelf, enum split split, struct error *err)
{
    const struct dataset_request *request = shelf->source->request;
    int ports = request_ports_read(request);
    struct key **chosen = NEW(struct key *, ports);
    bool ok = choose_keys(shelf, split, chosen, err);
    bool wanted = split == SPLIT_TRAIN && request->use == USE_TRAIN;
    for (int p = 0; p < ports; p++)
        wanted |= chosen[p] &&
                  (p >= request->input_count || !has_targets(request) || split != SPLIT_TEST);
    for (int p = 0; ok && wanted && p < ports; p++)
        if (!request->ports[p].unused)
            ok = chosen[p] ? open_array(shelf, chosen[p], &shelf->source->arrays[split][p], err)
                           : refuse_missing(shelf, split, p, err);
    bool weighs = wanted && request->weight_count && request->use != USE_PREDICT;
    for (struct key *key = shelf->keys; ok && weighs && key < shelf->keys + shelf->count; key++)
        if (key->understood && key->meaning.is_weight && key->meaning.split == split)
            ok = open_weights(shelf, split, key, err);
    free(chosen);
    return ok;
}

/* It also frees the keys. */
static bool open_shelf(struct shelf *shelf, struct error *err)
{
    struct data_source *source = shelf->source;
    bool ok = shelf->count > 0 || refuse_missing(shelf, SPLIT_TRAIN, 0, err);
    bool any = false;
    if (ok)
        place_bare_keys(shelf);
    for (enum split split = 0; ok && split < SPLIT_COUNT; split++) {
        ok = open_split(shelf, split, err);
        any |= source->arrays[split][0].name != NULL;
    }
    if (ok && !any) {
        bool has_inputs = false;
        for (int i = 0; i < shelf->count; i++)
            has_inputs |= shelf->keys[i].understood && !shelf->keys[i].meaning.is_target;
        bool lacks_targets = has_inputs && source->request->use == USE_EVALUATE;
        ok = refuse_missing(shelf, SPLIT_TEST, lacks_targets ? source->request->input_count : 0,
                            err);
    }
    char *unused = ok ? list_unused(shelf) : NULL;
    if (unused)
        text_append(&source->notes, "Arrays that are not used: %s\n", unused);
    free(unused);
    for (int i = 0; i < shelf->count; i++) {
        free(shelf->keys[i].name);
        free(shelf->keys[i].file);
    }
    free(shelf->keys);
    return ok;
}

bool numpy_open_archive(const char *path, struct data_source *source, struct error *err)
{
    source->archive = archive_open(path, err);
    if (!source->archive)
        return error_within(err, "%s", path);
    struct shelf shelf = {path, source};
    uint64_t count = archive_count(source->archive);
    for (uint64_t member = 0; member < count; member++) {
        const char *name = archive_name(source->archive, member);
        char *key = name ? key_of(name) : NULL;
        if (key)
            add_key(&shelf, key, NULL, member);
    }
    return open_shelf(&shelf, err);
}

static bool open_folder(const char *folder, const char *name, struct data_source *source,
                        struct error *err)
{
    struct entries entries;
    struct shelf shelf = {folder, source};
    bool ok = entries_read(&entries, folder, err);
    for (int i = 0; ok && i < entries.count; i++) {
        const struct folder_entry *entry = &entries.items[i];
        char *key = key_of_entry(entry);
        if (!key)
            continue;
        add_key(&shelf, key, text_format("%s/%s", folder, entry->name), 0);
        if (text_equal(entry->name, name))
            source->named = shelf.keys[shelf.count - 1].meaning.split;
    }
    entries_free(&entries);
    return ok && open_shelf(&shelf, err);
}

bool numpy_open_files(const char *path, struct data_source *source, struct error *err)
{
    const struct dataset_request *request = source->request;
    const char *name = NULL;
    char *folder = source_folder(path, &name);
    bool ok = false;
    if (name && request->use == USE_PREDICT && request->input_count == 1) {
        struct shelf shelf = {path, source};
        add_key(&shelf, heap_string(name), heap_string(path), 0);
        ok = open_shelf(&shelf, err);
    } else if (!name || is_understood(name)) {
        ok = open_folder(folder, name, source, err);
    } else {
        error_set(err, STATUS_BAD_INPUT,
                  "%s: this is a single .npy array; name the files x_train.npy and y_train.npy and "
                  "give their folder, or write numpy.savez(path, x_train=..., y_train=...)",
                  path);
    }
    free(folder);
    return ok;
}
