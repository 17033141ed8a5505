#include "keras/hdf5_file.h"

#include "base/file.h"
#include "base/numbers.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static hid_t unlocked_access(void)
{
    /* Its clean-up at exit crashes on a file that could not be closed, as on a full disk. */
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    H5Pset_file_locking(access, false, true);
#endif
    return access;
}

hid_t hdf5_open(const char *path, struct error *err)
{
    hid_t access = unlocked_access();
    errno = 0;
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    if (file < 0 && file_check_errno(err))
        error_set(err, STATUS_BAD_INPUT,
                  "the HDF5 file is cut off or damaged; copy or download it again");
    return file;
}

hid_t hdf5_create(const char *path)
{
    hid_t access = unlocked_access();
    /* HDF5 2 would use newer object headers, which put the time into every group. */
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    return file;
}

bool hdf5_has(hid_t parent, const char *name)
{
    return H5Lexists(parent, name, H5P_DEFAULT) > 0;
}

// NOLINTBEGIN(readability-non-const-parameter): HDF5 fixes the signature
static herr_t refuse_link(const char *parent_file, const char *parent_group, const char *file,
                          const char *object, unsigned *flags, hid_t access, void *data)
{
    (void)parent_file, (void)parent_group, (void)file, (void)object;
    (void)flags, (void)access, (void)data;
    return -1;
}
// NOLINTEND(readability-non-const-parameter)

hid_t hdf5_open_object(hid_t parent, const char *name)
{
    hid_t access = H5Pcreate(H5P_LINK_ACCESS);
    H5Pset_elink_cb(access, refuse_link, NULL);
    hid_t object = H5Oopen(parent, name, access);
    H5Pclose(access);
    return object;
}

static hid_t with_parents(void)
{
    hid_t settings = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(settings, 1);
    return settings;
}

bool hdf5_create_group(hid_t parent, const char *name)
{
    hid_t group = hdf5_open_object(parent, name);
    if (group < 0) {
        hid_t settings = with_parents();
        group = H5Gcreate2(parent, name, settings, H5P_DEFAULT, H5P_DEFAULT);
        H5Pclose(settings);
    }
    return group >= 0 && H5Oclose(group) >= 0;
}

/* h5py writes strings of variable length, and NumPy's bytes with a fixed one. An empty list has a
 * numeric type. */
static bool append_texts(hid_t object, const char *name, struct hdf5_texts *texts)
{
    hid_t attribute = H5Aexists(object, name) > 0 ? H5Aopen(object, name, H5P_DEFAULT) : -1;
    if (attribute < 0)
        return false;
    hid_t type = H5Aget_type(attribute);
    hid_t space = H5Aget_space(attribute);
    hssize_t points = H5Sget_simple_extent_npoints(space);
    size_t count = H5Tget_class(type) == H5T_STRING && points > 0 ? (size_t)points : 0;
    bool variable = H5Tis_variable_str(type) > 0;
    size_t size = variable ? sizeof(char *) : H5Tget_size(type);
    count = size && count <= GIB / size ? count : 0;
    char *buffer = heap_zeroed(count, MAX(size, 1));
    bool read = count > 0 && H5Aread(attribute, type, buffer) >= 0;
    for (size_t i = 0; read && i < count; i++) {
        char *item = variable ? ((char **)buffer)[i] : buffer + i * size;
        *APPEND(texts->items, texts->count) =
            text_format("%.*s", variable ? INT_MAX : (int)size, item ? item : "");
        if (variable)
            H5free_memory(item);
    }
    free(buffer);
    H5Sclose(space);
    H5Tclose(type);
    H5Aclose(attribute);
    return true;
}

bool hdf5_read_texts(hid_t object, const char *name, struct hdf5_texts *texts)
{
    *texts = (struct hdf5_texts){0};
    if (append_texts(object, name, texts))
        return true;
    for (int part = 0;; part++) {
        char *numbered = text_format("%s%d", name, part);
        bool found = append_texts(object, numbered, texts);
        free(numbered);
        if (!found)
            return part > 0;
    }
}

void hdf5_texts_free(struct hdf5_texts *texts)
{
    for (int i = 0; i < texts->count; i++)
        free(texts->items[i]);
    free(texts->items);
    *texts = (struct hdf5_texts){0};
}

char *hdf5_read_text(hid_t object, const char *name)
{
    struct hdf5_texts texts = {0};
    append_texts(object, name, &texts);
    char *text = texts.count == 1 ? texts.items[--texts.count] : NULL;
    hdf5_texts_free(&texts);
    return text;
}

/* Closes `space`. */
static bool write_strings(hid_t object, const char *name, hid_t space, const void *items)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    bool ok = attribute >= 0 && (!items || H5Awrite(attribute, type, items) >= 0);
    H5Aclose(attribute);
    H5Tclose(type);
    H5Sclose(space);
    return ok;
}

bool hdf5_write_text(hid_t object, const char *name, const char *text)
{
    return write_strings(object, name, H5Screate(H5S_SCALAR), &text);
}

bool hdf5_write_texts(hid_t object, const char *name, const struct hdf5_texts *texts)
{
    /* An attribute holds 64 KiB, and each string takes 16 bytes of that. */
    const int most = 4000;
    bool ok = true;
    for (int first = 0; ok && (first == 0 || first < texts->count); first += most) {
        char *part =
            texts->count > most ? text_format("%s%d", name, first / most) : heap_string(name);
        hsize_t count = (hsize_t)MIN(most, texts->count - first);
        ok = write_strings(object, part, H5Screate_simple(1, &count, NULL),
                           count ? texts->items + first : NULL);
        free(part);
    }
    return ok;
}

/* h5py does not know the type, and stores opaque bytes. Keras has no other of this size. */
static bool is_bfloat16(hid_t type)
{
    return H5Tget_class(type) == H5T_OPAQUE && H5Tget_size(type) == sizeof(uint16_t);
}

static bool holds_own_numbers(hid_t dataset)
{
    hid_t type = H5Dget_type(dataset);
    hid_t settings = H5Dget_create_plist(dataset);
    bool ok = (H5Tget_class(type) == H5T_FLOAT || H5Tget_class(type) == H5T_INTEGER ||
               is_bfloat16(type)) &&
              H5Pget_layout(settings) != H5D_VIRTUAL && H5Pget_external_count(settings) == 0;
    H5Pclose(settings);
    H5Tclose(type);
    return ok;
}

bool hdf5_array_shape(hid_t parent, const char *name, struct shape *shape)
{
    hid_t dataset = hdf5_open_object(parent, name);
    bool ok = dataset >= 0 && H5Iget_type(dataset) == H5I_DATASET && holds_own_numbers(dataset);
    hsize_t dims[H5S_MAX_RANK];
    hid_t space = ok ? H5Dget_space(dataset) : -1;
    int rank = ok ? H5Sget_simple_extent_dims(space, dims, NULL) : -1;
    ok = rank >= 0 && rank <= SHAPE_MAX_RANK && H5Sget_simple_extent_npoints(space) > 0;
    *shape = (struct shape){0};
    for (; ok && shape->rank < rank; shape->rank++)
        shape->dims[shape->rank] = dims[shape->rank] <= INT_MAX ? (int)dims[shape->rank] : 0;
    H5Sclose(space);
    H5Oclose(dataset);
    return ok && shape_is_valid(shape);
}

/* Selects the largest box of an array's space that begins at the element `first` and is a run of at
 * most `most`. Returns a space of its shape. */
static hid_t select_box(hid_t space, size_t first, size_t most)
{
    hsize_t dims[H5S_MAX_RANK];
    hsize_t start[H5S_MAX_RANK];
    hsize_t box[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(space, dims, NULL);
    if (rank <= 0)
        return H5Scopy(space);
    for (int i = rank - 1; i >= 0; i--) {
        start[i] = first % dims[i];
        first /= dims[i];
        box[i] = MAX(MIN(most, dims[i] - start[i]), 1);
        most = box[i] == dims[i] ? most / dims[i] : 0;
    }
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, box, NULL);
    return H5Screate_simple(rank, box, NULL);
}

/* `type` is that of the elements in memory. */
static bool move_run(hid_t dataset, bool writes, hid_t type, size_t first, size_t count,
                     void *elements)
{
    hid_t space = H5Dget_space(dataset);
    bool ok = space >= 0 && first + count <= (size_t)H5Sget_simple_extent_npoints(space);
    for (size_t done = 0; ok && done < count;) {
        hid_t box = select_box(space, first + done, count - done);
        char *place = (char *)elements + done * H5Tget_size(type);
        ok = (writes ? H5Dwrite(dataset, type, box, space, H5P_DEFAULT, place)
                     : H5Dread(dataset, type, box, space, H5P_DEFAULT, place)) >= 0;
        done += (size_t)H5Sget_simple_extent_npoints(box);
        H5Sclose(box);
    }
    H5Sclose(space);
    return ok;
}

/* A bfloat16 is a float's upper half. From the end, so that none is overwritten before its turn. */
static void widen_bfloat16(float *values, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        uint16_t half = 0;
        memcpy(&half, (char *)values + i * sizeof half, sizeof half);
        uint32_t bits = (uint32_t)half << 16;
        memcpy(&values[i], &bits, sizeof bits);
    }
}

bool hdf5_read_run(hid_t parent, const char *name, size_t first, size_t count, float *values)
{
    hid_t dataset = hdf5_open_object(parent, name);
    hid_t type = H5Dget_type(dataset);
    bool narrow = is_bfloat16(type);
    bool ok = move_run(dataset, false, narrow ? type : H5T_NATIVE_FLOAT, first, count, values);
    if (ok && narrow)
        widen_bfloat16(values, count);
    H5Tclose(type);
    H5Oclose(dataset);
    return ok;
}

bool hdf5_read_count(hid_t parent, const char *name, int64_t *count)
{
    struct shape shape;
    if (!hdf5_array_shape(parent, name, &shape) || shape_elements(&shape) != 1)
        return false;
    hid_t dataset = hdf5_open_object(parent, name);
    bool ok = H5Dread(dataset, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, count) >= 0;
    H5Oclose(dataset);
    return ok;
}

static hid_t create_dataset(hid_t parent, const char *name, const struct shape *shape, hid_t type)
{
    hsize_t dims[SHAPE_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        dims[i] = (hsize_t)shape->dims[i];
    hid_t space = H5Screate_simple(shape->rank, dims, NULL);
    hid_t settings = with_parents();
    hid_t timeless = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(timeless, false);
    hid_t dataset = H5Dcreate2(parent, name, type, space, settings, timeless, H5P_DEFAULT);
    H5Pclose(timeless);
    H5Pclose(settings);
    H5Sclose(space);
    return dataset;
}

bool hdf5_write_count(hid_t parent, const char *name, int64_t count)
{
    hid_t dataset = create_dataset(parent, name, &(struct shape){0}, H5T_STD_I64LE);
    bool ok = move_run(dataset, true, H5T_NATIVE_INT64, 0, 1, &count);
    return H5Oclose(dataset) >= 0 && ok;
}

bool hdf5_write_run(hid_t parent, const char *name, const struct shape *shape, hid_t type,
                    size_t first, size_t count, const float *values)
{
    hid_t dataset =
        first ? hdf5_open_object(parent, name) : create_dataset(parent, name, shape, type);
    bool ok = move_run(dataset, true, H5T_NATIVE_FLOAT, first, count, (void *)values);
    return H5Oclose(dataset) >= 0 && ok;
}
