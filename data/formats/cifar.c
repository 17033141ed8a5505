/* CIFAR-10 and CIFAR-100, in their binary versions. A record is its labels, a byte each, and then
 * the red, green and blue planes of a 32x32 image. */
#include "base/file.h"
#include "base/numbers.h"
#include "data/common/entries.h"
#include "data/formats/source.h"

#include <stdlib.h>
#include <string.h>

enum { SIDE = 32, CHANNELS = 3, IMAGE_BYTES = SIDE * SIDE * CHANNELS, COARSE_CLASSES = 20 };

static const struct edition {
    const char *folder; /* that its archive unpacks into */
    size_t label_bytes;
    const char *files[2][ARRAY_MAX_PARTS]; /* for training and testing */
    const char *class_files[2];            /* for each label */
} editions[] = {
    {"cifar-10-batches-bin",
     1,
     {{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
       "data_batch_5.bin"},
      {"test_batch.bin"}},
     {"batches.meta.txt"}},
    {"cifar-100-binary",
     2,
     {{"train.bin"}, {"test.bin"}},
     {"coarse_label_names.txt", "fine_label_names.txt"}},
};

static enum split split_of_file(const struct edition *edition, const char *name)
{
    for (enum split split = SPLIT_TRAIN; split <= SPLIT_TEST; split++)
        for (int i = 0; i < ARRAY_MAX_PARTS && edition->files[split][i]; i++)
            if (text_equal(name, edition->files[split][i]))
                return split;
    return SPLIT_COUNT;
}

static const struct edition *edition_of(const char *name)
{
    for (int i = 0; i < COUNT_OF(editions); i++)
        if (text_equal(name, editions[i].folder) ||
            split_of_file(&editions[i], name) != SPLIT_COUNT)
            return &editions[i];
    return NULL;
}

static bool is_pickled(const char *name)
{
    return text_equal(name, "data_batch_1") || text_equal(name, "cifar-10-batches-py") ||
           text_equal(name, "cifar-100-python");
}

bool cifar_recognizes(const char *name)
{
    return edition_of(name) || is_pickled(name);
}

static bool is_part(const char *name)
{
    bool found = edition_of(name);
    for (int i = 0; i < COUNT_OF(editions); i++)
        for (size_t label = 0; label < editions[i].label_bytes; label++)
            found |= text_equal(name, editions[i].class_files[label]);
    return found;
}

bool cifar_has_file(const char *data_path, const char *path)
{
    const char *name = NULL;
    char *folder = source_folder(data_path, &name);
    bool found = entries_include(folder, is_part, path);
    for (int i = 0; !found && !name && i < COUNT_OF(editions); i++)
        found = entries_include(file_within(folder, editions[i].folder).text, is_part, path);
    free(folder);
    return found;
}

static bool add_part(struct data_array *array, const char *path, size_t offset, struct error *err)
{
    struct array_part *part = &array->parts[array->part_count++];
    uint64_t bytes = 0;
    part->path = heap_string(path);
    if (!blob_open(&part->blob, path, &bytes, err))
        return false;
    if (bytes == 0 || bytes % array->stride)
        return error_input(err,
                           "it is not a whole number of CIFAR's %zu-byte records; copy or "
                           "download it again",
                           array->stride);
    part->blob.offset = offset;
    part->samples = (int64_t)(bytes / array->stride);
    array->samples += part->samples;
    return true;
}

static struct data_array describe(const struct edition *edition, const struct data_port *port,
                                  char *name)
{
    struct data_array array = {.name = name,
                               .type = dtype_find('u', 1),
                               .holds_classes = port->is_target,
                               .stride = edition->label_bytes + IMAGE_BYTES};
    if (!port->is_target) {
        array.planar = !port->channels_first;
        array.dims = array.planar ? (struct dims){3, {SIDE, SIDE, CHANNELS}}
                                  : (struct dims){3, {CHANNELS, SIDE, SIDE}};
    }
    return array;
}

static bool open_split(const char *folder, const struct edition *edition, enum split split,
                       size_t label, struct data_source *source, struct error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < ARRAY_MAX_PARTS && edition->files[split][i]; i++) {
        char *path = text_format("%s/%s", folder, edition->files[split][i]);
        bool found = file_exists(path);
        if (!found && source->request->use == USE_TRAIN)
            text_append(&source->notes, "Warning: %s is missing\n", path);
        for (int p = 0; ok && found && p < request_ports_read(source->request); p++) {
            struct data_array *array = &source->arrays[split][p];
            if (!array->name)
                *array = describe(edition, &source->request->ports[p],
                                  text_format("%s: the %s %s", folder, split_names[split],
                                              p ? "labels" : "images"));
            ok = add_part(array, path, p ? label : edition->label_bytes, err) ||
                 error_within(err, "%s", path);
        }
        free(path);
    }
    return ok;
}

/* The names are a courtesy, so a missing file is no error. */
static void read_class_names(const char *folder, const char *name, struct data_source *source)
{
    char *path = text_format("%s/%s", folder, name);
    struct file_bytes file = {0};
    struct error unused;
    char *rest = NULL;
    if (file_size(path) && file_read(path, 64 * KIB, &file, &unused))
        for (char *line = strtok_r(file.data, "\r\n", &rest); line;
             line = strtok_r(NULL, "\r\n", &rest))
            *APPEND(source->class_names, source->class_count) = heap_string(line);
    free(file.data);
    free(path);
}

static bool open_edition(const char *folder, const struct edition *edition,
                         struct data_source *source, struct error *err)
{
    const struct dataset_request *request = source->request;
    size_t label = edition->label_bytes - 1;
    if (label && port_classes(&request->ports[1]) == COARSE_CLASSES) {
        text_append(&source->notes, "The model has 20 outputs, so it gets the coarse labels\n");
        label = 0;
    }
    read_class_names(folder, edition->class_files[label], source);
    return open_split(folder, edition, SPLIT_TRAIN, label, source, err) &&
           open_split(folder, edition, SPLIT_TEST, label, source, err);
}

/* The entry that tells the edition: one of its files, or its folder. NULL if there is none. */
static bool find_entry(const char *folder, const struct entries *entries, const char **found,
                       struct error *err)
{
    for (int i = 0; i < entries->count; i++) {
        const char *name = entries->items[i].name;
        if (!edition_of(name))
            continue;
        if (*found && edition_of(name) != edition_of(*found))
            return error_input(err, "%s: it holds both %s and %s; give the path of one", folder,
                               *found, name);
        *found = name;
    }
    return true;
}

static bool open_entry(const char *folder, const char *entry, struct data_source *source,
                       struct error *err)
{
    const struct edition *edition = edition_of(entry);
    if (!edition)
        return error_input(err,
                           "%s: this is CIFAR's Python version; download the binary version, or "
                           "save keras.datasets.cifar10.load_data() with numpy.savez",
                           source->request->options.path);
    if (text_equal(entry, edition->folder))
        return open_edition(file_within(folder, entry).text, edition, source, err);
    return open_edition(folder, edition, source, err);
}

bool cifar_open(const char *path, struct data_source *source, struct error *err)
{
    const char *name = NULL;
    char *folder = source_folder(path, &name);
    if (edition_of(name))
        source->named = split_of_file(edition_of(name), name);
    struct entries entries = {0};
    bool ok = source_check_one_pair(source, "CIFAR's files", err);
    if (ok && !name)
        ok = entries_read(&entries, folder, err) && find_entry(folder, &entries, &name, err);
    ok = ok && open_entry(folder, name, source, err);
    entries_free(&entries);
    free(folder);
    return ok;
}
