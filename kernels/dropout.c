/* Dropout. The mask is drawn again for the backward pass, and never stored. */
#include "base/random.h"
#include "kernels/kernel.h"
#include "kernels/threads.h"

#include <string.h>

static void drop(const struct kernel_call *call, const float *from, float *to)
{
    const struct batch *batch = call->batch;
    double rate = call->unit->settings.rate;
    uint32_t threshold = (uint32_t)(rate * 0x1p32);
    float scale = (float)(1 / (1 - rate));
    size_t elements = shape_elements(&call->unit->shape);
    uint64_t layer_key = random_bits(random_key(batch->seed, RANDOM_DROPOUT, (uint64_t)batch->step),
                                     (uint64_t)call->unit->layer);
#pragma omp parallel for if (threads_pay_off(kernel_floats(call)))
    for (size_t n = 0; n < (size_t)call->samples; n++) {
        uint64_t key = random_bits(layer_key, (size_t)batch->first + n);
        uint64_t bits = 0;
        for (size_t i = 0; i < elements; i++) {
            bits = i % 2 ? bits >> 32 : random_bits(key, i / 2);
            float kept = (float)((uint32_t)bits >= threshold);
            to[n * elements + i] = from[n * elements + i] * kept * scale;
        }
    }
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    if (call->batch->training)
        drop(call, call->in[0].x, call->y);
    else
        memcpy(call->y, call->in[0].x, kernel_floats(call) * sizeof(float));
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    drop(call, call->dy, call->in[0].dx);
}

const struct kernel dropout_kernel = {"dropout", "hpf", kernel_create_plain,
                                      .run = {forward, backward}};
