/* Processes that need only a run of each sample. */
#include "base/numbers.h"
#include "base/random.h"
#include "tests/data/data_files.h"

#include <math.h>
#include <stdlib.h>

/* A sample has several pieces for reading, and several blocks for the check. */
enum { SAMPLES = 2, ROWS = 70001, CLASSES = 3 };

static float inputs[SAMPLES][ROWS], row_weights[SAMPLES][ROWS], one_hot[SAMPLES][ROWS][CLASSES];
static uint8_t numbers[SAMPLES][ROWS];

static int fill_arrays(void **state)
{
    (void)state;
    for (int n = 0; n < SAMPLES; n++)
        for (int row = 0; row < ROWS; row++) {
            inputs[n][row] = (float)(n * ROWS + row);
            row_weights[n][row] = (float)(row % 7);
            numbers[n][row] = (uint8_t)(random_bits((uint64_t)n, (uint64_t)row) % CLASSES);
            one_hot[n][row][numbers[n][row]] = 1;
        }
    return 0;
}

static const struct stored x = {"x_train", "<f4", "2, 70001", inputs, sizeof inputs};
static const struct stored labels[] = {{"y_train", "|u1", "2, 70001", numbers, sizeof numbers},
                                       {"y_train", "<f4", "2, 70001, 3", one_hot, sizeof one_hot}};

static const char *store(struct stored y, struct stored w)
{
    return stored_npz((const struct stored[]){x, y, w, {NULL}}, false);
}

static void gives_runs_of_inputs_and_of_labels_in_either_form(void **state)
{
    (void)state;
    const struct data_run rows = {3, 69000};
    const struct data_run within_rows = {4, 200003};
    for (int stored = 0; stored < 2; stored++)
        for (int takes_classes = 0; takes_classes < 2; takes_classes++) {
            struct asking asking = asking_for(SHAPE(ROWS), SHAPE(ROWS, CLASSES));
            asking.ports[0].run = rows;
            asking.ports[1].takes_classes = takes_classes;
            asking.ports[1].run = takes_classes ? rows : within_rows;
            struct dataset *dataset = must_open(store(labels[stored], (struct stored){0}), asking);
            struct pick pick = {SPLIT_TRAIN, 1};
            dataset_warm(dataset, SPLIT_TRAIN, 1);
            assert_sample(dataset, 0, pick, inputs[1] + rows.first, rows.count * sizeof(float));
            static float classes[ROWS];
            for (size_t i = 0; i < rows.count; i++)
                classes[i] = numbers[1][rows.first + i];
            assert_sample(dataset, 1, pick,
                          takes_classes ? classes : (float *)one_hot[1] + within_rows.first,
                          asking.ports[1].run.count * sizeof(float));
            dataset_close(dataset);
        }
}

static void weighs_a_run_of_rows(void **state)
{
    (void)state;
    const struct data_run rows = {5, 69000};
    const struct stored weights[] = {
        {"w_train", "<f4", "2,", ELEMENTS(float, 1, 3)},
        {"w_train", "<f4", "2, 70001", row_weights, sizeof row_weights}};
    struct asking asking = asking_for(SHAPE(ROWS), SHAPE(ROWS, CLASSES));
    asking.ports[1].takes_classes = false;
    asking.ports[2] = (struct data_port){SHAPE(ROWS), .is_target = true, .is_weight = true,
                                         .needed = true, .run = rows};
    asking.request.port_count = 3;
    asking.request.weight_count = 1;
    TEXT_SET(asking.request.options.class_weights, "1=10");
    for (int by_row = 0; by_row < 2; by_row++) {
        struct dataset *dataset = must_open(store(labels[0], weights[by_row]), asking);
        assert_int_equal(dataset_weight_count(dataset, 0, SPLIT_TRAIN, false),
                         by_row ? rows.count : 1);
        assert_int_equal(dataset_weight_count(dataset, 0, SPLIT_TRAIN, true), rows.count);
        struct dataset_scratch *scratch = dataset_scratch_create(dataset);
        float *got = NEW(float, rows.count);
        struct pick pick = {SPLIT_TRAIN, 1, .augmented = true};
        struct error err;
        assert_ok(dataset_weigh(dataset, scratch, 0, &pick, got, &err), &err);
        for (size_t i = 0, row = rows.first; i < rows.count; i++, row++)
            assert_near(got[i],
                        (by_row ? row_weights[1][row] : 3) * (numbers[1][row] == 1 ? 10.0 : 1), 0);
        free(got);
        free(scratch);
        dataset_close(dataset);
    }
}

static void the_check_covers_what_other_processes_read(void **state)
{
    (void)state;
    struct asking asking = asking_for(SHAPE(ROWS), SHAPE(ROWS, CLASSES));
    asking.ports[0].run = asking.ports[1].run = (struct data_run){0, 1};
    float kept = inputs[1][ROWS - 1];
    inputs[1][ROWS - 1] = NAN;
    const char *path = store(labels[1], (struct stored){0});
    inputs[1][ROWS - 1] = kept;
    assert_data_refused(path, asking, "x_train: sample 1: it has a value that is NaN");
}

static void cuts_the_run_from_a_decoded_and_moved_image(void **state)
{
    (void)state;
    struct asking asking = asking_for(SHAPE(8, 8, 3), SHAPE(10));
    for (int shift = 0; shift < 3; shift += 2) {
        asking.request.options.shift = shift;
        asking.ports[0].run = (struct data_run){0};
        struct dataset *whole = must_open("tests/fixtures/images", asking);
        asking.ports[0].run = (struct data_run){50, 70};
        struct dataset *part = must_open("tests/fixtures/images", asking);
        float image[8 * 8 * 3];
        struct pick pick = {SPLIT_TRAIN, 1, .augmented = true};
        read_sample(whole, 0, pick, image);
        assert_sample(part, 0, pick, image + 50, 70 * sizeof(float));
        assert_true(dataset_digest(whole) == dataset_digest(part));
        dataset_close(whole);
        dataset_close(part);
    }
}

/* No machine could hold these samples. */
static void synthetic_samples_take_no_memory_of_their_size(void **state)
{
    (void)state;
    enum { SIDE = 1 << 19 };
    struct asking asking = asking_for(SHAPE(SIDE, SIDE, 4), SHAPE(SIDE, SIDE, 2));
    asking.request.ports = asking.ports;
    asking.ports[1].takes_classes = false;
    asking.ports[0].run = asking.ports[1].run = (struct data_run){(size_t)1 << 38, 64};
    struct dataset *dataset = dataset_synthetic(&asking.request, 4);
    float values[64];
    read_sample(dataset, 0, (struct pick){SPLIT_TRAIN, 3}, values);
    for (int i = 0; i < 64; i++)
        assert_near(values[i], 0.5, 0.5);
    read_sample(dataset, 1, (struct pick){SPLIT_TRAIN, 3}, values);
    for (int i = 0; i < 64; i += 2)
        assert_near(values[i] + values[i + 1], 1, 0);
    dataset_close(dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_runs_of_inputs_and_of_labels_in_either_form),
        cmocka_unit_test(weighs_a_run_of_rows),
        cmocka_unit_test(the_check_covers_what_other_processes_read),
        cmocka_unit_test(cuts_the_run_from_a_decoded_and_moved_image),
        cmocka_unit_test(synthetic_samples_take_no_memory_of_their_size),
    };
    return cmocka_run_group_tests(tests, fill_arrays, NULL);
}
