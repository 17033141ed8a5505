#include "data/formats/image_index.h"

#include "base/numbers.h"
#include "data/common/entries.h"
#include "data/formats/source.h"
#include "data/images/image.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_IMAGES = 1 << 28 };

struct indexer {
    struct image_index *index;
    enum data_use use;
    const struct crew *crew;
    char **classes; /* of the training set, or else of the first split that has any */
    int class_count;
    int64_t others; /* files that are not images */
    char *first_other;
};

static void strings_add(struct strings *strings, const char *prefix, const char *name)
{
    text_append(&strings->text, "%s%s%c", prefix, name, '\0');
    strings->count++;
}

/* macOS leaves a ._NAME beside each file, or under __MACOSX. Keras fails on them. */
static bool is_image(const struct folder_entry *entry)
{
    return !entry->is_folder && image_has_ending(entry->name) &&
           !text_starts_with(entry->name, "._");
}

static bool is_class(const struct folder_entry *entry)
{
    return entry->is_folder && *entry->name != '.' && !text_equal(entry->name, "__MACOSX");
}

static int count_entries(const struct entries *entries, bool (*counts)(const struct folder_entry *))
{
    int count = 0;
    for (int i = 0; i < entries->count; i++)
        count += counts(&entries->items[i]);
    return count;
}

/* A prefix is a path from the index's folder: empty, or ending in a slash. */
static bool read_entries(const struct indexer *indexer, const char *prefix, struct entries *entries,
                         struct error *err)
{
    char *path = text_format("%s/%s", indexer->index->folder, prefix);
    bool ok = entries_read(entries, path, err);
    free(path);
    return ok;
}

struct visited_folder {
    char *prefix;
    struct entries entries;
};

/* By path without its last slash, as Python sorts what os.walk gives. */
static int compare_visits(const void *a, const void *b)
{
    const char *left = ((const struct visited_folder *)a)->prefix;
    const char *right = ((const struct visited_folder *)b)->prefix;
    size_t left_length = strlen(left);
    size_t right_length = strlen(right);
    size_t shorter = MIN(left_length, right_length);
    int order = memcmp(left, right, shorter - (shorter > 0));
    return order ? order : COMPARE(left_length, right_length);
}

static bool add_images(struct indexer *indexer, const struct visited_folder *visit,
                       enum split split, int32_t label, struct error *err)
{
    struct strings *paths = &indexer->index->paths[split];
    for (int i = 0; i < visit->entries.count; i++) {
        const struct folder_entry *entry = &visit->entries.items[i];
        if (paths->count == MOST_IMAGES)
            return error_input(err, "%s: it has over %d images; use fewer", indexer->index->folder,
                               MOST_IMAGES);
        if (is_image(entry)) {
            int count = paths->count;
            *APPEND(indexer->index->labels[split], count) = label;
            strings_add(paths, visit->prefix, entry->name);
        } else if ((!entry->is_folder || entry->is_link) && *entry->name != '.' &&
                   indexer->others++ == 0) {
            indexer->first_other = text_format("%s%s", visit->prefix, entry->name);
        }
    }
    return true;
}

/* Every image at any depth. Like Keras, it follows links to files, but not to deeper folders. */
static bool walk(struct indexer *indexer, const char *prefix, enum split split, int32_t label,
                 struct error *err)
{
    struct visited_folder *visits = NULL;
    int count = 0;
    bool ok = true;
    APPEND(visits, count)->prefix = heap_string(prefix);
    for (int v = 0; ok && v < count; v++) {
        crew_count(indexer->crew, "listing", indexer->index->folder,
                   indexer->index->paths[split].count);
        ok = read_entries(indexer, visits[v].prefix, &visits[v].entries, err);
        for (int i = 0; i < visits[v].entries.count; i++) {
            struct folder_entry entry = visits[v].entries.items[i];
            if (entry.is_folder && !entry.is_link) {
                char *deeper = text_format("%s%s/", visits[v].prefix, entry.name);
                APPEND(visits, count)->prefix = deeper;
            }
        }
    }
    qsort(visits, (size_t)count, sizeof *visits, compare_visits);
    for (int v = 0; v < count; v++) {
        ok = ok && add_images(indexer, &visits[v], split, label, err);
        free(visits[v].prefix);
        entries_free(&visits[v].entries);
    }
    free(visits);
    return ok;
}

static void adopt_classes(struct indexer *indexer, const struct entries *entries)
{
    for (int i = 0; i < entries->count; i++) {
        if (is_class(&entries->items[i])) {
            *APPEND(indexer->classes, indexer->class_count) = heap_string(entries->items[i].name);
            strings_add(&indexer->index->classes, "", entries->items[i].name);
        }
    }
}

/* Classes are matched by name, so that a split which lacks one does not renumber the rest. */
static int32_t find_class(const struct indexer *indexer, const char *name)
{
    char **found = indexer->classes ? bsearch(&name, indexer->classes, (size_t)indexer->class_count,
                                              sizeof(char *), text_compare)
                                    : NULL;
    return found ? (int32_t)(found - indexer->classes) : -1;
}

static bool index_classes(struct indexer *indexer, const char *prefix,
                          const struct entries *entries, enum split split, struct error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < entries->count; i++) {
        const char *name = entries->items[i].name;
        if (!is_class(&entries->items[i]))
            continue;
        char *inner = text_format("%s%s/", prefix, name);
        int32_t label = find_class(indexer, name);
        int before = indexer->index->paths[split].count;
        ok = walk(indexer, inner, split, label, err);
        bool empty = indexer->index->paths[split].count == before;
        if (ok && label < 0 && !empty && indexer->use != USE_PREDICT)
            ok = error_input(
                err, "%s/%s: the training set has no such class; rename or remove the folder",
                indexer->index->folder, inner);
        if (empty && label >= 0 && split == SPLIT_TRAIN && indexer->index->notes.length < 1000)
            text_append(&indexer->index->notes,
                        "Warning: %s has no images, and still counts as a class\n", inner);
        free(inner);
    }
    return ok;
}

static bool index_split(struct indexer *indexer, const char *prefix, enum split split,
                        struct error *err)
{
    struct entries entries;
    bool ok = read_entries(indexer, prefix, &entries, err);
    int loose = count_entries(&entries, is_image);
    if (ok && loose && indexer->use == USE_PREDICT) {
        ok = walk(indexer, prefix, split, -1, err);
        entries_free(&entries);
        return ok;
    }
    if (!indexer->class_count)
        adopt_classes(indexer, &entries);
    bool any_known = false;
    for (int i = 0; i < entries.count; i++)
        any_known |= is_class(&entries.items[i]) && find_class(indexer, entries.items[i].name) >= 0;
    /* A competition's test/ often holds one folder of images that have no labels. */
    if (ok && (any_known || indexer->use == USE_PREDICT || count_entries(&entries, is_class) > 1))
        ok = index_classes(indexer, prefix, &entries, split, err);
    else if (ok && split == SPLIT_TRAIN && loose)
        ok = error_input(err,
                         "%s/%s: its images have no labels; put them in a folder for each class",
                         indexer->index->folder, prefix);
    if (*prefix && !any_known && indexer->use != USE_PREDICT)
        text_append(&indexer->index->notes,
                    "%s is not used, since it has no folders for the classes\n", prefix);
    else if (loose)
        text_append(&indexer->index->notes, "Not used: %s outside the folders of the classes%s%s\n",
                    text_count(loose, "image", "images").text, *prefix ? " in " : "", prefix);
    entries_free(&entries);
    return ok;
}

/* What a folder called "train" holds tells whether it is a split, or a class of vehicles. */
static bool holds_classes(const struct indexer *indexer, const char *name, int least)
{
    struct entries entries = {0};
    struct error unused;
    bool holds = name && read_entries(indexer, name, &entries, &unused) &&
                 count_entries(&entries, is_class) >= least &&
                 count_entries(&entries, is_image) == 0;
    entries_free(&entries);
    return holds;
}

/* Leaves `names` empty unless the folders at the top are splits. */
static bool find_splits(struct indexer *indexer, const struct entries *top,
                        const char *names[SPLIT_COUNT], struct error *err)
{
    int found = 0;
    for (int i = 0; i < top->count; i++) {
        const char *name = top->items[i].name;
        enum split split = top->items[i].is_folder ? split_of_word(name) : SPLIT_COUNT;
        if (split != SPLIT_COUNT && names[split])
            return error_input(err, "%s: it has both %s and %s; keep one", indexer->index->folder,
                               names[split], name);
        if (split != SPLIT_COUNT) {
            names[split] = name;
            found++;
        }
    }
    int others = count_entries(top, is_class) - found;
    if (others == 0 || (found > 1 && holds_classes(indexer, names[SPLIT_TRAIN], 1)))
        return true;
    if (holds_classes(indexer, names[SPLIT_TRAIN], 2))
        text_append(&indexer->index->notes,
                    "Warning: %s/ is taken for a class; if it holds the classes, give its path\n",
                    names[SPLIT_TRAIN]);
    memset(names, 0, SPLIT_COUNT * sizeof *names);
    return true;
}

static bool index_folder(struct indexer *indexer, struct error *err)
{
    struct entries top;
    const char *names[SPLIT_COUNT] = {NULL};
    bool ok = read_entries(indexer, "", &top, err) && find_splits(indexer, &top, names, err);
    bool has_splits = false;
    for (enum split split = 0; ok && split < SPLIT_COUNT; split++) {
        if (!names[split])
            continue;
        char *prefix = text_format("%s/", names[split]);
        ok = index_split(indexer, prefix, split, err);
        has_splits = true;
        free(prefix);
    }
    entries_free(&top);
    return ok && (has_splits || index_split(indexer, "", SPLIT_TRAIN, err));
}

bool image_index_build(struct image_index *index, const char *path, enum data_use use,
                       const struct crew *crew, struct error *err)
{
    const char *name = NULL;
    *index = (struct image_index){source_folder(path, &name)};
    if (name) {
        strings_add(&index->paths[SPLIT_TEST], "", name);
        index->labels[SPLIT_TEST] = NEW(int32_t, 1);
        return use == USE_PREDICT || error_input(err,
                                                 "%s: one image can only be predicted; give the "
                                                 "folder that holds a folder for each class",
                                                 path);
    }
    struct indexer indexer = {index, use, crew};
    bool ok = index_folder(&indexer, err);
    int images = 0;
    for (int split = 0; split < SPLIT_COUNT; split++)
        images += index->paths[split].count;
    if (ok && !images)
        ok = error_input(
            err,
            "%s: this folder has no data%s%s; it should hold x_train.npy and y_train.npy, "
            "CIFAR or IDX files, or a folder of JPEG, PNG, BMP or GIF images for each class",
            path, indexer.others ? ", only files such as " : "",
            indexer.others ? indexer.first_other : "");
    if (indexer.others)
        text_append(&index->notes, "Not used: %s, such as %s\n",
                    text_count(indexer.others, "file or link that is no image",
                               "files or links that are no images")
                        .text,
                    indexer.first_other);
    for (int i = 0; i < indexer.class_count; i++)
        free(indexer.classes[i]);
    free(indexer.classes);
    free(indexer.first_other);
    return ok;
}

void image_index_free(struct image_index *index)
{
    for (int split = 0; split < SPLIT_COUNT; split++) {
        free(index->paths[split].text.chars);
        free(index->labels[split]);
    }
    free(index->folder);
    free(index->classes.text.chars);
    free(index->notes.chars);
}
