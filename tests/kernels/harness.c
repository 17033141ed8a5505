#include "tests/kernels/harness.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "graph/ops/norm_stages.h"
#include "kernels/layout.h"
#include "kernels/threads.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) (void)0
#endif

#define FNV_PRIME 0x100000001b3U

enum { GUARD_BYTES = 4096, NAN_BYTE = 0xff };

enum { WEIGHTS, GRADIENTS, CACHE, SCRATCH, SAVED, Y };
enum { DY = Y + OP_MAX_OUTPUTS, X = DY + OP_MAX_OUTPUTS, DX = X + MAX_OPERANDS };
enum { BUFFER_COUNT = DX + MAX_OPERANDS };

struct harness {
    const struct graph *graph;
    const struct unit *unit;
    int unit_index;
    const struct kernel *kernel;
    const struct simd *simd;
    struct engine *engine;
    struct buffer buffers[BUFFER_COUNT];
    char *memory;
    size_t bytes;
    struct harness_rules rules;
    struct harness_zeros zeros;
    uint64_t hash;
};

static const struct tensor *operand_of(const struct harness *harness, int index)
{
    return harness->graph->tensors[unit_operand(harness->unit, index)];
}

static float *floats_of(const struct harness *harness, int buffer)
{
    return (float *)(harness->memory + harness->buffers[buffer].offset);
}

static void fill(const struct harness *harness, int buffer, int byte)
{
    memset(floats_of(harness, buffer), byte, harness->buffers[buffer].bytes);
}

static void lay_out(struct harness *harness, int samples)
{
    struct buffer *buffers = harness->buffers;
    const struct kernel_needs *needs = &engine_needs(harness->engine)[harness->unit->kind];
    buffers[WEIGHTS].bytes =
        graph_unit_weight_floats(harness->graph, harness->unit_index) * sizeof(float);
    buffers[GRADIENTS].bytes = buffers[WEIGHTS].bytes;
    buffers[CACHE].bytes = needs->cache_bytes;
    buffers[SCRATCH].bytes = needs->scratch_bytes;
    buffers[SAVED].bytes = needs->saved_bytes;
    for (int o = 0; o < harness->unit->output_count; o++)
        buffers[Y + o].bytes = buffers[DY + o].bytes =
            tensor_bytes(&harness->unit->outputs[o], samples);
    for (int i = 0; i < unit_operand_count(harness->unit); i++)
        buffers[X + i].bytes = buffers[DX + i].bytes =
            tensor_bytes(operand_of(harness, i), samples);
    for (int b = 0; b < BUFFER_COUNT; b++)
        buffers[b].offset = arena_reserve(&harness->bytes, buffers[b].bytes + GUARD_BYTES);

    harness->memory = aligned_alloc(ARENA_ALIGNMENT, round_up(harness->bytes, ARENA_ALIGNMENT));
    assert_non_null(harness->memory);
    memset(harness->memory, NAN_BYTE, harness->bytes);
    fill(harness, CACHE, 0);
    for (int b = 0; b < BUFFER_COUNT; b++)
        ASAN_POISON_MEMORY_REGION(harness->memory + buffers[b].offset + buffers[b].bytes,
                                  GUARD_BYTES);
    struct weight_memory memory = {buffers[WEIGHTS].offset, buffers[GRADIENTS].offset, 0,
                                   buffers[CACHE].offset, buffers[SCRATCH].offset};
    engine_bind(harness->engine, harness->memory, &memory);
}

struct harness *harness_create(const struct graph *graph, const struct kernel *kernel,
                               const struct simd *simd, int threads, const int sizes[2])
{
    struct harness *harness = NEW(struct harness, 1);
    int last = graph->unit_count - 1;
    *harness = (struct harness){graph, &graph->units[last],
                                last,  kernel,
                                simd,  .rules = {.tolerance = 1e-5, .other_terms = 0.5F}};
    struct kernel_choice choices[MAX_OPERANDS + 1];
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        TEXT_SET(choices[harness->unit->kind].name[pass], kernel->name);
    threads_start(threads, NULL, NULL);
    struct error err;
    harness->engine = engine_create(
        &(struct engine_setup){graph, &last, 1, choices, sizes, 2, threads, simd}, &err);
    assert_ok(harness->engine != NULL, &err);
    lay_out(harness, sizes[1]);
    return harness;
}

void harness_destroy(struct harness *harness)
{
    ASAN_UNPOISON_MEMORY_REGION(harness->memory, harness->bytes);
    for (int b = 0; b < BUFFER_COUNT; b++) {
        const uint8_t *guard = (uint8_t *)floats_of(harness, b) + harness->buffers[b].bytes;
        if (guard[0] != NAN_BYTE || memcmp(guard, guard + 1, GUARD_BYTES - 1) != 0)
            fail_msg("%s wrote past buffer %d", harness->kernel->name, b);
    }
    engine_destroy(harness->engine);
    free(harness->memory);
    free(harness);
}

struct harness_rules *harness_rules(struct harness *harness)
{
    return &harness->rules;
}

struct harness_zeros harness_zeros(const struct harness *harness)
{
    return harness->zeros;
}

bool harness_uses_kernel(const struct harness *harness, enum pass pass)
{
    return engine_kernel(harness->engine, harness->unit->kind, pass) == harness->kernel;
}

int harness_passes(const struct harness *harness)
{
    int passes = 0;
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        passes |= harness_uses_kernel(harness, pass) << pass;
    return passes;
}

static float *to_floats(const double *values, size_t count)
{
    float *floats = NEW(float, count);
    for (size_t i = 0; i < count; i++)
        floats[i] = (float)values[i];
    return floats;
}

static void put_tensor(const struct harness *harness, int buffer, const struct shape *shape,
                       int samples, const double *values)
{
    float *plain = to_floats(values, (size_t)samples * shape_elements(shape));
    layout_from_plain(shape, harness->simd->lanes, samples, plain, floats_of(harness, buffer));
    free(plain);
}

static void set_other_terms(const struct harness *harness, float *gradient, size_t count)
{
    for (size_t i = 0; i < count; i++)
        gradient[i] = harness->rules.other_terms;
}

static void compare(struct harness *harness, const char *what, const float *actual,
                    const double *expected, double offset, size_t count, struct zero_count *zeros)
{
    double largest = 1;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, fabs(expected[i]));
    double tolerance = harness->rules.tolerance * largest;
    uint64_t hash = harness->hash;
    for (size_t i = 0; i < count; i++) {
        if (!(fabs(actual[i] - offset - expected[i]) <= tolerance))
            fail_msg("%s at %d lanes, %s: %s[%zu] is %.8g, not %.8g", harness->kernel->name,
                     harness->simd->lanes, harness->graph->kinds[harness->unit->kind].signature,
                     what, i, actual[i] - offset, expected[i]);
        if (expected[i] == 0) {
            zeros->expected++;
            zeros->missed += actual[i] != offset;
        }
        uint32_t bits = 0;
        memcpy(&bits, &actual[i], sizeof bits);
        hash = (hash ^ bits) * FNV_PRIME;
    }
    harness->hash = hash;
}

static void compare_tensor(struct harness *harness, int buffer, const struct shape *shape,
                           int samples, const double *expected, double offset)
{
    size_t count = (size_t)samples * shape_elements(shape);
    float *plain = NEW(float, count);
    layout_to_plain(shape, harness->simd->lanes, samples, floats_of(harness, buffer), plain);
    compare(harness, buffer < DY ? "y" : "dx", plain, expected, offset, count,
            &harness->zeros.in_tensors);
    free(plain);
}

/* Offers the pass only the buffers that the op's description promises it. */
static void run_pass(const struct harness *harness, enum pass pass, const struct batch *batch,
                     int adds, bool replay)
{
    const struct unit *unit = harness->unit;
    bool forward = pass == PASS_FORWARD;
    bool backward = pass == PASS_BACKWARD;
    bool stored = !unit->op->is_loss;
    struct operand operands[OP_MAX_OUTPUTS + MAX_OPERANDS];
    struct operand *next = operands;
    for (int o = 0; o < unit->output_count; o++) {
        bool has_y = forward || unit_keeps_output(unit, o, pass);
        bool has_dy = !forward && output_has_gradient(unit, o);
        *next++ = (struct operand){stored && has_y ? Y + o : NO_BUFFER,
                                   stored && has_dy ? DY + o : NO_BUFFER};
    }
    for (int i = 0; i < unit_operand_count(unit); i++) {
        bool kept = unit_keeps_operand(unit, i, pass);
        bool wanted = backward && operand_of(harness, i)->needs_gradient;
        *next++ = (struct operand){forward || kept ? X + i : NO_BUFFER, wanted ? DX + i : NO_BUFFER,
                                   wanted && (adds >> i & 1)};
    }
    struct instruction instruction = {
        .unit = harness->unit_index, .pass = pass, .replay = replay, .saved = SAVED};
    struct program program = {.operands = operands, .buffers = (struct buffer *)harness->buffers};
    fill(harness, SCRATCH, NAN_BYTE);
    engine_run(harness->engine, &program, &instruction, (char *[REGION_COUNT]){harness->memory},
               batch);
}

static void check_forward(struct harness *harness, const struct problem *p)
{
    double tolerance = harness->rules.tolerance;
    struct totals totals = {0};
    struct batch batch = p->batch;
    batch.totals = &totals;
    for (int b = SAVED; b < BUFFER_COUNT; b++)
        fill(harness, b, NAN_BYTE);
    for (int i = 0; i < unit_operand_count(harness->unit); i++)
        put_tensor(harness, X + i, &operand_of(harness, i)->shape, batch.samples, p->in[i].values);
    run_pass(harness, PASS_FORWARD, &batch, 0, false);
    /* Recomputation repeats no loss. */
    if (batch.training && batch.first % 2 && !harness->unit->op->is_loss)
        run_pass(harness, PASS_FORWARD, &batch, 0, true);
    for (int o = 0; !harness->unit->op->is_loss && o < harness->unit->output_count; o++)
        compare_tensor(harness, Y + o, &harness->unit->outputs[o].shape, batch.samples,
                       p->out.values + output_start(p, o), 0);
    assert_near(totals.loss, p->totals.loss, tolerance * (1 + fabs(p->totals.loss)));
    assert_near(totals.correct, p->totals.correct, tolerance);
}

static void check_backward(struct harness *harness, const struct problem *p, int adds)
{
    int samples = p->batch.samples;
    for (int o = 0; o < harness->unit->output_count; o++)
        put_tensor(harness, DY + o, &harness->unit->outputs[o].shape, samples,
                   p->out.gradient + output_start(p, o));
    for (int i = 0; i < unit_operand_count(harness->unit); i++)
        if (adds >> i & 1)
            set_other_terms(harness, floats_of(harness, DX + i), p->in[i].count);
    run_pass(harness, PASS_BACKWARD, &p->batch, adds, false);
    for (int i = 0; i < unit_operand_count(harness->unit); i++)
        if (operand_of(harness, i)->needs_gradient)
            compare_tensor(harness, DX + i, &operand_of(harness, i)->shape, samples,
                           p->in[i].gradient, adds >> i & 1 ? harness->rules.other_terms : 0);
    if (unit_has_weight_pass(harness->unit)) {
        run_pass(harness, PASS_WEIGHT, &p->batch, 0, false);
        engine_accumulate(harness->engine, harness->unit_index, samples);
    }
}

static void refresh(const struct harness *harness, enum pass pass)
{
    fill(harness, SCRATCH, NAN_BYTE);
    engine_refresh(harness->engine, harness->unit_index, pass);
}

static void load_weights(const struct harness *harness, const struct problem *p)
{
    for (int w = 0; w < harness->unit->weight_count; w++) {
        struct parameter parameter = engine_parameter(harness->engine, harness->unit_index, w);
        float *keras = to_floats(p->weights[w].values, p->weights[w].count);
        layout_weight_from_keras(harness->unit->op, &harness->graph->weights[w].shape,
                                 harness->simd->lanes, keras, parameter.values);
        if (parameter.gradient)
            set_other_terms(harness, parameter.gradient, p->weights[w].count);
        free(keras);
    }
    refresh(harness, PASS_FORWARD);
    refresh(harness, PASS_BACKWARD);
}

static void check_weight_gradient(struct harness *harness, struct problem *const problems[],
                                  int count, int w)
{
    size_t floats = problems[0]->weights[w].count;
    double *sum = NEW(double, floats);
    for (int m = 0; m < count; m++)
        for (size_t i = 0; problems[m]->batch.training && i < floats; i++)
            sum[i] += problems[m]->weights[w].gradient[i];
    float *keras = NEW(float, floats);
    layout_weight_to_keras(
        harness->unit->op, &harness->graph->weights[w].shape, harness->simd->lanes,
        engine_parameter(harness->engine, harness->unit_index, w).gradient, keras);
    compare(harness, harness->graph->weights[w].name, keras, sum, harness->rules.other_terms,
            floats, &harness->zeros.in_weights);
    free(keras);
    free(sum);
}

uint64_t harness_check_step(struct harness *harness, struct problem *const problems[], int count,
                            int adds)
{
    harness->hash = 0;
    load_weights(harness, problems[0]);
    for (int m = 0; m < count; m++) {
        check_forward(harness, problems[m]);
        if (problems[m]->batch.training && !harness->unit->op->stops_gradient)
            check_backward(harness, problems[m], adds);
    }
    refresh(harness, PASS_WEIGHT);
    for (int w = 0; unit_trains(harness->unit) && w < harness->unit->weight_count; w++)
        check_weight_gradient(harness, problems, count, w);
    return harness->hash;
}
