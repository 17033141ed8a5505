/* Identity (a lone add or ReLU), the ReLU layer with all its settings, and softmax. */
#include "base/numbers.h"
#include "kernels/kernel.h"
#include "kernels/softmax.h"
#include "kernels/threads.h"

static bool identity_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                            void **state)
{
    (void)state;
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD;
    return true;
}

static void identity_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    call->simd->epilogue(call->y, call->in[0].x, call->residual, call->unit->relu,
                         kernel_floats(call));
}

static void identity_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    simd_deposit(call->simd, call->in[0].dx, call->dy, call->in[0].adds, kernel_floats(call));
}

const struct kernel identity_kernel = {"identity", "hpf", identity_create,
                                       .run = {identity_forward, identity_backward}};

/* Serves both passes: it has a `dy` only in the backward one. */
static void general_relu_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct settings *settings = &call->unit->settings;
    float threshold = (float)settings->element.threshold;
    float slope = (float)settings->element.slope;
    float cap = settings->element.capped ? (float)settings->element.cap : INFINITY;
    const float *x = call->in[0].x;
    size_t count = kernel_floats(call);
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t i = 0; i < count; i++) {
        if (call->dy)
            call->in[0].dx[i] = call->dy[i] * (x[i] > threshold ? (float)(x[i] < cap) : slope);
        else
            call->y[i] = x[i] > threshold ? MIN(x[i], cap) : slope * (x[i] - threshold);
    }
}

const struct kernel general_relu_kernel = {"general_relu", "hpf", kernel_create_native,
                                           .run = {general_relu_run, general_relu_run}};

static void softmax_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    size_t classes = (size_t)shape_channels(&call->unit->shape);
    size_t count = kernel_floats(call);
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t row = 0; row < count; row += classes)
        softmax_row(call->in[0].x + row, classes, call->y + row);
}

static void softmax_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    size_t classes = (size_t)shape_channels(&call->unit->shape);
    size_t count = kernel_floats(call);
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t row = 0; row < count; row += classes) {
        float along = 0;
        for (size_t i = row; i < row + classes; i++)
            along += call->y[i] * call->dy[i];
        for (size_t i = row; i < row + classes; i++)
            call->in[0].dx[i] = call->y[i] * (call->dy[i] - along);
    }
}

const struct kernel softmax_kernel = {"softmax", "hpf", kernel_create_plain,
                                      .run = {softmax_forward, softmax_backward}};
