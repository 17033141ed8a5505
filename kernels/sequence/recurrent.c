/* Recurrence. Threads take separate sequences through all steps, if there are enough of those.
 * The recurrent kernel's gradient is then one large product over all steps. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/sequence/steps.h"
#include "kernels/threads.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const struct recurrent_settings *settings_of(const struct unit *unit)
{
    return unit->settings;
}

/* The sequences in a bundle share each reading of the weights. More would push them out of L2. */
enum { BUNDLE_SEQUENCES = 48 };

/* With fewer sequences a product waits for its own sums, or for weights that L2 cannot hold. With
 * fewer weights a thread's part of a step is shorter than its wait for the others. */
enum { LEAST_SEQUENCES = 4, LEAST_SEQUENCES_PAST_L2 = 12, LEAST_THREAD_WEIGHTS = 8192 };

static int subteam_for(const struct recurrent_plan *plan)
{
    size_t weights = (size_t)plan->gates * (size_t)plan->units * (size_t)plan->units;
    int least = weights > caches_l2_floats() ? LEAST_SEQUENCES_PAST_L2 : LEAST_SEQUENCES;
    int most = (int)MIN(weights / LEAST_THREAD_WEIGHTS, (size_t)MIN(plan->blocks, plan->threads));
    int subteam = 1;
    for (int more = 2; more <= most && plan->sequences < least * (plan->threads / subteam); more++)
        if (plan->threads % more == 0 || plan->sequences <= plan->threads / more)
            subteam = more;
    return subteam;
}

static void plan_parts(struct recurrent_plan *plan, const struct recurrent_settings *settings)
{
    bool gru = plan->cell == CELL_GRU;
    int alike = plan->gates - gru;
    int together = settings->rate > 0 ? 1 : alike;
    for (int gate = 0; gate < alike; gate += together)
        plan->parts[plan->part_count++] = (struct recurrent_part){gate, together, gate};
    if (gru)
        plan->parts[plan->part_count++] =
            (struct recurrent_part){alike, 1, alike + settings->resets_after};
}

static size_t place(size_t *end, size_t floats)
{
    return arena_reserve(end, floats * sizeof(float)) / sizeof(float);
}

/* One subteam's sums for the bias. */
static size_t sum_count(const struct recurrent_plan *plan, const struct simd *simd)
{
    return (size_t)plan->planes * (size_t)plan->blocks * (size_t)simd->lanes;
}

/* The products of one part follow each other, with a result for each gate if those are transposed.
 */
static int gates_at_once(const struct unit *unit, const struct recurrent_part *part)
{
    return settings_of(unit)->cudnn ? 1 : part->gates;
}

/* Rounds count the rows in the first product's slices. Those of a GRU's second may differ. */
static int round_slice(const struct recurrent_plan *plan)
{
    return plan->products[0].slice;
}

/* Returns the floats of their scratch. */
static size_t plan_products(struct recurrent_plan *plan, const struct kernel_spec *spec)
{
    struct dense_product sizes = {
        .rows = plan->units, .depth = plan->sequences * plan->steps, .a.transposed = true};
    size_t bytes = 0;
    for (int i = 0; i < plan->part_count; i++) {
        sizes.columns = gates_at_once(spec->unit, &plan->parts[i]) * plan->units;
        plan->products[i] = dense_plan_for(spec, plan->bf16, &sizes, false);
        bytes = MAX(bytes, plan->products[i].scratch_bytes);
    }
    plan->rounds = rounds_of_unit(spec, divide_up(sizes.depth, round_slice(plan)));
    return (rounds_scratch_bytes(&plan->rounds) + bytes) / sizeof(float);
}

static void plan_memory(struct recurrent_plan *plan, const struct kernel_spec *spec,
                        struct kernel_needs *needs)
{
    const struct recurrent_settings *settings = spec->unit->settings;
    size_t width = (size_t)plan->blocks * (size_t)spec->simd->lanes;
    size_t sequences = (size_t)plan->sequences;
    size_t rows = sequences * (size_t)plan->steps;
    size_t units = (size_t)plan->units;
    size_t gates = (size_t)plan->gates;
    needs->cache_bytes = gates * (size_t)plan->blocks * sizeof(float) *
                         caches_odd_lines(width * (size_t)spec->simd->lanes);
    place(&needs->saved_bytes, (rows + sequences) * (size_t)(plan->planes + plan->states) * width);
    plan->step_flags_at = place(&needs->saved_bytes, rows / sizeof(float) + 1);

    size_t *scratch = &needs->scratch_bytes;
    plan->thread_floats = round_up(THREAD_PLANES * (size_t)plan->bundle * width, LINE_FLOATS);
    place(scratch, (size_t)plan->threads * plan->thread_floats);
    plan->factors_at = place(scratch, settings->rate > 0 ? sequences * gates * units : 0);
    if (spec->pass == PASS_FORWARD)
        return;
    bool has_gradient = spec->graph->units[spec->unit->inputs[0]].needs_gradient;
    plan->gradient_at = place(scratch, has_gradient ? 0 : rows * gates * units);
    if (!unit_trains(spec->unit))
        return;
    plan->sums_at = place(scratch, (size_t)plan->threads * sum_count(plan, spec->simd) *
                                       sizeof(double) / sizeof(float));
    plan->operands_at = place(scratch, (size_t)plan->part_count * rows * units);
    plan->inner_at = place(scratch, settings->resets_after ? rows * units : 0);
    plan->products_at = place(scratch, plan_products(plan, spec));
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct recurrent_settings *settings = spec->unit->settings;
    const struct shape *input = kernel_input_shape(spec, 0);
    int gates = settings->gates;
    struct recurrent_plan plan = {
        .cell = gates == 1 ? CELL_SIMPLE : (gates == MAX_GATES ? CELL_LSTM : CELL_GRU),
        .sequences = spec->samples * sequence_count(settings->axis, input),
        .steps = input->dims[settings->axis],
        .gates = gates,
        .units = shape_channels(input) / gates,
        .planes = gates == 1 ? 1 : MAX_GATES,
        .threads = spec->threads,
        .bf16 = bf16_loops_for(spec, traits),
    };
    activation_find(settings->activation, &plan.activation);
    activation_find(settings->gate_activation, &plan.gate_activation);
    plan.blocks = divide_up(plan.units, spec->simd->lanes);
    plan.states = plan.cell == CELL_LSTM ? 2 : 1;
    plan.output_rows =
        (settings->returns_steps ? plan.steps : 1) + (settings->returns_states ? plan.states : 0);
    plan.subteam = subteam_for(&plan);
    plan.threads -= plan.threads % plan.subteam;
    int share = divide_up(plan.sequences, plan.threads / plan.subteam);
    plan.bundle = equal_part_length(share, BUNDLE_SEQUENCES);
    plan_parts(&plan, settings);
    plan_memory(&plan, spec, &traits->needs);
    traits->plain = true;
    *state = COPY(&plan, 1);
    return true;
}

/* A hidden step repeats the output before it, which is zero until a step has been live. */
static void set_step_flags(const struct recurrent_plan *plan, const struct kernel_call *call)
{
    const struct recurrent_settings *settings = call->unit->settings;
    uint8_t *step_flags = (uint8_t *)((float *)call->saved + plan->step_flags_at);
#pragma omp parallel for if (threads_pay_off((size_t)plan->sequences * (size_t)plan->steps))
    for (size_t s = 0; s < (size_t)plan->sequences; s++) {
        const float *mask = call->in[1].x + s * (size_t)plan->steps;
        bool shown = false;
        for (int step = 0; step < plan->steps; step++) {
            bool live = mask[settings->backwards ? plan->steps - 1 - step : step] != 0;
            shown = live || (shown && !settings->zeroes_masked);
            step_flags[s * (size_t)plan->steps + (size_t)step] =
                (uint8_t)((live ? STEP_LIVE : 0) | (shown ? STEP_SHOWN : 0));
        }
    }
}

static struct recurrent_arrays common_arrays(const struct recurrent_plan *plan,
                                             const struct kernel_call *call)
{
    struct recurrent_arrays arrays = {0};
    if (settings_of(call->unit)->masked)
        arrays.step_flags = (const uint8_t *)((float *)call->saved + plan->step_flags_at);
    if (settings_of(call->unit)->rate > 0 &&
        (call->batch->training || settings_of(call->unit)->always)) {
        float *factors = (float *)call->scratch + plan->factors_at;
        size_t sequences = (size_t)(plan->sequences / call->samples);
        sequence_draw_factors(call, settings_of(call->unit)->rate,
                              sequences * (size_t)plan->gates * (size_t)plan->units, factors);
        arrays.factors = factors;
    }
    return arrays;
}

static void forward(void *state, const struct kernel_call *call)
{
    if (settings_of(call->unit)->masked)
        set_step_flags(state, call);
    struct recurrent_arrays arrays = common_arrays(state, call);
    call->simd->sequence->recurrent_run(state, call, &arrays, PASS_FORWARD);
}

struct kernel_gradient {
    const struct recurrent_plan *plan;
    const struct unit *unit;
    const struct recurrent_arrays *arrays;
};

static void add_part_gradient(const struct kernel_gradient *of, const struct linear *round,
                              int index)
{
    const struct recurrent_plan *plan = of->plan;
    const struct recurrent_part *part = &plan->parts[index];
    const struct dense_plan *product = &plan->products[index];
    size_t rows = (size_t)plan->sequences * (size_t)plan->steps;
    size_t first = (size_t)round->first_part * (size_t)round_slice(plan);
    size_t end = MIN((size_t)round->end_part * (size_t)round_slice(plan), rows);
    size_t units = (size_t)plan->units;
    size_t columns = (size_t)plan->gates * units;
    struct dense_operand state = {of->arrays->operands + ((size_t)index * rows + first) * units,
                                  units};
    bool cudnn = settings_of(of->unit)->cudnn;
    int gates = gates_at_once(of->unit, part);
    for (int gate = part->first_gate; gate < part->first_gate + part->gates; gate += gates) {
        struct dense_operand dz = {of->arrays->gradient + first * columns + (size_t)gate * units,
                                   columns};
        if (part->first_plane != part->first_gate)
            dz = (struct dense_operand){of->arrays->inner + first * units, units};
        struct dense_operand left = cudnn ? dz : state;
        float *gradient = round->filter.values + (size_t)gate * units;
        product->loops->run(product, &(struct dense_product){.rows = plan->units,
                                                             .depth = (int)(end - first),
                                                             .columns = gates * plan->units,
                                                             .a = {left.values, left.stride, true},
                                                             .b = cudnn ? state : dz,
                                                             .c = gradient,
                                                             .c_stride = columns,
                                                             .finish.addend = gradient,
                                                             .scratch = round->scratch});
    }
}

static void add_kernel_gradient(const struct simd *simd, const void *context,
                                const struct linear *round)
{
    (void)simd;
    const struct kernel_gradient *of = context;
    for (int part = 0; part < of->plan->part_count; part++)
        add_part_gradient(of, round, part);
}

static void add_planes(const struct recurrent_plan *plan, const double *sums, int lanes, int planes,
                       float *gradient)
{
    for (int plane = 0; plane < planes; plane++, sums += plan->blocks * lanes)
        for (int unit = 0; unit < plan->units; unit++)
            *gradient++ += (float)sums[unit];
}

/* The first subteam's sums take in those of the others. */
static void add_bias_gradient(const struct recurrent_plan *plan, const struct kernel_call *call,
                              double *sums)
{
    int lanes = call->simd->lanes;
    size_t count = sum_count(plan, call->simd);
    for (size_t subteam = 1; subteam < (size_t)(plan->threads / plan->subteam); subteam++)
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            sums[i] += sums[subteam * count + i];
    add_planes(plan, sums, lanes, plan->gates, call->gradients[1]);
    for (int i = 0; settings_of(call->unit)->two_biases && i < plan->part_count; i++) {
        const struct recurrent_part *part = &plan->parts[i];
        add_planes(plan, sums + part->first_plane * plan->blocks * lanes, lanes, part->gates,
                   call->gradients[1] + (plan->gates + part->first_gate) * plan->units);
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    const struct recurrent_plan *plan = state;
    float *scratch = call->scratch;
    bool trains = unit_trains(call->unit);
    struct recurrent_arrays arrays = common_arrays(plan, call);
    arrays.gradient = call->in[0].dx ? call->in[0].dx : scratch + plan->gradient_at;
    if (trains) {
        arrays.operands = scratch + plan->operands_at;
        arrays.inner = settings_of(call->unit)->resets_after ? scratch + plan->inner_at : NULL;
        arrays.sums = memset(scratch + plan->sums_at, 0,
                             (size_t)plan->threads * sum_count(plan, call->simd) * sizeof(double));
    }
    call->simd->sequence->recurrent_run(plan, call, &arrays, PASS_BACKWARD);
    if (!trains)
        return;
    rounds_run(&plan->rounds, call->simd, add_kernel_gradient,
               &(struct kernel_gradient){plan, call->unit, &arrays},
               &(struct linear){.filter.values = call->gradients[0],
                                .scratch = scratch + plan->products_at,
                                .end_part = INT_MAX});
    if (settings_of(call->unit)->bias)
        add_bias_gradient(plan, call, arrays.sums);
}

static void prepare_forward(void *state, const struct kernel_call *call)
{
    call->simd->sequence->recurrent_prepare(state, call, PASS_FORWARD);
}

static void prepare_backward(void *state, const struct kernel_call *call)
{
    call->simd->sequence->recurrent_prepare(state, call, PASS_BACKWARD);
}

#define KERNEL(of, called, reads)                                                                  \
    {                                                                                              \
        .op = (of), .name = (called), .precision = (reads), .create = create,                      \
        .run = {forward, backward}, .each_step = {prepare_forward, prepare_backward},              \
        .destroy = free                                                                            \
    }

const struct kernel recurrent_kernels[] = {
    KERNEL("simple_rnn", "hpf", PRECISION_FLOAT32),
    KERNEL("gru", "hpf", PRECISION_FLOAT32),
    KERNEL("lstm", "hpf", PRECISION_FLOAT32),
    KERNEL("simple_rnn", "hpf-bf16", PRECISION_BF16),
    KERNEL("gru", "hpf-bf16", PRECISION_BF16),
    KERNEL("lstm", "hpf-bf16", PRECISION_BF16),
    {0},
};
