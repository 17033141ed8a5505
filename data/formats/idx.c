/* Folders of IDX files, as MNIST and its relatives are published. */
#include "data/common/entries.h"
#include "data/formats/source.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The groups are the set ("emnist-digits-", or nothing), the split and the role. */
static const char name_pattern[] =
    "^(|[^.].*)(train|t10k|test)[-_.](images|labels)([-_.]idx[0-9]?([-_.][a-z0-9]+)?)?(\\.gz)?$";

struct idx_file {
    const char *name;
    int set_length; /* the set is the start of the name */
    enum split split;
    bool has_labels;
};

struct idx_listing {
    char *folder;
    struct idx_file *files;
    int count;
};

static bool parse_name(const char *name, struct idx_file *file)
{
    regex_t pattern;
    regmatch_t groups[4];
    /* Most names end here, which matters in a folder of a million images. */
    if ((!strcasestr(name, "images") && !strcasestr(name, "labels")) ||
        regcomp(&pattern, name_pattern, REG_EXTENDED | REG_ICASE) != 0)
        return false;
    bool matches = regexec(&pattern, name, COUNT_OF(groups), groups, 0) == 0;
    regfree(&pattern);
    if (matches)
        *file = (struct idx_file){
            .name = name,
            .set_length = (int)groups[1].rm_eo,
            .split =
                strncasecmp(name + groups[2].rm_so, "train", 5) == 0 ? SPLIT_TRAIN : SPLIT_TEST,
            .has_labels = strncasecmp(name + groups[3].rm_so, "labels", 6) == 0};
    return matches;
}

bool idx_recognizes(const char *name)
{
    struct idx_file file;
    return parse_name(name, &file);
}

bool idx_has_file(const char *data_path, const char *path)
{
    const char *name = NULL;
    char *folder = source_folder(data_path, &name);
    bool found = entries_include(folder, idx_recognizes, path);
    free(folder);
    return found;
}

static bool same_set(const struct idx_file *a, const struct idx_file *b)
{
    return a->set_length == b->set_length && strncmp(a->name, b->name, (size_t)a->set_length) == 0;
}

/* The file that stands for the set: the one named, or any if the folder has only one set. */
static const struct idx_file *choose_set(const struct idx_listing *listing, const char *name,
                                         struct error *err)
{
    for (int i = 0; i < listing->count; i++) {
        const struct idx_file *file = &listing->files[i];
        if (text_equal(file->name, name))
            return file;
        if (!name && !same_set(file, listing->files)) {
            error_set(err, STATUS_BAD_INPUT,
                      "%s: it holds several data sets, such as those of %s and %s; give the path "
                      "of one file of the set to train on",
                      listing->folder, listing->files[0].name, file->name);
            return NULL;
        }
    }
    if (!name && listing->count)
        return listing->files;
    error_set(err, STATUS_BAD_INPUT, "%s: its IDX files are gone; put them back", listing->folder);
    return NULL;
}

static const struct dtype *find_type(uint8_t code)
{
    static const struct {
        uint8_t code;
        char kind;
        uint8_t size;
    } types[] = {{0x08, 'u', 1}, {0x09, 'i', 1}, {0x0b, 'i', 2},
                 {0x0c, 'i', 4}, {0x0d, 'f', 4}, {0x0e, 'f', 8}};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code)
            return dtype_find(types[i].kind, types[i].size);
    return NULL;
}

/* Two zero bytes, the type, the number of dimensions, and then each dimension in 32 bits. */
static bool read_header(struct data_array *array, struct error *err)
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

static bool open_file(const struct idx_listing *listing, const struct idx_file *file,
                      struct data_source *source, struct error *err)
{
    struct data_array *array = &source->arrays[file->split][file->has_labels];
    if (array->name || file->has_labels >= request_ports_read(source->request))
        return true;
    array->name = text_format("%s/%s", listing->folder, file->name);
    bool ok = stream_open_file(&array->stream, array->name, err) && read_header(array, err);
    array->holds_classes =
        ok && file->has_labels && array->dims.rank == 0 && array->type->kind != 'f';
    return ok || error_within(err, "%s", array->name);
}

/* The order of names puts an unpacked file before its gzipped original. */
static bool open_set(const struct idx_listing *listing, const struct idx_file *chosen,
                     struct data_source *source, struct error *err)
{
    static const char *const usual_names[2][2] = {
        {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"},
        {"t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"}};
    for (int i = 0; i < listing->count; i++)
        if (same_set(&listing->files[i], chosen) &&
            !open_file(listing, &listing->files[i], source, err))
            return false;
    for (int split = SPLIT_TRAIN; split <= SPLIT_TEST; split++) {
        const struct data_array *pair = source->arrays[split];
        bool wanted = pair[0].name || pair[1].name ||
                      (split == SPLIT_TRAIN && source->request->use == USE_TRAIN);
        for (int p = 0; wanted && p < request_ports_read(source->request); p++)
            if (!pair[p].name)
                return error_input(err, "%s: it has no %.*s%s, gzipped or not; add that file",
                                   listing->folder, chosen->set_length, chosen->name,
                                   usual_names[split][p > 0]);
    }
    return true;
}

bool idx_open(const char *path, struct data_source *source, struct error *err)
{
    const char *name = NULL;
    struct idx_listing listing = {source_folder(path, &name)};
    struct entries entries = {0};
    bool ok = source_check_one_pair(source, "IDX files", err) &&
              entries_read(&entries, listing.folder, err);
    listing.files = NEW(struct idx_file, entries.count);
    for (int i = 0; i < entries.count; i++)
        listing.count += !entries.items[i].is_folder &&
                         parse_name(entries.items[i].name, &listing.files[listing.count]);
    const struct idx_file *chosen = ok ? choose_set(&listing, name, err) : NULL;
    if (chosen && name)
        source->named = chosen->split;
    ok = chosen && open_set(&listing, chosen, source, err);
    entries_free(&entries);
    free(listing.files);
    free(listing.folder);
    return ok;
}
