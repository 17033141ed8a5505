/* The reader of .hpf files. An input is a whole file, or just a header, which then gets constants.
 *
 * Such a file can ask for settings that no Keras layer gives. So every kernel runs each small unit
 * of a graph that is accepted, on buffers of exactly the size that it may use. */
#include "base/names.h"
#include "graph/file/file.h"
#include "graph/ops/builder.h"
#include "graph/rewrites/rewrite.h"
#include "kernels/engine/instance.h"
#include "kernels/engine/registry.h"
#include "tests/fuzz/models.h"
#include "tests/weights_file.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { SAMPLES = 2, MOST_OPERANDS = 16, MOST_BYTES = 1 << 18, MOST_BLOCKS = 256 };

struct blocks {
    void *items[MOST_BLOCKS];
    int count;
    bool too_large;
};

static void *take(struct blocks *blocks, size_t bytes)
{
    blocks->too_large |= bytes > MOST_BYTES;
    void *block = NULL;
    if (blocks->too_large || posix_memalign(&block, 64, bytes) != 0)
        return NULL;
    blocks->items[blocks->count++] = block;
    return memset(block, 0, bytes);
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    (void)batch, (void)unit;
    *values = 0;
}

static void run_pass(const struct instance *instance, const struct kernel_spec *spec,
                     struct blocks *blocks, void *saved)
{
    const struct unit *unit = spec->unit;
    struct totals totals = {0};
    struct batch batch = {.samples = SAMPLES,
                          .global_samples = SAMPLES,
                          .training = true,
                          .exchange = {.fetch = fetch},
                          .totals = &totals};
    struct kernel_input in[MOST_OPERANDS] = {0};
    struct kernel_output out[OP_MAX_OUTPUTS] = {0};
    struct kernel_call call = {.graph = spec->graph,
                               .unit = unit,
                               .simd = spec->simd,
                               .batch = &batch,
                               .samples = SAMPLES,
                               .in = in,
                               .out = out,
                               .saved = saved,
                               .cache = take(blocks, instance->traits.needs.cache_bytes),
                               .scratch = take(blocks, instance->traits.needs.scratch_bytes)};
    for (int i = 0; i < unit_operand_count(unit); i++) {
        const struct tensor *tensor = spec->graph->tensors[unit_operand(unit, i)];
        size_t bytes = tensor_bytes(tensor, SAMPLES);
        in[i] = (struct kernel_input){.shape = &tensor->shape, .x = take(blocks, bytes)};
        if (spec->pass == PASS_BACKWARD && tensor->needs_gradient)
            in[i].dx = take(blocks, bytes);
    }
    for (int i = 0; i < unit->output_count; i++) {
        size_t bytes = tensor_bytes(&unit->outputs[i], SAMPLES);
        out[i] = (struct kernel_output){.shape = &unit->outputs[i].shape, .y = take(blocks, bytes)};
        if (spec->pass != PASS_FORWARD)
            out[i].dy = take(blocks, bytes);
    }
    for (int w = 0; w < unit->weight_count; w++) {
        size_t bytes = weight_stride(&spec->graph->weights[unit->first_weight + w]) * sizeof(float);
        call.weights[w] = take(blocks, bytes);
        call.gradients[w] = unit->frozen ? NULL : take(blocks, bytes);
    }
    call.residual = in[unit->input_count].x;
    if (!blocks->too_large)
        instance_run(instance, &call);
}

static void run_kernel(const struct graph *graph, const struct unit *unit,
                       const struct kernel *kernel)
{
    struct kernel_spec spec = {
        .graph = graph, .unit = unit, .samples = SAMPLES, .threads = 1, .simd = simd_select(0)};
    struct blocks blocks = {0};
    struct instance instance;
    void *saved = NULL;
    for (; spec.pass < PASS_COUNT && instance_has_work(graph, unit, spec.pass) &&
           instance_create(&instance, kernel, &spec);
         spec.pass++) {
        if (spec.pass == PASS_FORWARD)
            saved = take(&blocks, instance.traits.needs.saved_bytes);
        run_pass(&instance, &spec, &blocks, saved);
        instance_destroy(&instance);
    }
    while (blocks.count)
        free(blocks.items[--blocks.count]);
}

static void run_new_kinds(const struct graph *graph)
{
    static struct names seen;
    for (const struct kind *kind = graph->kinds; kind < graph->kinds + graph->kind_count; kind++) {
        const struct unit *unit = &graph->units[kind->first_unit];
        bool runs = names_find(&seen, kind->signature) < 0 &&
                    unit->input_count + 1 < MOST_OPERANDS &&
                    unit_output_elements(unit) < MOST_BYTES;
        /* A kernel's tables may grow with its input, as with its output. */
        for (int i = 0; runs && i < unit->input_count; i++)
            runs = shape_elements(&graph->tensors[unit_operand(unit, i)]->shape) < MOST_BYTES;
        for (int k = 0; runs && kernel_at(unit->op->name, k); k++)
            run_kernel(graph, unit, kernel_at(unit->op->name, k));
        names_set(&seen, kind->signature, 0);
    }
}

static const char *write_with_constants(const uint8_t *header, size_t size)
{
    json_t *json = json_loadb((const char *)header, size, 0, NULL);
    size_t bytes = sizeof(float) * (uint8_t)json_integer_value(json_member(json, "constants"));
    json_decref(json);
    char *text = text_format("hpf model 1\n%.*s\n", (int)size, header);
    size_t length = strlen(text);
    uint8_t *file = NEW(uint8_t, length + bytes + sizeof(uint32_t));
    uint32_t crc = (uint32_t)crc32_z(0, mempcpy(file, text, length), bytes);
    memcpy(file + length + bytes, &crc, sizeof crc);
    const char *path = write_file(file, length + bytes + sizeof crc);
    free(file);
    free(text);
    return path;
}

static void read_values(const char *path, const struct graph *graph)
{
    struct error err;
    struct weights_file *file = hpf_file_open(path, graph, &err);
    for (int w = 0; file && w < graph->weight_count; w++) {
        float *values = NEW(float, shape_elements(&graph->weights[w].shape));
        weights_file_read(file, w, values, &err);
        free(values);
    }
    weights_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path =
        size && *bytes == '{' ? write_with_constants(bytes, size) : write_file(bytes, size);
    struct model model;
    struct error err = {0};
    if (!hpf_file_read_model(path, &model, &err)) {
        if (err.status == STATUS_OK || !*err.message)
            abort();
        return 0;
    }
    check_graph(&model.graph);
    graph_rewrite(&model.graph, all_rewrites);
    check_graph(&model.graph);
    graph_finish(&model.graph, SAMPLES);
    if (model.has_weights)
        read_values(path, &model.graph);
    run_new_kinds(&model.graph);
    model_free(&model);
    return 0;
}

/* Gives one of the last units another op, or any of its op's settings another value. */
static void change_unit(struct mutation *mutation, const json_t *units, const json_t *containers)
{
    json_t *unit = json_array_get(units, json_array_size(units) - 1 - draw(mutation, 3));
    const struct op *op = op_find(json_text(unit, "op", ""));
    if (!op || draw(mutation, 16) == 0) {
        for (op = NULL; !op;)
            op = op_at((int)draw(mutation, 128));
        json_object_set_new(unit, "op", json_string(op->name));
    }
    size_t count = 0;
    while (op->fields && op->fields[count].name)
        count++;
    if (!count)
        return;
    const struct field *field = &op->fields[draw(mutation, count)];
    json_t *value = field->type == FIELD_FLAG ? json_boolean(draw(mutation, 2))
                    : field->count || draw(mutation, 2)
                        ? pick_value(mutation, containers)
                        : json_integer((json_int_t)draw(mutation, 9));
    json_object_set_new(json_object_get(unit, "settings"), field->name, value);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed)
{
    struct mutation mutation = {.key = seed};
    json_t *root = draw(&mutation, 8) ? json_loadb((char *)bytes, size, 0, NULL) : NULL;
    if (!root)
        return LLVMFuzzerMutate(bytes, size, most);
    json_t *containers = json_array();
    list_containers(root, containers);
    if (draw(&mutation, 2))
        change_unit(&mutation, json_member(root, "units"), containers);
    else
        change_member(&mutation, pick(&mutation, containers), containers);
    size_t needed = json_dumpb(root, NULL, 0, JSON_COMPACT);
    if (needed <= most)
        size = json_dumpb(root, (char *)bytes, most, JSON_COMPACT);
    json_decref(containers);
    json_decref(root);
    return size;
}
