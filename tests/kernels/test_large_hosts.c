/* Every kernel as a large host runs it, against the reference: with far more threads than a unit
 * has samples, rows or blocks, and with the caches of other processors. Also sizes that only such
 * a host meets. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "graph/ops/norm_stages.h"
#include "graph/ops/pool.h"
#include "graph/ops/recurrent.h"
#include "kernels/caches.h"
#include "kernels/engine/instance.h"
#include "kernels/threads.h"
#include "tests/kernels/problem.h"
#include "tests/kernels/sequence_reference.h"
#include "tests/kernels/trial.h"

#include <omp.h>

extern const struct simd simd_base;

struct host {
    int threads; /* that the kernels are made for */
    int team;    /* that runs them. Waking 192 threads on a few cores would take too long */
    int variant;
    size_t l1_bytes, l2_bytes;
};

static const struct host hosts[] = {
    {.threads = 192, .team = 1, .variant = 2, .l1_bytes = 48 * KIB, .l2_bytes = MIB},
    {.threads = 48, .team = 48, .variant = 3, .l1_bytes = 48 * KIB, .l2_bytes = 2 * MIB},
};

/* The one that is played. The next three functions take the place of the library's. */
static struct host host;

size_t caches_l1_floats(void)
{
    return host.l1_bytes / sizeof(float);
}

size_t caches_l2_floats(void)
{
    return host.l2_bytes / sizeof(float);
}

void threads_start(int count, void (*bind)(void *context, int thread), void *context)
{
    (void)count, (void)bind, (void)context;
    omp_set_dynamic(0);
    omp_set_num_threads(host.team);
}

/* Whether the engine would give it a pass that is not among the bits of `passes_run`. */
static bool has_new_pass(const struct trial *trial, const struct kernel *kernel, int passes_run)
{
    struct kernel_spec spec = {.graph = &trial->graph,
                               .unit = &trial->graph.units[trial->graph.unit_count - 1],
                               .samples = trial->sizes[1],
                               .threads = trial->threads,
                               .simd = trial->simd};
    for (spec.pass = 0; spec.pass < PASS_COUNT; spec.pass++) {
        struct instance instance;
        if (passes_run >> spec.pass & 1 || !instance_has_work(spec.graph, spec.unit, spec.pass) ||
            !instance_create(&instance, kernel, &spec))
            continue;
        bool is_reference = text_starts_with(instance.traits.implementation, "ref");
        instance_destroy(&instance);
        if (!is_reference)
            return true;
    }
    return false;
}

/* Runs each kernel that has a new pass. `passes_run` has an entry for each. */
static void check_trial(const struct op_case *op_case, struct trial *trial, int *passes_run)
{
    const struct unit *unit = &trial->graph.units[trial->graph.unit_count - 1];
    struct problem *p = NULL;
    for (int k = 0; kernel_at(op_case->op, k); k++) {
        const struct kernel *kernel = kernel_at(op_case->op, k);
        bool rounds = kernel->precision == PRECISION_BF16;
        /* oneDNN divides its work by the team. */
        if (host.team < host.threads && text_starts_with(kernel->name, "onednn"))
            continue;
        /* Rounding could move a result of a norm's stage across a ReLU's kink. */
        if ((rounds && unit_has_stage(unit)) || !has_new_pass(trial, kernel, passes_run[k]))
            continue;
        if (!p) {
            p = problem_create(&trial->graph, &trial->dice, trial->sizes[1], 0);
            if (kernel_at(op_case->op, 1))
                problem_round_to_bf16(p);
            problem_solve(p, op_case->reference);
        }
        struct harness *harness = trial_harness(trial, kernel);
        /* As in test_kernels, for those that round values of their own making. */
        if (text_equal(kernel->name, "hpf-bf16") || (rounds && *unit->epilogue.activation.function))
            harness_rules(harness)->tolerance = 0x1p-6;
        harness_check_step(harness, &p, 1, trial->adds);
        passes_run[k] |= harness_passes(harness);
        harness_destroy(harness);
    }
    if (p)
        problem_destroy(p);
}

/* Ops with one kernel mostly start threads only where that pays off, so they get enough samples for
 * it. The others multiply, and get few. */
static int samples_for(const struct unit *unit)
{
    int samples = 3;
    while (!kernel_at(unit->op->name, 1) && samples < 1000 &&
           !threads_pay_off((size_t)samples * shape_elements(unit_shape(unit))))
        samples += samples / 2;
    return samples;
}

static void test_case(void **state)
{
    enum { MAX_KERNELS = 16, MOST_TRIALS = 8 };
    const struct op_case *op_case = *state;
    assert_null(kernel_at(op_case->op, MAX_KERNELS));
    for (int h = 0; h < COUNT_OF(hosts); h++) {
        int passes_run[MAX_KERNELS] = {0};
        host = hosts[h];
        for (int t = 0; t < MIN(op_case->trials, MOST_TRIALS); t++) {
            struct trial trial = trial_draw(op_case, host.variant, t);
            trial.threads = host.threads;
            trial.sizes[1] = samples_for(&trial.graph.units[trial.graph.unit_count - 1]);
            check_trial(op_case, &trial, passes_run);
            trial_free(&trial);
        }
    }
}

static struct array sample_of(struct array array, int sample, int samples)
{
    size_t count = array.count / (size_t)samples;
    size_t at = count * (size_t)sample;
    return (struct array){
        .values = array.values + at, .gradient = array.gradient + at, .count = count};
}

/* The reference's tape for all samples at once would take 500 MB. */
static void reference_by_sample(struct problem *p)
{
    for (int n = 0; n < p->batch.samples; n++) {
        struct problem one = *p;
        one.batch.samples = 1;
        one.in[0] = sample_of(p->in[0], n, p->batch.samples);
        one.out = sample_of(p->out, n, p->batch.samples);
        reference_recurrent(&one);
    }
}

/* A GRU's recurrent kernel gets its gradient from two products of different widths. With these
 * units and this L2 their sums have slices of 256 and of 128 rows, as with 256 units and 512 KiB.
 * The rows are more than a round of the shorter slices. */
static void test_gru_gradient_takes_every_row(void **state)
{
    (void)state;
    enum { SAMPLES = 340, STEPS = 100, UNITS = 5 };
    host = (struct host){.threads = 2, .team = 2, .l1_bytes = 4 * KIB, .l2_bytes = 16 * KIB};
    struct graph graph = {0};
    const struct draft d = {.graph = &graph, .op = "gru"};
    add_source(&d, (struct shape){2, {STEPS, 3 * UNITS}});
    add_reader(&d, (struct shape){1, {UNITS}},
               &(struct recurrent_settings){
                   .gates = 3, .activation = "tanh", .gate_activation = "sigmoid"});
    graph_finish(&graph, 0);
    struct problem *p = problem_create(&graph, &(struct dice){0}, SAMPLES, 0);
    problem_solve(p, reference_by_sample);
    struct harness *harness = harness_create(&graph, kernel_at("gru", 0), &simd_base, host.threads,
                                             (int[]){SAMPLES, SAMPLES});
    harness_check_step(harness, &p, 1, 0);
    harness_destroy(harness);
    problem_destroy(p);
    graph_free(&graph);
}

static void assert_own_kernels(const char *op, struct shape in, struct shape out,
                               const void *settings)
{
    struct graph graph = {0};
    const struct draft d = {.graph = &graph, .op = op};
    add_source(&d, in);
    add_reader(&d, out, settings);
    graph_finish(&graph, 0);
    graph.tensors[0]->needs_gradient = true;
    struct error err;
    struct engine *engine =
        engine_create(&(struct engine_setup){.graph = &graph,
                                             .units = (int[]){1},
                                             .unit_count = 1,
                                             .choices = (struct kernel_choice[2]){0},
                                             .sizes = (int[]){1},
                                             .size_count = 1,
                                             .threads = 1,
                                             .simd = simd_select(0)},
                      &err);
    assert_ok(engine != NULL, &err);
    for (enum pass pass = 0; pass < PASS_WEIGHT; pass++)
        assert_false(
            text_starts_with(engine_kernel(engine, graph.units[1].kind, pass)->name, "onednn"));
    engine_destroy(engine);
    graph_free(&graph);
}

/* oneDNN 2.6 accepts the first of these, and crashes in its forward pass. */
static void test_images_of_2_gib_are_not_left_to_onednn(void **state)
{
    (void)state;
    host = hosts[0];
    const struct shape large = {3, {8192, 8192, 16}};
    const struct shape small = {3, {1024, 1024, 16}};
    const struct shape signal = {2, {1 << 24, 32}};
    const struct window sparse = {{{1, 8, 1}, {1, 8, 1}}};
    const struct window dense = {{{8, 8, 1}, {8, 8, 1}}};
    assert_own_kernels("conv", large, small,
                       &(struct conv_settings){.window = sparse, .filters = 16});
    assert_own_kernels(
        "transposed_conv", small, large,
        &(struct conv_settings){.window = dense, .filters = 16, .sides = {8192, 8192}});
    assert_own_kernels(
        "grouped_conv", signal, signal,
        &(struct conv_settings){.window = {{{1, 1, 1}}}, .filters = 32, .groups = 2});
    assert_own_kernels("average_pool", large, small, &(struct pool_settings){.window = dense});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gru_gradient_takes_every_row),
        cmocka_unit_test(test_images_of_2_gib_are_not_left_to_onednn)};
    return cmocka_run_group_tests_name("large sizes", tests, NULL, NULL) +
           cases_run("large hosts", test_case, NULL);
}
