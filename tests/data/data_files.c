#include "tests/data/data_files.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>
#include <zlib.h>

static struct file_bytes npy_bytes(const struct stored *array)
{
    struct file_bytes npy = {0};
    FILE *out = open_memstream(&npy.data, &npy.size);
    char *header = text_format("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }  \n",
                               array->dtype, array->fortran_order ? "True" : "False", array->shape);
    fprintf(out, "\x93NUMPY%c%c%c%c", array->version ? array->version : 1, 0, (int)strlen(header),
            0);
    if (array->version > 1)
        fwrite("\0\0", 1, 2, out);
    fputs(header, out);
    if (array->size)
        fwrite(array->bytes, 1, array->size, out);
    fclose(out);
    free(header);
    return npy;
}

const char *stored_npz(const struct stored *arrays, bool compressed)
{
    const char *path = scratch_path("data.npz");
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    assert_non_null(archive);
    for (const struct stored *array = arrays; array->key; array++) {
        struct file_bytes npy = npy_bytes(array);
        char *name = text_format("%s.npy", array->key);
        int64_t index =
            zip_file_add(archive, name, zip_source_buffer(archive, npy.data, npy.size, 1), 0);
        zip_set_file_compression(archive, (uint64_t)index,
                                 compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
        free(name);
    }
    assert_int_equal(zip_close(archive), 0);
    return path;
}

const char *stored_idx(const char *folder, uint8_t type, const struct stored *array)
{
    uint32_t dims[8];
    uint8_t rank = 0;
    for (char *at = (char *)array->shape; *at; at += strspn(at, ", "))
        dims[rank++] = htonl((uint32_t)strtoul(at, &at, 10));

    mkdir(scratch_path(folder), 0777);
    char *name = text_format("%s/%s", folder, array->key);
    const char *path = scratch_path(name);
    free(name);
    gzFile file = gzopen(path, text_ends_with(path, ".gz") ? "wb" : "wbT");
    gzwrite(file, (uint8_t[]){0, 0, type, rank}, 4);
    gzwrite(file, dims, 4U * rank);
    gzwrite(file, array->bytes, (unsigned)array->size);
    assert_int_equal(gzclose(file), Z_OK);
    return path;
}

struct file_bytes stored_bytes(const char *path)
{
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    struct file_bytes bytes = {NEW(char, info.st_size + 1), (size_t)info.st_size};
    FILE *file = fopen(path, "rb");
    assert_int_equal(fread(bytes.data, 1, bytes.size, file), bytes.size);
    fclose(file);
    return bytes;
}

struct dataset_request request_for(struct sample_shape input, struct sample_shape output)
{
    return (struct dataset_request){input, output, .needs_inputs = true, .needs_targets = true};
}

struct dataset *must_open(const char *path, struct dataset_request request)
{
    struct error err;
    struct dataset *dataset = dataset_open(path, &request, &err);
    assert_ok(dataset, &err);
    return dataset;
}

void assert_data_refused(const char *path, struct dataset_request request, const char *words)
{
    struct error err;
    assert_refused(dataset_open(path, &request, &err), &err, words);
    assert_contains(err.message, path);
}

void assert_sample(sample_reader *read, const struct dataset *dataset, enum split split,
                   int64_t sample, const float *expected, size_t size)
{
    size_t count = size / sizeof *expected;
    float *values = NEW(float, count + 1);
    for (size_t i = 0; i <= count; i++)
        values[i] = NAN;
    read(dataset, split, sample, values);
    for (size_t i = 0; i < count; i++)
        assert_near(values[i], expected[i], 0);
    assert_true(isnan(values[count]));
    free(values);
}
