/* Folders of IDX files, as MNIST and its relatives are published. */
#include "base/file.h"
#include "base/text.h"
#include "data/source.h"

#include <dirent.h>
#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The groups are the set ("emnist-digits-", or nothing), the split and the role. */
static const char name_pattern[] =
    "^(|[^.].*)(train|t10k|test)[-_.](images|labels)([-_.]idx[0-9]?([-_.][a-z0-9]+)?)?(\\.gz)?$";

struct idx_file {
    char *name, *set;
    enum split split;
    enum role role;
};

struct listing {
    char *folder;
    struct idx_file *files;
    int count;
};

static void consider_file(struct listing *listing, const regex_t *pattern, const char *name)
{
    regmatch_t groups[4];
    char *path = text_format("%s/%s", listing->folder, name);
    if (regexec(pattern, name, COUNT_OF(groups), groups, 0) == 0 && !file_is_folder(path))
        *APPEND(listing->files, listing->count) = (struct idx_file){
            heap_string(name), text_format("%.*s", (int)groups[1].rm_eo, name),
            strncasecmp(name + groups[2].rm_so, "train", 5) == 0 ? SPLIT_TRAIN : SPLIT_TEST,
            strncasecmp(name + groups[3].rm_so, "images", 6) == 0 ? ROLE_INPUTS : ROLE_LABELS};
    free(path);
}

/* The order of names puts an unpacked file before its gzipped original. */
static bool list_files(struct listing *listing, struct error *err)
{
    regex_t pattern;
    if (regcomp(&pattern, name_pattern, REG_EXTENDED | REG_ICASE) != 0)
        return error_failed(err, "%s: out of memory", listing->folder);
    struct dirent **entries = NULL;
    int count = scandir(listing->folder, &entries, NULL, alphasort);
    bool ok = count >= 0 || error_input(err, "%s: %s", listing->folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        consider_file(listing, &pattern, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    regfree(&pattern);
    return ok;
}

/* The file that stands for the set: the one named, or any if the folder has only one set. */
static const struct idx_file *choose_set(const struct listing *listing, const char *name,
                                         struct error *err)
{
    for (int i = 0; i < listing->count; i++) {
        const struct idx_file *file = &listing->files[i];
        if (text_equal(file->name, name))
            return file;
        if (!name && !text_equal(file->set, listing->files[0].set)) {
            error_set(err, STATUS_BAD_INPUT,
                      "%s: it holds several data sets, such as those of %s and %s; give the path "
                      "of one file of the set to train on",
                      listing->folder, listing->files[0].name, file->name);
            return NULL;
        }
    }
    if (!name && listing->count)
        return listing->files;
    error_set(err, STATUS_BAD_INPUT,
              "%s%s%s: %s; give an .npz file, or a folder with train-images-idx3-ubyte and "
              "train-labels-idx1-ubyte, gzipped or not",
              listing->folder, name ? "/" : "", name ? name : "",
              name ? "this is neither an .npz file nor named like an IDX file"
                   : "this folder has no IDX files");
    return NULL;
}

static const struct element_type *find_type(uint8_t code)
{
    static const struct {
        uint8_t code;
        char kind;
        uint8_t size;
    } types[] = {{0x08, 'u', 1}, {0x09, 'i', 1}, {0x0b, 'i', 2},
                 {0x0c, 'i', 4}, {0x0d, 'f', 4}, {0x0e, 'f', 8}};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code)
            return element_type_find(types[i].kind, types[i].size);
    return NULL;
}

/* Two zero bytes, the type, the number of dimensions, and then each dimension in 32 bits. */
static bool read_header(struct array *array, struct error *err)
{
    uint8_t word[4];
    if (!stream_read(&array->stream, word, sizeof word, err))
        return false;
    array->type = find_type(word[2]);
    array->big_endian = true;
    if (word[0] || word[1] || !array->type)
        return error_input(err,
                           "this is not an IDX file: it begins with the bytes %02x %02x %02x "
                           "%02x; copy or download it again",
                           word[0], word[1], word[2], word[3]);
    int64_t dims[UINT8_MAX];
    int count = word[3];
    for (int i = 0; i < count; i++) {
        if (!stream_read(&array->stream, word, sizeof word, err))
            return false;
        dims[i] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
    return array_set_shape(array, dims, count, err);
}

static bool open_file(const struct listing *listing, const struct idx_file *file,
                      struct source *source, struct error *err)
{
    struct array *array = &source->arrays[file->split][file->role];
    if (array->name)
        return true;
    array->name = text_format("%s/%s", listing->folder, file->name);
    return (stream_open_file(&array->stream, array->name, err) && read_header(array, err)) ||
           error_within(err, "%s", array->name);
}

static bool open_set(const struct listing *listing, const struct idx_file *chosen,
                     struct source *source, struct error *err)
{
    static const char *const usual_names[SPLIT_COUNT][ROLE_COUNT] = {
        {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"},
        {"t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"}};
    for (int i = 0; i < listing->count; i++)
        if (text_equal(listing->files[i].set, chosen->set) &&
            !open_file(listing, &listing->files[i], source, err))
            return false;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        const struct array *pair = source->arrays[split];
        for (int role = 0; role < ROLE_COUNT; role++)
            if (!pair[role].name && (split == SPLIT_TRAIN || pair[!role].name))
                return error_input(err, "%s: it has no %s%s, gzipped or not; add that file",
                                   listing->folder, chosen->set, usual_names[split][role]);
    }
    return true;
}

bool idx_open(const char *path, struct source *source, struct error *err)
{
    struct listing listing = {0};
    const char *name = NULL;
    const char *slash = strrchr(path, '/');
    if (file_is_folder(path)) {
        listing.folder = heap_string(path);
    } else {
        name = slash ? slash + 1 : path;
        listing.folder = slash ? text_format("%.*s", (int)(slash - path) + (slash == path), path)
                               : heap_string(".");
    }
    const struct idx_file *chosen =
        list_files(&listing, err) ? choose_set(&listing, name, err) : NULL;
    bool ok = chosen && open_set(&listing, chosen, source, err);
    for (int i = 0; i < listing.count; i++) {
        free(listing.files[i].name);
        free(listing.files[i].set);
    }
    free(listing.files);
    free(listing.folder);
    return ok;
}
