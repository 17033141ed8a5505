/* Arrays that stay in files, and files that claim more than they hold. */
#include "base/numbers.h"
#include "base/process.h"
#include "data/formats/source.h"
#include "data/load.h"
#include "data/private.h"
#include "tests/data/data_files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAIRS asking_for(SHAPE(2), SHAPE(3))

static const struct stored inputs = {"x_train", "<f4", "2, 2", ELEMENTS(float, 1, 2, 3, 4)};
static const struct stored labels = {"y_train", "|u1", "2,", ELEMENTS(uint8_t, 2, 0)};

/* A sparse file: after the header, `bytes` of zeros. */
static void write_zeros(const char *folder, struct stored array, size_t bytes)
{
    const char *path = stored_npy(folder, &array);
    assert_int_equal(truncate(path, (off_t)(file_size(path) + bytes)), 0);
}

static void a_large_array_takes_no_memory(void **state)
{
    (void)state;
    enum { SAMPLES = 2048, WIDTH = 65536 };
    write_zeros("large", (struct stored){"x_train", "|u1", "2048, 65536"}, (size_t)SAMPLES * WIDTH);
    write_zeros("large", (struct stored){"y_train", "|u1", "2048,"}, SAMPLES);
    struct error err;
    struct asking asking = asking_for(SHAPE(WIDTH), SHAPE(3));
    asking.request.mapped_bytes = SIZE_MAX;
    struct dataset *dataset = try_open(scratch_path("large"), asking, MIB, &err);
    assert_ok(dataset, &err);
    assert_true(dataset_reads_files(dataset));
    struct dataset_scratch *scratch = dataset_scratch_create(dataset);
    float *values = NEW(float, WIDTH);
    size_t before = process_resident_bytes();
    for (struct pick pick = {0}; pick.sample < SAMPLES; pick.sample += 2) {
        dataset_warm(dataset, SPLIT_TRAIN, pick.sample);
        assert_ok(dataset_read(dataset, scratch, 0, &pick, values, &err), &err);
    }
    assert_true(process_resident_bytes() < before + 8 * MIB);
    free(values);
    free(scratch);
    dataset_close(dataset);
}

enum { ROWS = 4096, ROW_BYTES = 256 };

static struct dataset *open_mapped(const char *folder, size_t mapped_bytes)
{
    write_zeros(folder, (struct stored){"x_train", "|u1", "4096, 256"}, (size_t)ROWS * ROW_BYTES);
    write_zeros(folder, (struct stored){"y_train", "|u1", "4096,"}, ROWS);
    struct asking asking = asking_for(SHAPE(ROW_BYTES), SHAPE(3));
    asking.request.mapped_bytes = mapped_bytes;
    struct error err;
    struct dataset *dataset = try_open(scratch_path(folder), asking, 0, &err);
    assert_ok(dataset, &err);
    return dataset;
}

static void only_samples_past_the_mapped_bytes_take_a_system_call(void **state)
{
    (void)state;
    enum { MAPPED = 1000 };
    struct dataset *dataset = open_mapped("partly", ROWS + MAPPED * ROW_BYTES + 1);
    const struct data_array *arrays = dataset->source.arrays[SPLIT_TRAIN];
    char row[ROW_BYTES];
    struct error err;
    assert_ok(array_read(arrays, MAPPED, 1, row, &err), &err);
    close_descriptors(&arrays[0]);
    close_descriptors(&arrays[1]);
    for (int n = 0; n < ROWS; n++) {
        assert_int_equal(array_read(&arrays[0], n, 1, row, &err), n < MAPPED);
        assert_ok(array_read(&arrays[1], n, 1, row, &err), &err);
    }
    dataset_close(dataset);
}

static void a_mapped_file_that_shrinks_is_an_error_in_every_thread(void **state)
{
    (void)state;
    struct dataset *dataset = open_mapped("shrinking", SIZE_MAX);
    assert_int_equal(truncate(scratch_path("shrinking/x_train.npy"), 1000), 0);
    int explained = 0;
#pragma omp parallel for num_threads(3) reduction(+ : explained)
    for (int n = ROWS - 12; n < ROWS; n++) {
        char row[ROW_BYTES];
        struct error err;
        dataset_warm(dataset, SPLIT_TRAIN, n);
        explained += !array_read(dataset->source.arrays[SPLIT_TRAIN], n, 1, row, &err) &&
                     strstr(err.message, "has become shorter");
    }
    assert_int_equal(explained, 12);
    struct error err;
    assert_false(dataset_check_unchanged(dataset, &err));
    assert_contains(err.message, "x_train.npy has changed during the run");
    dataset_close(dataset);
}

/* More than one round of unpacking and of reordering. */
static void reorders_a_large_array_through_a_file(void **state)
{
    (void)state;
    enum { SAMPLES = 2200000 };
    double *columns = NEW(double, 2 * SAMPLES);
    for (int i = 0; i < 2 * SAMPLES; i++)
        columns[i] = i;
    uint8_t *zeros = NEW(uint8_t, SAMPLES);
    struct stored arrays[] = {
        {"x_train", "<f8", "2200000, 2", columns, sizeof(double[2][SAMPLES]), true},
        {"y_train", "|u1", "2200000,", zeros, SAMPLES},
        {NULL}};
    struct error err;
    struct dataset *dataset = try_open(stored_npz(arrays, false), PAIRS, 0, &err);
    assert_ok(dataset, &err);
    for (int sample = SAMPLES - 1; sample >= 0; sample -= 49999)
        assert_input(dataset, SPLIT_TRAIN, sample, (float)sample, (float)(SAMPLES + sample));
    dataset_close(dataset);
    free(columns);
    free(zeros);
}

static void only_compressed_arrays_need_a_temporary_file(void **state)
{
    (void)state;
    const struct stored arrays[] = {inputs, labels, {NULL}};
    char *before = getenv("TMPDIR") ? heap_string(getenv("TMPDIR")) : NULL;
    static const uint8_t many[4096];
    struct stored zeros[] = {
        {"x_train", "|u1", "2048, 2", many, 4096}, {"y_train", "|u1", "2048,", many, 2048}, {NULL}};
    const char *path = stored_npz(arrays, false);
    setenv("TMPDIR", scratch_path("absent"), 1);
    dataset_close(must_open(path, PAIRS));
    struct error err;
    assert_null(try_open(stored_npz(zeros, true), PAIRS, 0, &err));
    assert_contains(err.message, "absent: No such file or directory; set TMPDIR");
    if (before)
        setenv("TMPDIR", before, 1);
    else
        unsetenv("TMPDIR");
    free(before);
}

/* Plays rank 0 of two, which has unpacked the array and offers this ticket. */
static void *gather_with_leader(const void *ticket, const void *data, size_t bytes)
{
    char *both = NEW(char, 2 * bytes);
    if (bytes == sizeof(struct blob_ticket))
        memcpy(both, ticket, bytes);
    memcpy(both + bytes, data, bytes);
    return both;
}

static void a_rank_borrows_its_hosts_copy_or_makes_one(void **state)
{
    (void)state;
    struct stored columns = inputs;
    columns.fortran_order = true;
    const char *path = stored_npy("columns", &columns);
    struct error err;
    struct blob leaders;
    const float rows[] = {1, 3, 2, 4};
    assert_ok(blob_create(&leaders, sizeof rows, true, &err) &&
                  blob_write(&leaders, 0, rows, sizeof rows, &err),
              &err);
    for (unsigned hidden = 0; hidden < 2; hidden++) {
        struct blob_ticket ticket = blob_lend(&leaders);
        ticket.inode += hidden;
        struct crew crew = {.rank = 1, .size = 2, .context = &ticket, .gather = gather_with_leader};
        struct data_array array = {0};
        float read[4];
        assert_ok(stream_open_file(&array.stream, path, &err) && npy_read_header(&array, &err) &&
                      load_array(&array, &crew, &(struct duty){true, 1, 2, 0}, 0, &err) &&
                      array_read(&array, 0, 2, read, &err),
                  &err);
        assert_memory_equal(read, rows, sizeof rows);
        assert_int_equal(blob_lend(&array.parts[0].blob).inode == blob_lend(&leaders).inode,
                         !hidden);
        array_free(&array);
    }
    blob_close(&leaders);
}

static void a_file_that_changes_is_an_error(void **state)
{
    (void)state;
    const char *x = stored_npy("changing", &inputs);
    stored_npy("changing", &labels);
    struct dataset *dataset = must_open(x, PAIRS);
    stored_npy("changing", &(struct stored){"y_train", "|u1", "2,", ELEMENTS(uint8_t, 2, 200)});
    assert_int_equal(truncate(x, (off_t)file_size(x) - 1), 0);
    struct dataset_scratch *scratch = dataset_scratch_create(dataset);
    for (int port = 0; port < 2; port++) {
        float values[2];
        struct error err;
        assert_false(
            dataset_read(dataset, scratch, port, &(struct pick){SPLIT_TRAIN, 1}, values, &err));
        assert_contains(err.message, port ? "sample 1 has changed" : "has become shorter");
    }
    free(scratch);
    dataset_close(dataset);
}

static void the_digest_follows_every_byte(void **state)
{
    (void)state;
    struct dataset *dataset = must_open(NPZ(inputs, labels), PAIRS);
    uint64_t digest = dataset_digest(dataset);
    dataset_close(dataset);
    const struct stored others[][2] = {
        {{"x_train", "<f4", "2, 2", ELEMENTS(float, 3, 4, 1, 2)}, labels},
        {inputs, {"y_train", "|u1", "2,", ELEMENTS(uint8_t, 2, 1)}},
        {{"x_train", "<f4", "2, 2", ELEMENTS(float, 1, 3, 2, 4), true}, labels}};
    for (int i = 0; i < COUNT_OF(others); i++) {
        dataset = must_open(NPZ(others[i][0], others[i][1]), PAIRS);
        assert_int_equal(dataset_digest(dataset) == digest, others[i][0].fortran_order);
        dataset_close(dataset);
    }
}

static void refuses_sizes_that_a_file_cannot_hold(void **state)
{
    (void)state;
    static const uint8_t zeros[4096];
    struct stored claim = {"x_train", "|u1", "2000000000, 2", zeros, sizeof zeros};
    struct file_bytes file = stored_bytes(NPZ(claim, labels));
    /* The member's unpacked size, in the archive's directory. */
    memset((char *)memmem(file.data, file.size, "PK\1\2", 4) + 24, 0xf0, 4);
    assert_data_refused(scratch_write("bomb.npz", file.data, file.size), PAIRS,
                        "over 1032 times its size");
    free(file.data);

    claim.key = "train-images-idx3-ubyte.gz";
    assert_data_refused(stored_idx("bomb", 0x08, &claim), PAIRS, "cut off");
    assert_data_refused(scratch_write("x_train.npy", "\x93NUMPY\2\0\xff\xff\xff\xff{", 13), PAIRS,
                        "header is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_array_takes_no_memory),
        cmocka_unit_test(only_samples_past_the_mapped_bytes_take_a_system_call),
        cmocka_unit_test(a_mapped_file_that_shrinks_is_an_error_in_every_thread),
        cmocka_unit_test(reorders_a_large_array_through_a_file),
        cmocka_unit_test(only_compressed_arrays_need_a_temporary_file),
        cmocka_unit_test(a_rank_borrows_its_hosts_copy_or_makes_one),
        cmocka_unit_test(a_file_that_changes_is_an_error),
        cmocka_unit_test(the_digest_follows_every_byte),
        cmocka_unit_test(refuses_sizes_that_a_file_cannot_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
