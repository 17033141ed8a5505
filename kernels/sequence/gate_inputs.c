/* The inputs of a recurrent layer's gates, where one dense product cannot give them: each gate has
 * its own dropout, which lasts a whole sequence, or the kernel lies as cuDNN keeps it. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/sequence/dense_plan.h"
#include "kernels/sequence/steps.h"
#include "kernels/sgemm.h"
#include "kernels/threads.h"

#include <stdlib.h>
#include <string.h>

static const struct gate_inputs_settings *settings_of(const struct unit *unit)
{
    return unit->settings;
}

/* The scratch holds the dropout factors, one gate's dropped inputs, its part of the kernel, and
 * then what any plan needs. */
struct gate_job {
    size_t sequences, steps, rows, ins, units, gates;
    size_t dropped_at, kernel_at, floats; /* in the scratch */
};

struct gates {
    struct gate_job job;
    struct dense_product product; /* of one gate, without its addresses */
    float *factors, *dropped, *kernel;
};

static struct gate_job job_for(const struct unit *unit, const struct shape *input, int samples)
{
    size_t gates = (size_t)settings_of(unit)->gates;
    struct gate_job job = {
        .sequences = (size_t)samples * (size_t)sequence_count(settings_of(unit)->axis, input),
        .steps = (size_t)input->dims[settings_of(unit)->axis],
        .ins = (size_t)shape_channels(input),
        .units = (size_t)shape_channels(unit_shape(unit)) / gates,
        .gates = gates,
    };
    job.rows = job.sequences * job.steps;
    job.dropped_at = round_up(job.sequences * gates * job.ins, LINE_FLOATS);
    job.kernel_at = job.dropped_at + round_up(job.rows * job.ins, LINE_FLOATS);
    job.floats = job.kernel_at + round_up(job.ins * job.units, LINE_FLOATS);
    return job;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->needs.scratch_bytes =
        job_for(spec->unit, kernel_input_shape(spec, 0), spec->samples).floats * sizeof(float);
    return kernel_create_plain(spec, traits, state);
}

/* cuDNN's kernel is transposed, and so is its gradient. */
static struct dense_product product_for(const struct unit *unit, const struct gate_job *job,
                                        enum pass pass)
{
    bool cudnn = settings_of(unit)->cudnn;
    int rows = (int)job->rows;
    int ins = (int)job->ins;
    int units = (int)job->units;
    struct dense_operand x = {.stride = job->ins};
    struct dense_operand y = {.stride = job->gates * job->units};
    struct dense_operand kernel = {.stride = cudnn ? job->ins : job->units,
                                   .transposed = cudnn == (pass == PASS_FORWARD)};
    if (pass == PASS_FORWARD)
        return (struct dense_product){rows, ins, units, x, kernel, .c_stride = y.stride};
    if (pass == PASS_BACKWARD)
        return (struct dense_product){rows, units, ins, y, kernel, .c_stride = x.stride};
    (cudnn ? &y : &x)->transposed = true;
    return cudnn ? (struct dense_product){units, rows, ins, y, x, .c_stride = kernel.stride}
                 : (struct dense_product){ins, rows, units, x, y, .c_stride = kernel.stride};
}

/* The state is the plan. The other kernel has none, and lets oneDNN multiply. */
static bool create_planned(const struct kernel_spec *spec, struct kernel_traits *traits,
                           void **state)
{
    struct gate_job job = job_for(spec->unit, kernel_input_shape(spec, 0), spec->samples);
    struct dense_product product = product_for(spec->unit, &job, spec->pass);
    if (product.depth > DENSE_MOST_DEPTH)
        return false;
    struct dense_plan plan = dense_plan_for(spec, NULL, &product, false);
    create(spec, traits, state);
    traits->needs.scratch_bytes += plan.scratch_bytes;
    *state = COPY(&plan, 1);
    return true;
}

static struct gates begin(const struct kernel_call *call, enum pass pass)
{
    struct gate_job job = job_for(call->unit, call->in[0].shape, call->samples);
    float *scratch = call->scratch;
    bool drops = call->batch->training || settings_of(call->unit)->always;
    sequence_draw_factors(call, drops ? settings_of(call->unit)->rate : 0,
                          job.sequences / (size_t)call->samples * job.gates * job.ins, scratch);
    struct gates g = {.job = job,
                      .product = product_for(call->unit, &job, pass),
                      .factors = scratch,
                      .dropped = scratch + job.dropped_at,
                      .kernel = scratch + job.kernel_at};
    g.product.scratch = scratch + job.floats;
    return g;
}

static void multiply(const struct dense_plan *plan, const struct gates *g, const float *a,
                     const float *b, float *c)
{
    struct dense_product product = g->product;
    product.a.values = a;
    product.b.values = b;
    product.c = c;
    sgemm_or_plan_run(plan, &product);
}

/* to = from * the gate's factors, or to += that */
static void drop(const struct gates *g, size_t gate, const float *from, float *to, bool adds)
{
    const struct gate_job *job = &g->job;
#pragma omp parallel for if (threads_pay_off(job->rows * job->ins))
    for (size_t row = 0; row < job->rows; row++) {
        const float *factors = g->factors + (row / job->steps * job->gates + gate) * job->ins;
        size_t at = row * job->ins;
        if (!adds)
            memset(to + at, 0, job->ins * sizeof(float));
#pragma omp simd
        for (size_t c = 0; c < job->ins; c++)
            to[at + c] += from[at + c] * factors[c];
    }
}

/* Copies the gate's columns of the kernel, so that they lie together. */
static const float *gather_kernel(const struct gates *g, const float *weights, size_t gate)
{
    const struct gate_job *job = &g->job;
#pragma omp parallel for if (threads_pay_off(job->ins * job->units))
    for (size_t row = 0; row < job->ins; row++)
        memcpy(g->kernel + row * job->units, weights + (row * job->gates + gate) * job->units,
               job->units * sizeof(float));
    return g->kernel;
}

static void forward(void *state, const struct kernel_call *call)
{
    struct gates g = begin(call, PASS_FORWARD);
    for (size_t gate = 0; gate < g.job.gates; gate++) {
        drop(&g, gate, call->in[0].x, g.dropped, false);
        multiply(state, &g, g.dropped, gather_kernel(&g, call->weights[0], gate),
                 call->y + gate * g.job.units);
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    struct gates g = begin(call, PASS_BACKWARD);
    for (size_t gate = 0; gate < g.job.gates; gate++) {
        multiply(state, &g, call->dy + gate * g.job.units,
                 gather_kernel(&g, call->weights[0], gate), g.dropped);
        drop(&g, gate, g.dropped, call->in[0].dx, gate > 0);
    }
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    struct gates g = begin(call, PASS_WEIGHT);
    const struct gate_job *job = &g.job;
    float *sums = g.kernel;
    for (size_t gate = 0; gate < job->gates; gate++) {
        const float *dy = call->dy + gate * job->units;
        drop(&g, gate, call->in[0].x, g.dropped, false);
        if (settings_of(call->unit)->cudnn)
            multiply(state, &g, dy, g.dropped, sums);
        else
            multiply(state, &g, g.dropped, dy, sums);
#pragma omp parallel for if (threads_pay_off(job->ins * job->units))
        for (size_t row = 0; row < job->ins; row++) {
            float *gradient = call->gradients[0] + (row * job->gates + gate) * job->units;
#pragma omp simd
            for (size_t c = 0; c < job->units; c++)
                gradient[c] += sums[row * job->units + c];
        }
    }
}

const struct kernel gate_inputs_kernels[] = {
    {.op = "gate_inputs",
     .name = "hpf",
     .create = create,
     .run = {forward, backward, weight_gradient}},
    {.op = "gate_inputs",
     .name = "gemm",
     .create = create_planned,
     .run = {forward, backward, weight_gradient},
     .destroy = free},
    {0},
};
