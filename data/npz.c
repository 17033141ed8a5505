/* NumPy's .npz files: zip archives with one .npy member for each key. */
#include "base/text.h"
#include "data/source.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

static const char *const keys[SPLIT_COUNT][ROLE_COUNT] = {{"x_train", "y_train"},
                                                          {"x_test", "y_test"}};

/* The member's index, or -1. X_train is as common as x_train. */
static int64_t find_member(zip_t *archive, const char *key, const char *suffix)
{
    char *name = text_format("%s%s.npy", key, suffix);
    int64_t index = zip_name_locate(archive, name, 0);
    if (index < 0)
        index = zip_name_locate(archive, name, ZIP_FL_NOCASE);
    free(name);
    return index;
}

static int64_t find_array(zip_t *archive, const char *key)
{
    int64_t index = find_member(archive, key, "");
    return index >= 0 ? index : find_member(archive, key, "_0");
}

/* The caller frees the result. */
static char *key_of(zip_t *archive, int64_t index)
{
    const char *name = zip_get_name(archive, (uint64_t)index, 0);
    if (!name)
        return heap_string("?");
    return text_format("%.*s", (int)strlen(name) - (text_ends_with(name, ".npy") ? 4 : 0), name);
}

static bool refuse_missing(const char *path, zip_t *archive, const char *key, struct error *err)
{
    enum { MOST_LISTED = 12 };
    struct text found = {0};
    int64_t count = zip_get_num_entries(archive, 0);
    for (int64_t i = 0; i < count && i < MOST_LISTED; i++) {
        char *name = key_of(archive, i);
        text_join(&found, ", ", name);
        free(name);
    }
    error_set(err, STATUS_BAD_INPUT,
              "%s: it has no %s (it holds %.600s%s); write it with numpy.savez(path, x_train=..., "
              "y_train=...), with both x_test and y_test or neither",
              path, key, found.chars ? found.chars : "nothing", count > MOST_LISTED ? ", ..." : "");
    free(found.chars);
    return false;
}

static bool open_array(const char *path, zip_t *archive, const char *key, struct array *array,
                       struct error *err)
{
    int64_t index = find_array(archive, key);
    if (index < 0)
        return refuse_missing(path, archive, key, err);
    if (find_member(archive, key, "_1") >= 0)
        return error_input(err,
                           "%s: it has %s_1, and the model has one input and one output; save "
                           "only %s",
                           path, key, key);
    char *found = key_of(archive, index);
    array->name = text_format("%s: %s", path, found);
    free(found);
    return (stream_open_member(&array->stream, archive, (uint64_t)index, err) &&
            npy_read_header(array, err)) ||
           error_within(err, "%s", array->name);
}

bool npz_open(const char *path, struct source *source, struct error *err)
{
    zip_t *archive = source->archive = zip_open(path, ZIP_RDONLY, NULL);
    if (!archive)
        return error_input(err, "%s: the archive is cut off or damaged; copy or download it again",
                           path);
    bool has_test = find_array(archive, keys[SPLIT_TEST][ROLE_INPUTS]) >= 0 ||
                    find_array(archive, keys[SPLIT_TEST][ROLE_LABELS]) >= 0;
    for (int split = 0; split <= (has_test ? SPLIT_TEST : SPLIT_TRAIN); split++)
        for (int role = 0; role < ROLE_COUNT; role++)
            if (!open_array(path, archive, keys[split][role], &source->arrays[split][role], err))
                return false;
    return true;
}
