#include "tests/data/data_files.h"

#include <stdlib.h>

enum { PLANE = 32 * 32, IMAGE = 3 * PLANE };

static uint8_t pixel(int record, int channel, int place)
{
    return (uint8_t)(record * 31 + channel * 67 + place * 7);
}

/* Record r has the last label r, and in CIFAR-100 the coarse label r + 10. */
static const char *write_records(const char *folder, const char *name, int labels, int first,
                                 int count)
{
    struct error err;
    assert_ok(file_make_folder(scratch_path(folder), &err), &err);
    uint8_t *bytes = NEW(uint8_t, count * (labels + IMAGE));
    size_t size = 0;
    for (int record = first; record < first + count; record++) {
        for (int label = labels - 1; label >= 0; label--)
            bytes[size++] = (uint8_t)(record + 10 * label);
        for (int i = 0; i < IMAGE; i++)
            bytes[size++] = pixel(record, i / PLANE, i % PLANE);
    }
    char *file = text_format("%s/%s", folder, name);
    const char *path = scratch_write(file, bytes, size);
    free(file);
    free(bytes);
    return path;
}

static void assert_image(const struct dataset *dataset, struct pick pick, int record, bool planar)
{
    float expected[IMAGE];
    for (int i = 0; i < IMAGE; i++)
        expected[i] =
            (float)(planar ? pixel(record, i / PLANE, i % PLANE) : pixel(record, i % 3, i / 3)) /
            255;
    assert_sample(dataset, 0, pick, expected, sizeof expected);
}

static void reads_cifar_10_across_its_files(void **state)
{
    (void)state;
    const char *folder = "ten/cifar-10-batches-bin";
    write_records(folder, "data_batch_1.bin", 1, 0, 3);
    write_records(folder, "data_batch_2.bin", 1, 3, 1);
    write_records(folder, "data_batch_5.bin", 1, 4, 2);
    write_records(folder, "test_batch.bin", 1, 8, 2);
    scratch_write("ten/cifar-10-batches-bin/batches.meta.txt", "airplane\r\nautomobile\n\n", 22);
    for (int planar = 0; planar < 2; planar++) {
        struct asking asking = asking_for(planar ? SHAPE(3, 32, 32) : SHAPE(32, 32, 3), SHAPE(10));
        asking.ports[0].channels_first = planar;
        struct dataset *dataset = must_open(scratch_path(planar ? "ten" : folder), asking);
        assert_int_equal(dataset_samples(dataset, SPLIT_TRAIN), 6);
        for (int record = 0; record < 6; record++) {
            assert_image(dataset, (struct pick){SPLIT_TRAIN, record}, record, planar);
            assert_target(dataset, SPLIT_TRAIN, record, (float)record);
        }
        assert_image(dataset, (struct pick){SPLIT_TEST, 1}, 9, planar);
        assert_string_equal(dataset_class_name(dataset, 1), "automobile");
        assert_null(dataset_class_name(dataset, 2));
        assert_described(dataset, "data_batch_4.bin is missing");
        dataset_close(dataset);
    }
}

static void twenty_outputs_take_the_coarse_labels(void **state)
{
    (void)state;
    const char *path = write_records("hundred", "train.bin", 2, 1, 2);
    for (int coarse = 0; coarse < 2; coarse++) {
        struct dataset *dataset =
            must_open(path, asking_for(SHAPE(32, 32, 3), SHAPE(coarse ? 20 : 100)));
        assert_image(dataset, (struct pick){SPLIT_TRAIN, 1}, 2, false);
        assert_target(dataset, SPLIT_TRAIN, 1, coarse ? 12 : 2);
        dataset_close(dataset);
    }
}

static void refuses_what_is_not_cifar(void **state)
{
    (void)state;
    struct asking asking = asking_for(SHAPE(32, 32, 3), SHAPE(10));
    assert_data_refused(write_records("cut", "data_batch_1.bin", 2, 0, 2), asking,
                        "3073-byte records");
    write_records("python", "data_batch_1", 1, 0, 1);
    assert_data_refused(scratch_path("python"), asking, "Python version");
    write_records("fine", "train.bin", 2, 9, 2);
    assert_data_refused(scratch_path("fine"), asking, "the label 10 is outside");
    assert_data_refused(scratch_path("fine"), asking_for(SHAPE(28, 28, 1), SHAPE(100)),
                        "(2, 32, 32, 3)");
    write_records("fine", "test_batch.bin", 1, 0, 1);
    assert_data_refused(scratch_path("fine"), asking, "it holds both");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_cifar_10_across_its_files),
        cmocka_unit_test(twenty_outputs_take_the_coarse_labels),
        cmocka_unit_test(refuses_what_is_not_cifar),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
