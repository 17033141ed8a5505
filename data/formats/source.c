#include "data/formats/source.h"

#include "base/file.h"
#include "data/common/entries.h"
#include "data/dataset.h"
#include "data/images/image.h"

#include <stdlib.h>
#include <string.h>

enum format { FORMAT_NPZ, FORMAT_NPY, FORMAT_CIFAR, FORMAT_IDX, FORMAT_IMAGES, FORMAT_COUNT };

/* A folder has the first format that recognizes one of its files. Failing that it holds images, or
 * .npy files of other names if it has those and nowhere for images to be. */
static const struct {
    bool (*open)(const char *path, struct data_source *source, struct error *err);
    bool (*recognizes)(const char *name);
    bool (*has_file)(const char *data_path, const char *path);
} formats[FORMAT_COUNT] = {
    [FORMAT_NPZ] = {numpy_open_archive},
    [FORMAT_NPY] = {numpy_open_files, numpy_recognizes, numpy_has_file},
    [FORMAT_CIFAR] = {cifar_open, cifar_recognizes, cifar_has_file},
    [FORMAT_IDX] = {idx_open, idx_recognizes, idx_has_file},
    [FORMAT_IMAGES] = {image_folder_open, .has_file = image_folder_has_file},
};

void source_start(struct data_source *source, const struct dataset_request *request,
                  const struct crew *crew)
{
    *source = (struct data_source){.request = request, .crew = crew, .named = SPLIT_COUNT};
    for (int split = 0; split < SPLIT_COUNT; split++)
        source->arrays[split] = NEW(struct data_array, request->port_count);
}

void source_free(struct data_source *source)
{
    for (int split = 0; split < SPLIT_COUNT; split++) {
        for (int p = 0; p < source->request->port_count; p++)
            array_free(&source->arrays[split][p]);
        free(source->arrays[split]);
    }
    archive_close(source->archive);
    for (int i = 0; i < source->class_count; i++)
        free(source->class_names[i]);
    free(source->class_names);
    free(source->notes.chars);
}

bool source_check_one_pair(const struct data_source *source, const char *format, struct error *err)
{
    const struct dataset_request *request = source->request;
    if (request->input_count == 1 && request_ports_read(request) <= 2)
        return true;
    return error_input(err,
                       "%s: %s give one input and one label a sample, and the model has %s and %s; "
                       "save an .npz file with x_train_0, y_train_0 and so on",
                       request->options.path, format,
                       text_count(request->input_count, "input", "inputs").text,
                       text_count(request_output_count(request), "output", "outputs").text);
}

char *source_folder(const char *path, const char **name)
{
    *name = file_is_folder(path) ? NULL : file_name(path);
    int length = (int)(*name ? (size_t)(*name - path) : strlen(path));
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length ? text_format("%.*s", length, path) : heap_string(".");
}

static enum format format_of_name(const char *name)
{
    enum format format = 0;
    while (format < FORMAT_IMAGES &&
           !(formats[format].recognizes && formats[format].recognizes(name)))
        format++;
    return format;
}

static bool detect_folder(const char *path, enum format *format, struct error *err)
{
    struct entries entries;
    bool ok = entries_read(&entries, path, err);
    bool has_arrays = false;
    bool may_have_images = false;
    *format = FORMAT_IMAGES;
    for (int i = 0; i < entries.count; i++) {
        const struct folder_entry *entry = &entries.items[i];
        enum format found = format_of_name(entry->name);
        if (found < *format && (!entry->is_folder || found == FORMAT_CIFAR))
            *format = found;
        has_arrays |= text_ends_with(entry->name, ".npy");
        may_have_images |=
            *entry->name != '.' && (entry->is_folder || image_has_ending(entry->name));
    }
    if (*format == FORMAT_IMAGES && has_arrays && !may_have_images)
        *format = FORMAT_NPY;
    entries_free(&entries);
    return ok;
}

static const char *advice_for_foreign(const char *name, const char *magic)
{
    if (strstr(name, ".tar") || text_ends_with(name, ".tgz"))
        return "unpack it, and give the folder";
    if (text_starts_with(magic, "\x89HDF") || *magic == '\x80' || text_ends_with(name, ".csv"))
        return "load it in Python, and write numpy.savez(path, x_train=..., y_train=...)";
    return "give an .npz file, or a folder of .npy, CIFAR or IDX files, or of images by class";
}

static bool detect_file(const char *path, enum format *format, struct error *err)
{
    struct blob blob;
    uint64_t bytes = 0;
    char magic[16] = "";
    bool ok = blob_open(&blob, path, &bytes, err) &&
              (bytes || error_input(err, "the file is empty; copy or download it again")) &&
              blob_read(&blob, 0, magic, bytes < sizeof magic ? bytes : sizeof magic - 1, err);
    blob_close(&blob);
    if (!ok)
        return error_within(err, "%s", path);

    const char *name = file_name(path);
    *format = format_of_name(name);
    if (*format != FORMAT_CIFAR && text_starts_with(magic, "PK"))
        *format = FORMAT_NPZ;
    else if (text_starts_with(magic, "\x93NUMPY"))
        *format = FORMAT_NPY;
    if (*format != FORMAT_IMAGES || image_has_ending(name))
        return true;
    if (text_ends_with(name, ".npz"))
        return error_input(err,
                           "%s: this is not a zip archive, as .npz files are; copy or "
                           "download it again",
                           path);
    return error_input(err, "%s: this is no kind of data file that hpf reads; %s", path,
                       advice_for_foreign(name, magic));
}

static bool detect(const char *path, enum format *format, struct error *err)
{
    return file_is_folder(path) ? detect_folder(path, format, err) : detect_file(path, format, err);
}

bool dataset_takes_for_class(const char *data_path, const char *path)
{
    enum format format = FORMAT_IMAGES;
    struct error unused;
    return file_is_folder(data_path) && detect(data_path, &format, &unused) &&
           format == FORMAT_IMAGES && image_folder_takes_for_class(data_path, path);
}

bool dataset_has_file(const char *data_path, const char *path)
{
    enum format format = FORMAT_IMAGES;
    struct error unused;
    if (file_is_same(data_path, path))
        return true;
    if (!detect(data_path, &format, &unused))
        return false;
    /* A file of an earlier format would take the folder over. */
    enum format own = format_of_name(file_name(path));
    if (own < format && entries_include(data_path, formats[own].recognizes, path))
        return true;
    return formats[format].has_file && formats[format].has_file(data_path, path);
}

bool source_open(struct data_source *source, struct error *err)
{
    const struct crew *crew = source->crew;
    const char *path = source->request->options.path;
    enum format format = FORMAT_IMAGES;
    bool ok = crew->rank != 0 || detect(path, &format, err);
    if (!crew_agree(crew, ok, err))
        return false;
    crew_broadcast(crew, &format, sizeof format);
    ok = file_exists(path) || error_input(err,
                                          "%s: rank %d cannot find it; put the data where "
                                          "every host sees it at this path",
                                          path, crew->rank);
    return crew_agree(crew, ok, err) &&
           crew_agree(crew, formats[format].open(path, source, err), err);
}
