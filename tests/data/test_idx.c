#include "tests/data/data_files.h"

#include <stdlib.h>

#define IMAGES asking_for(SHAPE(1, 2, 1), SHAPE(10))

enum { UNSIGNED_BYTE = 0x08 };

static const char *write_images(const char *folder, const char *name)
{
    struct stored images = {name, NULL, "2, 1, 2", ELEMENTS(uint8_t, 0, 51, 102, 255)};
    return stored_idx(folder, UNSIGNED_BYTE, &images);
}

static const char *write_labels(const char *folder, const char *name, uint8_t last)
{
    struct stored labels = {name, NULL, "2", ELEMENTS(uint8_t, 9, last)};
    return stored_idx(folder, UNSIGNED_BYTE, &labels);
}

static void assert_last_sample(const char *path, enum split split, float label)
{
    struct dataset *dataset = must_open(path, IMAGES);
    assert_int_equal(dataset_samples(dataset, split), 2);
    assert_input(dataset, split, 1, 0.4F, 1);
    assert_target(dataset, split, 1, label);
    dataset_close(dataset);
}

static void reads_the_usual_names(void **state)
{
    (void)state;
    static const char *const sets[][5] = {
        {"mnist", "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz",
         "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"},
        {"dotted", "train-images.idx3-ubyte", "train-labels.idx1-ubyte", "t10k-images.idx3-ubyte",
         "t10k-labels.idx1-ubyte"},
        {"emnist", "emnist-digits-train-images-idx3-ubyte",
         "emnist-digits-train-labels-idx1-ubyte.gz", "emnist-digits-test-images-idx3-ubyte",
         "emnist-digits-test-labels-idx1-ubyte"},
    };
    for (int i = 0; i < COUNT_OF(sets); i++) {
        const char *folder = sets[i][0];
        const char *member = write_images(folder, sets[i][1]);
        write_labels(folder, sets[i][2], 3);
        assert_last_sample(member, SPLIT_TRAIN, 3);
        write_images(folder, sets[i][3]);
        assert_data_refused(scratch_path(folder), IMAGES, "t10k-labels-idx1-ubyte");
        write_labels(folder, sets[i][4], 4);
        assert_last_sample(scratch_path(folder), SPLIT_TRAIN, 3);
        assert_last_sample(scratch_path(folder), SPLIT_TEST, 4);
    }
}

static void passes_over_what_archives_leave_behind(void **state)
{
    (void)state;
    write_images("unpacked", "train-images.idx3-ubyte");
    write_labels("unpacked", "train-labels-idx1-ubyte", 1);
    write_labels("unpacked", "train-labels-idx1-ubyte.gz", 2);
    scratch_write("unpacked/._train-labels-idx1-ubyte", "fork", 4);
    struct error err;
    assert_ok(file_make_folder(scratch_path("unpacked/train-images-idx3-ubyte"), &err), &err);
    assert_last_sample(scratch_path("unpacked"), SPLIT_TRAIN, 1);
}

static void a_file_picks_one_of_several_sets(void **state)
{
    (void)state;
    write_images("both", "emnist-digits-train-images-idx3-ubyte");
    write_labels("both", "emnist-digits-train-labels-idx1-ubyte", 5);
    const char *letters = write_images("both", "emnist-letters-train-images-idx3-ubyte");
    write_labels("both", "emnist-letters-train-labels-idx1-ubyte", 6);
    assert_data_refused(scratch_path("both"), IMAGES, "several data sets");
    assert_last_sample(letters, SPLIT_TRAIN, 6);
}

static void reads_every_element_type(void **state)
{
    (void)state;
    const struct {
        uint8_t type;
        const void *bytes;
        size_t size;
    } minus_two_and_zero[] = {
        {0x09, "\xfe\0", 2},
        {0x0b, "\xff\xfe\0\0", 4},
        {0x0c, "\xff\xff\xff\xfe\0\0\0\0", 8},
        {0x0d, "\xc0\0\0\0\0\0\0\0", 8},
        {0x0e, "\xc0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 16},
    };
    write_labels("types", "train-labels-idx1-ubyte", 0);
    for (int i = 0; i < COUNT_OF(minus_two_and_zero); i++) {
        struct stored images = {"train-images-idx3-ubyte", NULL, "2, 1, 1",
                                minus_two_and_zero[i].bytes, minus_two_and_zero[i].size};
        const char *path = stored_idx("types", minus_two_and_zero[i].type, &images);
        struct dataset *dataset = must_open(path, asking_for(SHAPE(1), SHAPE(10)));
        assert_input(dataset, SPLIT_TRAIN, 0, -2);
        assert_input(dataset, SPLIT_TRAIN, 1, 0);
        dataset_close(dataset);
    }
}

static void refuses_a_file_cut_off_anywhere(void **state)
{
    (void)state;
    static const char *const names[] = {"cut/train-images-idx3-ubyte.gz",
                                        "cut/train-images-idx3-ubyte"};
    write_labels("cut", "train-labels-idx1-ubyte", 0);
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct file_bytes file = stored_bytes(write_images(".", names[i]));
        for (size_t size = 1; size < file.size; size++)
            assert_data_refused(scratch_write(names[i], file.data, size), IMAGES, "cut off");
        free(file.data);
    }
}

static void refuses_damaged_and_foreign_files(void **state)
{
    (void)state;
    const char *name = "bad/train-images-idx3-ubyte.gz";
    write_labels("bad", "t10k-labels-idx1-ubyte", 0);
    assert_data_refused(scratch_path("bad"), IMAGES, "no train-images-idx3-ubyte");
    write_images("bad", "t10k-images-idx3-ubyte");
    write_labels("bad", "train-labels-idx1-ubyte", 0);

    struct file_bytes file = stored_bytes(write_images(".", name));
    file.data[file.size - 8] ^= 1; /* the checksum */
    assert_data_refused(scratch_write(name, file.data, file.size), IMAGES, "damaged");
    free(file.data);
    assert_data_refused(scratch_write(name, "<html>404", 9), IMAGES, "not an IDX file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_usual_names),
        cmocka_unit_test(passes_over_what_archives_leave_behind),
        cmocka_unit_test(a_file_picks_one_of_several_sets),
        cmocka_unit_test(reads_every_element_type),
        cmocka_unit_test(refuses_a_file_cut_off_anywhere),
        cmocka_unit_test(refuses_damaged_and_foreign_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
