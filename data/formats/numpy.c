/* NumPy arrays found by key: the members of an .npz archive, or the .npy files of a folder. */
#include "data/formats/numpy_keys.h"
#include "data/formats/source.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_LISTED = 12 };

static const char *const split_keys[SPLIT_COUNT] = {"train", "test", "val"};

struct key_set {
    const char *path;
    struct data_source *source;
    struct key {
        char *name, *file; /* `file` is NULL in an archive */
        uint64_t member;
        bool parsed, used;
        struct key_parts parts;
    } * keys;
    int count;
};

/* It takes over `name` and `file`. */
static void add_key(struct key_set *set, char *name, char *file, uint64_t member)
{
    struct key *key = APPEND(set->keys, set->count);
    *key = (struct key){name, file, member};
    key->parsed = numpy_parse_key(name, &key->parts);
}

/* Keys such as x and y are the training set, unless others name their splits. A lone array of any
 * name can be predicted. */
static void place_bare_keys(struct key_set *set)
{
    if (set->count == 1 && set->source->request->use == USE_PREDICT) {
        set->keys[0].parsed = true;
        set->keys[0].parts = (struct key_parts){.split = SPLIT_TEST};
    }
    bool splits_named = false;
    for (const struct key *key = set->keys; key < set->keys + set->count; key++)
        splits_named |= key->parsed && key->parts.split != SPLIT_COUNT;
    for (struct key *key = set->keys; key < set->keys + set->count; key++) {
        if (key->parts.split == SPLIT_COUNT) {
            key->parsed &= !splits_named;
            key->parts.split = SPLIT_TRAIN;
        }
    }
}

/* The keys that were not used. The caller frees the text. */
static char *list_unused(const struct key_set *set)
{
    struct text list = {0};
    int listed = 0;
    for (int i = 0; i < set->count && listed <= MOST_LISTED; i++) {
        if (set->keys[i].used)
            continue;
        text_append(&list, "%s%.48s", listed ? ", " : "",
                    listed < MOST_LISTED ? set->keys[i].name : "...");
        listed++;
    }
    return list.chars;
}

static bool refuse_missing(struct key_set *set, enum split split, int port, struct error *err)
{
    const struct dataset_request *request = set->source->request;
    bool is_target = port >= request->input_count;
    int count = is_target ? request_output_count(request) : request->input_count;
    char number[16] = "";
    if (count > 1)
        snprintf(number, sizeof number, "_%d", is_target ? port - request->input_count : port);
    for (int i = 0; i < set->count; i++)
        set->keys[i].used = false;
    char *found = list_unused(set);
    error_set(err, STATUS_BAD_INPUT, "%s: it has no %c_%s%s (it holds %s); %s", set->path,
              is_target ? 'y' : 'x', split_keys[split], number, found ? found : "no arrays",
              !found && set->source->archive ? "if it is a zipped folder, unpack it"
              : count > 1 ? "number the model's inputs and outputs from 0, in its order"
                          : "name the arrays x_train, y_train, x_test and y_test");
    free(found);
    return false;
}

/* Finds the nearest key for each port of a split. */
static bool choose_keys(const struct key_set *set, enum split split, struct key **chosen,
                        struct error *err)
{
    const struct dataset_request *request = set->source->request;
    for (int distance = 0; distance <= 2; distance++) {
        for (struct key *key = set->keys; key < set->keys + set->count; key++) {
            const struct key_parts *parts = &key->parts;
            if (!key->parsed || parts->is_weight || parts->split != split ||
                parts->distance != distance)
                continue;
            int first = parts->is_target ? request->input_count : 0;
            int count = parts->is_target ? request_output_count(request) : request->input_count;
            key->used = first >= request_ports_read(request);
            if (key->used || (parts->index >= count && distance == 2))
                continue;
            if (parts->index >= count)
                return error_input(err, "%s: it has %s, and the model has %s; number them from 0",
                                   set->path, key->name,
                                   (parts->is_target ? text_count(count, "output", "outputs")
                                                     : text_count(count, "input", "inputs"))
                                       .text);
            struct key **slot = &chosen[first + parts->index];
            if (*slot && (*slot)->parts.distance == distance)
                return error_input(err, "%s: it has both %s and %s; keep one, or name it %c_%s",
                                   set->path, (*slot)->name, key->name,
                                   parts->is_target ? 'y' : 'x', split_keys[split]);
            if (!*slot)
                *slot = key;
        }
    }
    return true;
}

static bool open_array(const struct key_set *set, struct key *key, struct data_array *array,
                       struct error *err)
{
    key->used = true;
    array->is_generic = true;
    array->name = key->file ? heap_string(key->file) : text_format("%s: %s", set->path, key->name);
    bool ok = key->file
                  ? stream_open_file(&array->stream, key->file, err)
                  : stream_open_member(&array->stream, set->source->archive, key->member, err);
    return (ok && npy_read_header(array, err)) || error_within(err, "%s", array->name);
}

/* Weights without a number are for every output. */
static bool open_weights(const struct key_set *set, enum split split, struct key *key,
                         struct error *err)
{
    const struct dataset_request *request = set->source->request;
    int first = request->port_count - request->weight_count;
    if (key->parts.index >= request->weight_count)
        return error_input(err, "%s: it has %s, and the model has %s; number them from 0",
                           set->path, key->name,
                           text_count(request->weight_count, "output", "outputs").text);
    for (int p = first; p < request->port_count; p++) {
        struct data_array *array = &set->source->arrays[split][p];
        if (request->ports[p].unused || (key->parts.numbered && key->parts.index != p - first))
            continue;
        if (array->name)
            return error_input(err, "%s: %s and another array both weigh output %d; keep one",
                               set->path, key->name, p - first);
        if (!open_array(set, key, array, err))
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
static bool open_split(struct key_set *set, enum split split, struct error *err)
{
    const struct dataset_request *request = set->source->request;
    int ports = request_ports_read(request);
    struct key **chosen = NEW(struct key *, ports);
    bool ok = choose_keys(set, split, chosen, err);
    bool wanted = split == SPLIT_TRAIN && request->use == USE_TRAIN;
    for (int p = 0; p < ports; p++)
        wanted |= chosen[p] &&
                  (p >= request->input_count || !has_targets(request) || split != SPLIT_TEST);
    for (int p = 0; ok && wanted && p < ports; p++)
        if (!request->ports[p].unused)
            ok = chosen[p] ? open_array(set, chosen[p], &set->source->arrays[split][p], err)
                           : refuse_missing(set, split, p, err);
    bool weighs = wanted && request->weight_count && request->use != USE_PREDICT;
    for (struct key *key = set->keys; ok && weighs && key < set->keys + set->count; key++)
        if (key->parsed && key->parts.is_weight && key->parts.split == split)
            ok = open_weights(set, split, key, err);
    free(chosen);
    return ok;
}

/* It also frees the keys. */
static bool open_arrays(struct key_set *set, struct error *err)
{
    struct data_source *source = set->source;
    bool ok = set->count > 0 || refuse_missing(set, SPLIT_TRAIN, 0, err);
    bool any = false;
    if (ok)
        place_bare_keys(set);
    for (enum split split = 0; ok && split < SPLIT_COUNT; split++) {
        ok = open_split(set, split, err);
        any |= source->arrays[split][0].name != NULL;
    }
    if (ok && !any) {
        bool has_inputs = false;
        for (int i = 0; i < set->count; i++)
            has_inputs |= set->keys[i].parsed && !set->keys[i].parts.is_target;
        bool lacks_targets = has_inputs && source->request->use == USE_EVALUATE;
        ok = refuse_missing(set, SPLIT_TEST, lacks_targets ? source->request->input_count : 0, err);
    }
    char *unused = ok ? list_unused(set) : NULL;
    if (unused)
        text_append(&source->notes, "Arrays that are not used: %s\n", unused);
    free(unused);
    for (int i = 0; i < set->count; i++) {
        free(set->keys[i].name);
        free(set->keys[i].file);
    }
    free(set->keys);
    return ok;
}

bool numpy_open_archive(const char *path, struct data_source *source, struct error *err)
{
    source->archive = archive_open(path, err);
    if (!source->archive)
        return error_within(err, "%s", path);
    struct key_set set = {path, source};
    uint64_t count = archive_count(source->archive);
    for (uint64_t member = 0; member < count; member++) {
        const char *name = archive_name(source->archive, member);
        char *key = name ? numpy_key_of(name) : NULL;
        if (key)
            add_key(&set, key, NULL, member);
    }
    return open_arrays(&set, err);
}

static bool open_folder(const char *folder, const char *name, struct data_source *source,
                        struct error *err)
{
    struct entries entries;
    struct key_set set = {folder, source};
    bool ok = entries_read(&entries, folder, err);
    for (int i = 0; ok && i < entries.count; i++) {
        const struct folder_entry *entry = &entries.items[i];
        char *key = numpy_key_of_entry(entry);
        if (!key)
            continue;
        add_key(&set, key, text_format("%s/%s", folder, entry->name), 0);
        if (text_equal(entry->name, name))
            source->named = set.keys[set.count - 1].parts.split;
    }
    entries_free(&entries);
    return ok && open_arrays(&set, err);
}

bool numpy_open_files(const char *path, struct data_source *source, struct error *err)
{
    const struct dataset_request *request = source->request;
    const char *name = NULL;
    char *folder = source_folder(path, &name);
    bool ok = false;
    if (name && request->use == USE_PREDICT && request->input_count == 1) {
        struct key_set set = {path, source};
        add_key(&set, heap_string(name), heap_string(path), 0);
        ok = open_arrays(&set, err);
    } else if (!name || numpy_is_array_name(name)) {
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
