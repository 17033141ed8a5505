/* The inputs of a recurrent layer's gates, where one dense product cannot give them: each gate has
 * its own dropout, which lasts a whole sequence, or the kernel lies as cuDNN keeps it. */
#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/onednn.h"
#include "kernels/sequence/steps.h"
#include "kernels/threads.h"

#include <string.h>

struct job {
    size_t sequences, steps, ins, units, gates;
    dnnl_dim_t rows;
    /* In the scratch, in floats. */
    size_t factors_at, dropped_at, kernel_at, floats;
};

static struct job job_for(const struct unit *unit, const struct shape *input, int samples)
{
    size_t gates = (size_t)unit->settings.sequence.gates;
    struct job job = {(size_t)samples * (size_t)sequence_count(unit, input),
                      (size_t)input->dims[unit->settings.axis], (size_t)shape_channels(input),
                      (size_t)shape_channels(&unit->shape) / gates, gates};
    job.rows = (dnnl_dim_t)(job.sequences * job.steps);
    job.dropped_at = round_up(job.sequences * gates * job.ins, LINE_FLOATS);
    job.kernel_at = job.dropped_at + round_up((size_t)job.rows * job.ins, LINE_FLOATS);
    job.floats = job.kernel_at + job.ins * job.units;
    return job;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    traits->needs.scratch_bytes =
        job_for(spec->unit, kernel_input_shape(spec, 0), spec->samples).floats * sizeof(float);
    return kernel_create_plain(spec, traits, state);
}

static struct job begin(const struct kernel_call *call)
{
    struct job job = job_for(call->unit, call->in[0].shape, call->samples);
    sequence_draw_factors(call, job.sequences / (size_t)call->samples * job.gates * job.ins,
                          (float *)call->scratch + job.factors_at);
    return job;
}

/* to = from * the gate's factors, or to += that */
static void drop(const struct job *job, const float *scratch, size_t gate, const float *from,
                 float *to, bool adds)
{
#pragma omp parallel for if (threads_pay_off((size_t)job->rows * job->ins))
    for (size_t row = 0; row < (size_t)job->rows; row++) {
        const float *factors =
            scratch + job->factors_at + (row / job->steps * job->gates + gate) * job->ins;
        size_t at = row * job->ins;
        if (!adds)
            memset(to + at, 0, job->ins * sizeof(float));
#pragma omp simd
        for (size_t c = 0; c < job->ins; c++)
            to[at + c] += from[at + c] * factors[c];
    }
}

/* Copies the gate's columns of the kernel, so that they lie together. */
static const float *gather_kernel(const struct job *job, const struct kernel_call *call,
                                  size_t gate)
{
    float *kernel = (float *)call->scratch + job->kernel_at;
    for (size_t row = 0; row < job->ins; row++)
        memcpy(kernel + row * job->units, call->weights[0] + (row * job->gates + gate) * job->units,
               job->units * sizeof(float));
    return kernel;
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct job job = begin(call);
    bool cudnn = call->unit->settings.sequence.cudnn;
    float *dropped = (float *)call->scratch + job.dropped_at;
    dnnl_dim_t ins = (dnnl_dim_t)job.ins;
    dnnl_dim_t units = (dnnl_dim_t)job.units;
    for (size_t gate = 0; gate < job.gates; gate++) {
        drop(&job, call->scratch, gate, call->in[0].x, dropped, false);
        dnnl_sgemm('N', cudnn ? 'T' : 'N', job.rows, units, ins, 1, dropped, ins,
                   gather_kernel(&job, call, gate), cudnn ? ins : units, 0,
                   call->y + gate * job.units, (dnnl_dim_t)job.gates * units);
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct job job = begin(call);
    bool cudnn = call->unit->settings.sequence.cudnn;
    float *dropped = (float *)call->scratch + job.dropped_at;
    dnnl_dim_t ins = (dnnl_dim_t)job.ins;
    dnnl_dim_t units = (dnnl_dim_t)job.units;
    for (size_t gate = 0; gate < job.gates; gate++) {
        dnnl_sgemm('N', cudnn ? 'N' : 'T', job.rows, ins, units, 1, call->dy + gate * job.units,
                   (dnnl_dim_t)job.gates * units, gather_kernel(&job, call, gate),
                   cudnn ? ins : units, 0, dropped, ins);
        drop(&job, call->scratch, gate, dropped, call->in[0].dx, gate > 0);
    }
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    (void)state;
    struct job job = begin(call);
    float *dropped = (float *)call->scratch + job.dropped_at;
    float *sums = (float *)call->scratch + job.kernel_at;
    dnnl_dim_t ins = (dnnl_dim_t)job.ins;
    dnnl_dim_t units = (dnnl_dim_t)job.units;
    dnnl_dim_t outs = (dnnl_dim_t)job.gates * units;
    for (size_t gate = 0; gate < job.gates; gate++) {
        const float *dy = call->dy + gate * job.units;
        drop(&job, call->scratch, gate, call->in[0].x, dropped, false);
        if (call->unit->settings.sequence.cudnn)
            dnnl_sgemm('T', 'N', units, ins, job.rows, 1, dy, outs, dropped, ins, 0, sums, ins);
        else
            dnnl_sgemm('T', 'N', ins, units, job.rows, 1, dropped, ins, dy, outs, 0, sums, units);
        for (size_t row = 0; row < job.ins; row++)
            simd_deposit(call->simd, call->gradients[0] + (row * job.gates + gate) * job.units,
                         sums + row * job.units, true, job.units);
    }
}

const struct kernel gate_inputs_kernel = {"gate_inputs", "hpf", create,
                                          .run = {forward, backward, weight_gradient}};
