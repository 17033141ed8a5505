/* The .hpf file. */
#include "base/json.h"
#include "graph/file/file.h"
#include "graph/rewrites/rewrite.h"
#include "tests/db/stored.h"

#include <stdlib.h>
#include <string.h>

static const char *every_op(void)
{
    return unpack("tests/fixtures/every_op.hpf.gz", "every_op.hpf");
}

static struct file_bytes bytes_of(const char *path)
{
    struct error err;
    struct file_bytes bytes;
    assert_ok(file_read(path, SIZE_MAX / 2, &bytes, &err), &err);
    return bytes;
}

/* Reads all arrays, and writes them to `to` unless that is NULL. */
static bool copy_arrays(struct weights_file *from, struct weights_file *to, struct error *err)
{
    const struct graph *graph = from->graph;
    bool ok = true;
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++) {
            bool trains = weight_is_optimized(&graph->weights[w], unit);
            int states = trains ? optimizer_state_count(&from->state.optimizer) : 0;
            struct weight_slice slice = weight_values(graph, w);
            float *values = NEW(float, slice.count);
            for (; ok && graph->weights[w].original == w && slice.array <= states; slice.array++)
                ok = from->calls->read(from, slice, values, err) &&
                     (!to || to->calls->write(to, slice, values, err));
            free(values);
        }
    return ok;
}

/* Versions of Jansson spell one number with different digits, so the headers are compared parsed.
 */
static void assert_same_file(struct file_bytes a, struct file_bytes b)
{
    const char *header_a = strchr(a.data, '\n') + 1;
    const char *header_b = strchr(b.data, '\n') + 1;
    const char *arrays_a = strchr(header_a, '\n');
    const char *arrays_b = strchr(header_b, '\n');
    assert_memory_equal(a.data, b.data, (size_t)(header_a - a.data));
    json_t *json_a = json_loadb(header_a, (size_t)(arrays_a - header_a), 0, NULL);
    json_t *json_b = json_loadb(header_b, (size_t)(arrays_b - header_b), 0, NULL);
    assert_true(json_equal(json_a, json_b));
    assert_int_equal(a.data + a.size - arrays_a, b.data + b.size - arrays_b);
    assert_memory_equal(arrays_a, arrays_b, (size_t)(a.data + a.size - arrays_a));
    json_decref(json_a);
    json_decref(json_b);
}

static void a_fused_model_is_written_back_as_it_was(void **state)
{
    (void)state;
    struct error err;
    struct model model;
    const char *path = every_op();
    assert_ok(hpf_file_read_model(path, &model, &err), &err);
    int unfused = model.graph.unit_count;
    graph_rewrite(&model.graph, all_rewrites);
    assert_true(model.graph.unit_count < unfused);

    struct weights_file *from = hpf_file_open(path, &model.graph, &err);
    assert_ok(from, &err);
    assert_int_equal(from->state.steps, 2);
    struct weights_file *to =
        hpf_file_create(scratch_path("again.hpf"), &model.graph, "", &from->state, &err);
    assert_ok(to && copy_arrays(from, to, &err) && to->calls->publish(to, &err), &err);
    struct file_bytes old = bytes_of(path);
    struct file_bytes new = bytes_of(scratch_path("again.hpf"));
    assert_same_file(old, new);
    free(old.data);
    free(new.data);
    weights_file_close(from);
    weights_file_close(to);
    model_free(&model);
}

static bool reads_whole(const char *path, struct error *err)
{
    struct model model;
    if (!hpf_file_read_model(path, &model, err))
        return false;
    struct weights_file *file = hpf_file_open(path, &model.graph, err);
    bool ok = file && copy_arrays(file, NULL, err);
    weights_file_close(file);
    model_free(&model);
    return ok;
}

static void any_cut_and_any_changed_value_is_refused(void **state)
{
    (void)state;
    struct error err;
    struct dice dice = {.seed = 1};
    struct file_bytes file = bytes_of(every_op());
    int size = (int)file.size;
    int arrays = (int)(strchr(strchr(file.data, '\n') + 1, '\n') + 1 - file.data);
    for (int trial = 0; trial < 12; trial++) {
        size_t kept = (size_t)dice_roll(&dice, arrays, size - 1);
        assert_refused(reads_whole(scratch_write("cut.hpf", file.data, kept), &err), &err,
                       "it may be cut off");
        int at = trial ? dice_roll(&dice, arrays, size - 1) : arrays;
        file.data[at] ^= 1;
        assert_refused(reads_whole(scratch_write("bit.hpf", file.data, file.size), &err), &err,
                       "checksum");
        file.data[at] ^= 1;
    }
    free(file.data);
}

/* A small model without values, in which `old` is replaced by `new`. */
static const char *small_file(const char *old, const char *new)
{
    static const char small[] =
        "hpf model 1\n{'optimizer': {'name': 'sgd', 'learning_rate': 0.1}, "
        "'layers': [{'name': 'd'}], "
        "'weights': [{'name': 'kernel', 'layer': 0, 'shape': [3, 2], "
        "'initializer': {'distribution': 'normal', 'parameters': [0, 1]}}], "
        "'units': [{'op': 'input', 'layer': 0, 'settings': {'shape': [3]}}, "
        "{'op': 'dense', 'layer': 0, 'inputs': [0], 'settings': {'units': 2}, 'weights': [0]}, "
        "{'op': 'loss', 'layer': 0, 'inputs': [1], "
        "'settings': {'function': 'mean_squared_error', 'weight': 1}}]}\n";
    const char *at = strstr(small, old);
    assert_non_null(at);
    char *text = text_format("%.*s%s%s....", (int)(at - small), small, new, at + strlen(old));
    size_t size = strlen(text);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    memset(text + size - 4, 0, 4); /* the checksum of no constants */
    const char *path = scratch_write("small.hpf", text, size);
    free(text);
    return path;
}

static void a_model_without_units_is_refused(void **state)
{
    (void)state;
    static const char empty[] = "hpf model 1\n{\"optimizer\": {\"name\": \"sgd\"}, \"layers\": [], "
                                "\"weights\": [], \"units\": []}\n\0\0\0";
    struct error err;
    struct model model;
    const char *path = scratch_write("empty.hpf", empty, sizeof empty);
    assert_refused(hpf_file_read_model(path, &model, &err), &err, "it has no units");
}

static void a_faulty_header_is_refused_with_the_fault_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"model 1", "model 2", "use a newer hpf"},
        {"1\n", "1\r\n", "text mode"},
        {"'layers'", "'layers", "is not JSON"},
        {"'layers'", "'colour': 1, 'layers'", "colour"},
        {"'sgd'", "'lion'", "the optimizer: 'name' must be one of"},
        {"0.1", "-0.1", "not negative"},
        {"'dense'", "'dence'", "unit 1: there is no op 'dence'"},
        {"'units': 2", "'unit': 2", "unit 1: dense: it has no setting 'unit'"},
        {"'units': 2", "'units': 2.5", "'units' must be a whole number"},
        {"[3, 2]", "[2, 3]", "unit 1: dense: its kernel must be"},
        {"'inputs': [0]", "'inputs': [1]", "unit 1: dense"},
        {"'inputs': [1]", "'inputs': [0]", "unit 1: no loss depends on it"},
        {"'shape': [3]", "'shape': [3], 'port': 1", "ports that count from 0"},
        {"'shape': [3]", "'shape': [1048576, 1048577]", "unit 0: input"},
        {"'shape': [3]}}",
         "'shape': [3, 4]}}, {'op': 'resize', 'layer': 0, 'inputs': [0], "
         "'settings': {'size': [1], 'before': [1073741824], 'sides': [2]}}",
         "unit 1: resize: its padded input"},
        {"'normal'", "''", "weight 0: its initializer needs a distribution"},
        {"'layers'", "'steps': 3, 'layers'", "0 without values"},
        {"'layers'", "'values': true, 'layers'", "it may be cut off"},
    };
    struct error err;
    struct model model;
    assert_ok(hpf_file_read_model(small_file("", ""), &model, &err), &err);
    assert_int_equal(graph_parameters(&model.graph), 6);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model other;
        assert_refused(hpf_file_read_model(small_file(cases[i][0], cases[i][1]), &other, &err),
                       &err, cases[i][2]);
        assert_contains(err.message, "small.hpf");
    }
    assert_refused(hpf_file_open(every_op(), &model.graph, &err), &err,
                   "for another model: it has no weight 'd/kernel'");
    assert_refused(hpf_file_open(small_file("", ""), &model.graph, &err), &err, "without weights");
    model_free(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fused_model_is_written_back_as_it_was),
        cmocka_unit_test(any_cut_and_any_changed_value_is_refused),
        cmocka_unit_test(a_model_without_units_is_refused),
        cmocka_unit_test(a_faulty_header_is_refused_with_the_fault_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
