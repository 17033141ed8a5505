/* Dense layers by oneDNN's matrix product, which needs no reordered weights and, unlike its inner
 * product, adds into the weight gradient. */
#include "kernels/onednn.h"

#include <string.h>

struct sizes {
    dnnl_dim_t rows, in, out;
};

static struct sizes sizes_of(const struct kernel_call *call)
{
    const struct shape *shape = &call->unit->shape;
    return (struct sizes){call->samples * (dnnl_dim_t)shape_pixels(shape),
                          shape_channels(call->in[0].shape), shape_channels(shape)};
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct sizes n = sizes_of(call);
    bool bias = call->unit->settings.bias;
    for (dnnl_dim_t row = 0; bias && row < n.rows; row++)
        memcpy(call->y + row * n.out, call->weights[1], (size_t)n.out * sizeof(float));
    dnnl_sgemm('N', 'N', n.rows, n.out, n.in, 1, call->in[0].x, n.in, call->weights[0], n.out, bias,
               call->y, n.out);
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    struct sizes n = sizes_of(call);
    dnnl_sgemm('N', 'T', n.rows, n.in, n.out, 1, call->dy, n.out, call->weights[0], n.out, 0,
               call->in[0].dx, n.in);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    (void)state;
    struct sizes n = sizes_of(call);
    dnnl_sgemm('T', 'N', n.in, n.out, n.rows, 1, call->in[0].x, n.in, call->dy, n.out, 1,
               call->gradients[0], n.out);
    for (dnnl_dim_t row = 0; call->unit->settings.bias && row < n.rows; row++)
        simd_deposit(call->simd, call->gradients[1], call->dy + row * n.out, true, (size_t)n.out);
}

const struct kernel dense_kernel = {"dense", "onednn", kernel_create_plain,
                                    .run = {forward, backward, weight_gradient}};
