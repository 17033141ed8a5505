#include "model/weights_file.h"

#include "base/file.h"
#include "base/numbers.h"

#include <hdf5.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct weights_file {
    const struct graph *graph;
    char *path, *draft;
    hid_t id, link_settings;
};

static struct weights_file *start(const char *path, const struct graph *graph)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    struct weights_file *file = NEW(struct weights_file, 1);
    *file = (struct weights_file){graph, heap_string(path), NULL, H5I_INVALID_HID,
                                  H5Pcreate(H5P_LINK_CREATE)};
    H5Pset_create_intermediate_group(file->link_settings, 1);
    return file;
}

/* Locks fail or hang on some cluster file systems, and nothing here writes in place. */
static hid_t unlocked_access(void)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    H5Pset_file_locking(access, false, true);
#endif
    return access;
}

static char *dataset_name(const struct graph *graph, int weight)
{
    const struct weight *which = &graph->weights[weight];
    return text_format("%s/%s", graph->layers[which->layer].store_key, which->store_key);
}

static hid_t open_dataset(const struct weights_file *file, int weight)
{
    char *name = dataset_name(file->graph, weight);
    hid_t dataset = H5Dopen2(file->id, name, H5P_DEFAULT);
    free(name);
    return dataset;
}

static struct shape dataset_shape(hid_t dataset)
{
    hsize_t dims[H5S_MAX_RANK];
    hid_t space = H5Dget_space(dataset);
    int rank = H5Sget_simple_extent_dims(space, dims, NULL);
    H5Sclose(space);
    struct shape shape = {0};
    for (; shape.rank < MIN(rank, SHAPE_MAX_RANK); shape.rank++)
        shape.dims[shape.rank] = (int)MIN(dims[shape.rank], INT_MAX);
    return shape;
}

static bool check_weight(const struct weights_file *file, int w, struct error *err)
{
    const struct weight *weight = &file->graph->weights[w];
    const char *layer = file->graph->layers[weight->layer].name;
    hid_t dataset = open_dataset(file, w);
    if (dataset < 0)
        return error_input(err, "it has no %s for layer '%s'", weight->name, layer);
    struct shape found = dataset_shape(dataset);
    H5Dclose(dataset);
    if (!shape_equal(&found, &weight->shape))
        return error_input(err, "its %s for layer '%s' is %s, and the model's is %s", weight->name,
                           layer, shape_text(&found).text, shape_text(&weight->shape).text);
    return true;
}

static herr_t count_variables(hid_t layers, const char *name, const H5L_info_t *link, void *total)
{
    (void)link;
    (void)layers;
    *(hsize_t *)total += strstr(name, "/vars/") != NULL;
    return 0;
}

static bool check_contents(const struct weights_file *file, struct error *err)
{
    hsize_t total = 0;
    if (H5Lvisit_by_name(file->id, "layers", H5_INDEX_NAME, H5_ITER_NATIVE, count_variables, &total,
                         H5P_DEFAULT) < 0)
        return error_input(err, "this HDF5 file is not from Keras 3's model.save_weights()");
    bool ok = true;
    int count = 0;
    for (int w = 0; ok && w < file->graph->weight_count; w++) {
        ok = check_weight(file, w, err);
        count += file->graph->weights[w].original == w;
    }
    if (ok && total != (hsize_t)count)
        ok = error_input(err, "it has %llu weights, and the model has %d",
                         (unsigned long long)total, count);
    return ok || error_within(err, "these weights are for another model");
}

struct weights_file *weights_file_open(const char *path, const struct graph *graph,
                                       struct error *err)
{
    if (!file_check_readable(path, err))
        return NULL;
    struct weights_file *file = start(path, graph);
    hid_t access = unlocked_access();
    file->id = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    if (file->id < 0)
        error_set(err, STATUS_BAD_INPUT, "%s; write one with model.save_weights('NAME.weights.h5')",
                  H5Fis_hdf5(path) > 0 ? "the file is cut off or damaged"
                                       : "this is not an HDF5 file");
    else if (check_contents(file, err))
        return file;
    error_prefix(err, "%s", path);
    weights_file_close(file);
    return NULL;
}

bool weights_file_read(struct weights_file *file, int weight, float *values, struct error *err)
{
    hid_t dataset = open_dataset(file, weight);
    bool ok = H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    H5Dclose(dataset);
    const struct weight *which = &file->graph->weights[weight];
    return ok || error_input(err, "%s: the %s of layer '%s' is damaged", file->path, which->name,
                             file->graph->layers[which->layer].name);
}

static bool write_failed(const struct weights_file *file, struct error *err)
{
    return error_failed(err, "cannot write %s; check the free space and your quota", file->path);
}

/* Keras gives every layer a "vars" group, with or without weights. */
static bool create_group(const struct weights_file *file, const char *owner)
{
    char *name = text_format("%s/vars", owner);
    hid_t group = H5Gcreate2(file->id, name, file->link_settings, H5P_DEFAULT, H5P_DEFAULT);
    free(name);
    return group >= 0 && H5Gclose(group) >= 0;
}

struct weights_file *weights_file_create(const char *path, const struct graph *graph,
                                         const struct file_bytes *config, struct error *err)
{
    (void)config;
    char *draft = file_create_beside(path, "draft", err);
    if (!draft)
        return NULL;
    struct weights_file *file = start(path, graph);
    file->draft = draft;
    hid_t access = unlocked_access();
    file->id = H5Fcreate(draft, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    bool ok = file->id >= 0 && create_group(file, "");
    for (int l = 0; ok && l < graph->layer_count; l++)
        if (*graph->layers[l].store_key &&
            (l == 0 || !text_equal(graph->layers[l].store_key, graph->layers[l - 1].store_key)))
            ok = create_group(file, graph->layers[l].store_key);
    if (ok)
        return file;
    write_failed(file, err);
    weights_file_close(file);
    return NULL;
}

bool weights_file_write(struct weights_file *file, int weight, const float *values,
                        struct error *err)
{
    const struct shape *shape = &file->graph->weights[weight].shape;
    hsize_t dims[SHAPE_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        dims[i] = (hsize_t)shape->dims[i];
    char *name = dataset_name(file->graph, weight);
    hid_t space = H5Screate_simple(shape->rank, dims, NULL);
    hid_t dataset = H5Dcreate2(file->id, name, H5T_IEEE_F32LE, space, file->link_settings,
                               H5P_DEFAULT, H5P_DEFAULT);
    bool ok = H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    ok &= H5Dclose(dataset) >= 0;
    H5Sclose(space);
    free(name);
    return ok || write_failed(file, err);
}

bool weights_file_publish(struct weights_file *file, struct error *err)
{
    bool closed = H5Fclose(file->id) >= 0;
    file->id = H5I_INVALID_HID;
    return closed ? file_publish(file->draft, file->path, err) : write_failed(file, err);
}

void weights_file_close(struct weights_file *file)
{
    if (!file)
        return;
    if (file->id >= 0)
        H5Fclose(file->id);
    H5Pclose(file->link_settings);
    if (file->draft)
        unlink(file->draft);
    free(file->draft);
    free(file->path);
    free(file);
}
