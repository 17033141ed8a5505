/* The inputs of a recurrent layer's gates, where one dense product cannot give them: each gate has
 * its own dropout, which lasts a whole sequence, or the kernel lies as cuDNN keeps it. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/sequence/steps.h"
#include "kernels/sgemm.h"
#include "kernels/threads.h"

#include <string.h>

static const struct gate_inputs_settings *settings_of(const struct unit *unit)
{
    return unit->settings;
}

/* The scratch holds the dropout factors, one gate's dropped inputs, and its part of the kernel. */
struct gate_job {
    size_t sequences, steps, rows, ins, units, gates;
    size_t dropped_at, kernel_at, floats; /* in the scratch */
};

/* One call, with its sizes as sgemm_run takes them. */
struct gates {
    struct gate_job job;
    bool cudnn;
    dnnl_dim_t rows, ins, units, outs;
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
    job.floats = job.kernel_at + job.ins * job.units;
    return job;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->needs.scratch_bytes =
        job_for(spec->unit, kernel_input_shape(spec, 0), spec->samples).floats * sizeof(float);
    return kernel_create_plain(spec, traits, state);
}

static struct gates begin(const struct kernel_call *call)
{
    struct gate_job job = job_for(call->unit, call->in[0].shape, call->samples);
    float *scratch = call->scratch;
    bool drops = call->batch->training || settings_of(call->unit)->always;
    sequence_draw_factors(call, drops ? settings_of(call->unit)->rate : 0,
                          job.sequences / (size_t)call->samples * job.gates * job.ins, scratch);
    return (struct gates){
        .job = job,
        .cudnn = settings_of(call->unit)->cudnn,
        .rows = (dnnl_dim_t)job.rows,
        .ins = (dnnl_dim_t)job.ins,
        .units = (dnnl_dim_t)job.units,
        .outs = (dnnl_dim_t)(job.gates * job.units),
        .factors = scratch,
        .dropped = scratch + job.dropped_at,
        .kernel = scratch + job.kernel_at,
    };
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
    (void)state;
    struct gates g = begin(call);
    for (size_t gate = 0; gate < g.job.gates; gate++) {
        drop(&g, gate, call->in[0].x, g.dropped, false);
        sgemm_run('N', g.cudnn ? 'T' : 'N', g.rows, g.units, g.ins, g.dropped, g.ins,
                  gather_kernel(&g, call->weights[0], gate), g.cudnn ? g.ins : g.units, false,
                  call->y + gate * g.job.units, g.outs);
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct gates g = begin(call);
    for (size_t gate = 0; gate < g.job.gates; gate++) {
        sgemm_run('N', g.cudnn ? 'N' : 'T', g.rows, g.ins, g.units, call->dy + gate * g.job.units,
                  g.outs, gather_kernel(&g, call->weights[0], gate), g.cudnn ? g.ins : g.units,
                  false, g.dropped, g.ins);
        drop(&g, gate, g.dropped, call->in[0].dx, gate > 0);
    }
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    (void)state;
    struct gates g = begin(call);
    const struct gate_job *job = &g.job;
    float *sums = g.kernel;
    for (size_t gate = 0; gate < job->gates; gate++) {
        const float *dy = call->dy + gate * job->units;
        drop(&g, gate, call->in[0].x, g.dropped, false);
        if (g.cudnn)
            sgemm_run('T', 'N', g.units, g.ins, g.rows, dy, g.outs, g.dropped, g.ins, false, sums,
                      g.ins);
        else
            sgemm_run('T', 'N', g.ins, g.units, g.rows, g.dropped, g.ins, dy, g.outs, false, sums,
                      g.units);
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
    {0},
};
