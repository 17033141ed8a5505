/* A weight that is larger than the memory which moving it may take. */
#include "base/process.h"
#include "study/model_files.h"
#include "tests/keras/model_files.h"

#include <stdlib.h>

/* Its slices end within rows. */
enum { ROWS = 2100, COLUMNS = 3000 };

static struct model model;
static float values[WEIGHT_SLICE_FLOATS];

static int read_model(void **state)
{
    (void)state;
    struct error err;
    const char *path = COMPILED("'loss': 'mse', 'optimizer': 'sgd'", INPUT("2100"),
                                LAYER("Dense", "'units': 3000, 'use_bias': false"));
    assert_ok(keras_read(path, &no_overrides, &model, &err), &err);
    graph_finish(&model.graph, 0);
    return 0;
}

static int free_model(void **state)
{
    (void)state;
    model_free(&model);
    return 0;
}

static void save(const char *path)
{
    struct error err;
    struct stored_model stored = {.config = model.config};
    struct weights_files files = model_files_for(&model.graph, &stored);
    struct weights_file *file = files.create(files.model, path, &model.graph, "",
                                             &(struct optimizer_state){model.optimizer}, &err);
    assert_ok(file, &err);
    for (struct weight_slice slice = weight_slice_first(&model.graph, 0, 0); slice.count;
         slice = weight_slice_next(&model.graph, slice)) {
        for (size_t i = 0; i < slice.count; i++)
            values[i] = (float)(slice.first + i);
        assert_ok(file->calls->write(file, slice, values, &err), &err);
    }
    assert_ok(file->calls->publish(file, &err), &err);
    weights_file_close(file);
}

static int64_t store(const char *path, const char *database)
{
    struct error err;
    struct weights_file *file = model_files_open(path, &model.graph, &err);
    assert_ok(file, &err);
    struct database *db = database_begin(database, &err);
    assert_ok(db, &err);
    int64_t id = store_model_file(db, &model.graph, &model, file);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
    weights_file_close(file);
    return id;
}

static void assert_stored(const char *database, int64_t id)
{
    struct error err;
    struct stored_model stored;
    struct database *db = database_open_files(database, &err);
    assert_ok(db, &err);
    load_model_file(db, id, &model.graph, &stored);
    size_t right = 0;
    for (struct weight_slice slice = weight_slice_first(&model.graph, 0, 0); slice.count;
         slice = weight_slice_next(&model.graph, slice)) {
        assert_ok(stored.read_weight(&stored, slice, values, &err), &err);
        for (size_t i = 0; i < slice.count; i++)
            right += values[i] == (float)(slice.first + i);
    }
    assert_int_equal(right, ROWS * COLUMNS);
    stored_model_free(&stored);
    database_close(db);
}

static void passes_through_each_file_and_the_database(void **state)
{
    (void)state;
    static const char *const names[] = {"large.keras", "large.h5", "large.hpf"};
    const char *database = scratch_path("large.db");
    process_reset_peak();
    size_t before = process_peak_bytes();
    for (int i = 0; i < COUNT_OF(names); i++) {
        save(scratch_path(names[i]));
        /* Equal weights are stored once. */
        assert_int_equal(store(scratch_path(names[i]), database), 1);
    }
    assert_stored(database, 1);
    size_t taken = process_peak_bytes() - before;
#ifdef __SANITIZE_ADDRESS__
    taken = 0; /* it keeps what is freed */
#endif
    assert_true(taken < sizeof(float[ROWS][COLUMNS]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_through_each_file_and_the_database),
    };
    return cmocka_run_group_tests(tests, read_model, free_model);
}
