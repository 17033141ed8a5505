/* Dense layers by oneDNN's matrix product, which needs no reordered weights and, unlike its inner
 * product, adds into the weight gradient. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "kernels/bias.h"
#include "kernels/linear.h"
#include "kernels/rounds.h"
#include "kernels/sgemm.h"
#include "kernels/sums.h"

#include <stdlib.h>
#include <string.h>

/* Of the weight gradient. A part is a run of rows, about what oneDNN sums before it adds. */
struct dense {
    struct rounds rounds;
    int threads;
};

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct dense *dense = *state = NEW(struct dense, 1);
    size_t rows = (size_t)spec->samples * shape_pixels(unit_shape(spec->unit));
    dense->threads = spec->threads;
    if (spec->pass == PASS_WEIGHT)
        dense->rounds = rounds_of_unit(spec, (int)(round_up(rows, SUM_RUN) / SUM_RUN));
    traits->plain = true;
    traits->needs.scratch_bytes = rounds_scratch_bytes(&dense->rounds);
    bias_reserve(spec, &traits->needs);
    return true;
}

struct dense_sizes {
    dnnl_dim_t rows, in, out, kernel_stride;
    bool transposed;
};

static struct dense_sizes sizes_of(const struct kernel_call *call)
{
    const struct shape *shape = unit_shape(call->unit);
    struct dense_sizes sizes = {.rows = call->samples * (dnnl_dim_t)shape_pixels(shape),
                                .in = shape_channels(call->in[0].shape),
                                .out = shape_channels(shape),
                                .transposed = unit_is_transposed_dense(call->unit)};
    sizes.kernel_stride = sizes.transposed ? sizes.in : sizes.out;
    return sizes;
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct dense_sizes n = sizes_of(call);
    bool bias = unit_has_bias(call->unit);
    for (dnnl_dim_t row = 0; bias && row < n.rows; row++)
        memcpy(call->y + row * n.out, call->weights[1], (size_t)n.out * sizeof(float));
    sgemm_run('N', n.transposed ? 'T' : 'N', n.rows, n.out, n.in, call->in[0].x, n.in,
              call->weights[0], n.kernel_stride, bias, call->y, n.out);
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct dense_sizes n = sizes_of(call);
    sgemm_run('N', n.transposed ? 'N' : 'T', n.rows, n.in, n.out, call->dy, n.out, call->weights[0],
              n.kernel_stride, false, call->in[0].dx, n.in);
}

static void run_round(const struct simd *simd, const void *plan, const struct linear *linear)
{
    (void)simd, (void)plan;
    dnnl_dim_t rows = (dnnl_dim_t)linear->samples * linear->in.height * linear->in.width;
    dnnl_dim_t first = (dnnl_dim_t)linear->first_part * SUM_RUN;
    dnnl_dim_t end = MIN((dnnl_dim_t)linear->end_part * SUM_RUN, rows);
    dnnl_dim_t in = linear->in.channels;
    dnnl_dim_t out = linear->out.channels;
    sgemm_run('T', 'N', in, out, end - first, linear->in.values + first * in, in,
              linear->out.values + first * out, out, true, linear->filter.values, out);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    const struct dense *dense = state;
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    linear.bias_gradient = NULL;
    rounds_run(&dense->rounds, call->simd, run_round, NULL, &linear);
    bias_gather(call, true, dense->threads);
}

const struct kernel dense_kernels[] = {
    {.op = "dense",
     .name = "onednn",
     .create = create,
     .run = {forward, backward, weight_gradient},
     .destroy = free},
    {0},
};
