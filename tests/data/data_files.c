#include "tests/data/data_files.h"

#include "data/private.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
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

const char *stored_npy(const char *folder, const struct stored *array)
{
    mkdir(scratch_path(folder), 0777);
    struct file_bytes npy = npy_bytes(array);
    char *name = text_format("%s/%s.npy", folder, array->key);
    const char *path = scratch_write(name, npy.data, npy.size);
    free(name);
    free(npy.data);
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

struct asking asking_for(struct dims input, struct dims output)
{
    return (struct asking){{.input_count = 1, .port_count = 2},
                           {{input, .needed = true},
                            {output, .is_target = true, .needed = true, .takes_classes = true,
                             .classifies = true, .probabilities = true}}};
}

struct dataset *try_open(const char *path, struct asking asking, size_t held_bytes,
                         struct error *err)
{
    asking.request.ports = asking.ports;
    asking.request.held_bytes = held_bytes;
    TEXT_SET(asking.request.options.path, path);
    return dataset_open(&asking.request, &(struct crew){.size = 1}, err);
}

void close_descriptors(const struct data_array *array)
{
    int empty = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < array->part_count; i++)
        assert_true(!array->parts[i].blob.on_file || dup2(empty, array->parts[i].blob.file) >= 0);
    close(empty);
}

static void assert_mapped_alike(const struct data_array *mapped, const struct data_array *held)
{
    char bytes[2][4096];
    if (!mapped->part_count || array_sample_bytes(mapped) > sizeof *bytes)
        return;
    close_descriptors(mapped);
    for (int64_t n = 0; n < mapped->samples; n++) {
        struct error err;
        assert_ok(array_read(mapped, n, 1, bytes[0], &err) &&
                      array_read(held, n, 1, bytes[1], &err),
                  &err);
        assert_memory_equal(bytes[0], bytes[1], array_sample_bytes(mapped));
    }
}

struct dataset *must_open(const char *path, struct asking asking)
{
    struct error err;
    struct dataset *held = try_open(path, asking, SIZE_MAX, &err);
    assert_ok(held, &err);
    struct dataset *dataset = try_open(path, asking, 0, &err);
    assert_ok(dataset, &err);
    assert_true(dataset_digest(held) == dataset_digest(dataset));
    asking.request.mapped_bytes = SIZE_MAX;
    struct dataset *mapped = try_open(path, asking, 0, &err);
    assert_ok(mapped, &err);
    for (enum split split = 0; split < SPLIT_COUNT; split++)
        for (int p = 0; p < asking.request.port_count; p++)
            assert_mapped_alike(&mapped->source.arrays[split][p], &held->source.arrays[split][p]);
    dataset_close(mapped);
    dataset_close(held);
    return dataset;
}

void assert_data_refused(const char *path, struct asking asking, const char *words)
{
    for (int held = 0; held < 2; held++) {
        struct error err;
        assert_refused(try_open(path, asking, held ? SIZE_MAX : 0, &err), &err, words);
        assert_contains(err.message, path);
    }
}

void assert_described(const struct dataset *dataset, const char *words)
{
    struct text text = {0};
    dataset_describe(dataset, &text);
    assert_contains(text.chars, words);
    free(text.chars);
}

void read_sample(const struct dataset *dataset, int port, struct pick pick, float *values)
{
    struct error err;
    struct dataset_scratch *scratch = dataset_scratch_create(dataset);
    assert_ok(dataset_read(dataset, scratch, port, &pick, values, &err), &err);
    free(scratch);
}

void assert_sample(const struct dataset *dataset, int port, struct pick pick, const float *expected,
                   size_t size)
{
    size_t count = size / sizeof *expected;
    float *values = NEW(float, count + 1);
    for (size_t i = 0; i <= count; i++)
        values[i] = NAN;
    read_sample(dataset, port, pick, values);
    for (size_t i = 0; i < count; i++)
        assert_near(values[i], expected[i], 0);
    assert_true(isnan(values[count]));
    free(values);
}
