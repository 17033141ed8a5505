/* A folder of images as arrays. Only rank 0 lists it, to spare the file server. */
#include "data/formats/image_index.h"
#include "data/formats/source.h"
#include "data/images/list.h"

#include <stdlib.h>
#include <string.h>

static bool find_picture(const struct data_source *source, struct picture *picture,
                         struct error *err)
{
    if (port_picture(source->request->ports, picture) &&
        (picture->channels == 1 || picture->channels == 3 || picture->channels == 4))
        return true;
    return error_input(err,
                       "%s: it holds images, and the model's input is not an image of 1, 3 or 4 "
                       "channels; save arrays of the model's shape in an .npz file",
                       source->request->options.path);
}

static bool check_classes(struct data_source *source, const struct image_index *index,
                          struct error *err)
{
    const struct dataset_request *request = source->request;
    if (request->use == USE_PREDICT)
        return true;
    size_t outputs = port_classes(&request->ports[1]);
    size_t classes = (size_t)index->classes.count;
    bool binary = outputs == 1 && classes == 2;
    const char *first = index->classes.text.chars;
    if (classes > outputs && !binary)
        return error_input(err,
                           "%s: it has %zu classes, the first being %s, and the model has %s; "
                           "remove folders, or give the model an output for each class",
                           request->options.path, classes, first,
                           text_count((int64_t)outputs, "output", "outputs").text);
    if (classes == 1 && outputs > 1)
        return error_input(
            err, "%s: its only class is %s; give the folder that holds a folder for each class",
            request->options.path, first);
    if (classes < outputs)
        text_append(
            &source->notes,
            "Warning: the model has %zu outputs, and the %zu classes are numbered from 0 by name\n",
            outputs, classes);
    return true;
}

/* It takes the strings out of the index. */
static char *share_strings(const struct crew *crew, struct strings *strings, size_t *bytes)
{
    *bytes = strings->text.length;
    char *text = crew_share(crew, strings->text.chars, bytes);
    strings->text.chars = NULL;
    return text;
}

static void share_split(struct data_source *source, struct image_index *index, const char *folder,
                        enum split split, const struct picture *picture)
{
    size_t bytes = 0;
    char *names = share_strings(source->crew, &index->paths[split], &bytes);
    if (bytes == 0) {
        free(names);
        return;
    }
    struct image_list *images = image_list_create(folder, names, bytes, picture);
    struct data_array *arrays = source->arrays[split];
    arrays[0] = (struct data_array){.name = heap_string(folder),
                                    .type = dtype_find('u', 1),
                                    .samples = image_list_count(images),
                                    .dims = source->request->ports->dims,
                                    .images = images};
    if (source->request->use == USE_PREDICT)
        return;
    bytes = (size_t)arrays[0].samples * sizeof(int32_t);
    arrays[1] =
        array_adopt(text_format("%s: the labels", folder), dtype_find('i', 4), arrays[0].samples,
                    (struct dims){0}, crew_share(source->crew, index->labels[split], &bytes));
    arrays[1].holds_classes = true;
    index->labels[split] = NULL;
}

bool image_folder_open(const char *path, struct data_source *source, struct error *err)
{
    struct image_index index = {0};
    struct picture picture = {0};
    bool leads = source->crew->rank == 0;
    bool ok =
        (!leads || image_index_build(&index, path, source->request->use, source->crew, err)) &&
        source_check_one_pair(source, "images in folders", err) &&
        find_picture(source, &picture, err) && (!leads || check_classes(source, &index, err));
    ok = crew_agree(source->crew, ok, err);
    if (ok) {
        const char *name = NULL;
        char *folder = source_folder(path, &name);
        for (enum split split = 0; split < SPLIT_COUNT; split++)
            share_split(source, &index, folder, split, &picture);
        size_t bytes = 0;
        char *classes = share_strings(source->crew, &index.classes, &bytes);
        for (size_t at = 0; at < bytes; at += strlen(classes + at) + 1)
            *APPEND(source->class_names, source->class_count) = heap_string(classes + at);
        if (index.notes.chars)
            text_append(&source->notes, "%s", index.notes.chars);
        free(classes);
        free(folder);
    }
    image_index_free(&index);
    return ok;
}
