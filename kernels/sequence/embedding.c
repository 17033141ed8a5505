/* Embedding: each id picks a row of the weight. */
#include "kernels/kernel.h"
#include "kernels/threads.h"

#include <math.h>
#include <omp.h>
#include <string.h>

static const struct shape *weight_shape(const struct kernel_call *call)
{
    return &call->graph->weights[call->unit->first_weight].shape;
}

/* Drops a fraction, as Keras does. Negative if the table has no such row. */
static ptrdiff_t row_of(float id, int rows)
{
    return id > -1 && (double)id < rows ? (ptrdiff_t)id : -1;
}

/* Ids from the data set have been checked. One that the model computed may still be out of range,
 * and then its NaN reaches the loss. */
static void look_up(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct shape *table = weight_shape(call);
    size_t width = (size_t)table->dims[1];
    size_t ids = kernel_floats(call) / width;
#pragma omp parallel for if (threads_pay_off(ids * width))
    for (size_t i = 0; i < ids; i++) {
        ptrdiff_t row = row_of(call->in[0].x[i], table->dims[0]);
        float *y = call->y + i * width;
        if (row >= 0)
            memcpy(y, call->weights[0] + (size_t)row * width, width * sizeof(float));
        for (size_t c = 0; row < 0 && c < width; c++)
            y[c] = NAN;
    }
}

/* Each row belongs to one thread, so its terms are added in the same order every time. */
static void add_to_rows(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct shape *table = weight_shape(call);
    size_t width = (size_t)table->dims[1];
    size_t ids = kernel_floats(call) / width;
#pragma omp parallel if (threads_pay_off(ids * width))
    {
        int threads = omp_get_num_threads();
        int thread = omp_get_thread_num();
        for (size_t i = 0; i < ids; i++) {
            ptrdiff_t row = row_of(call->in[0].x[i], table->dims[0]);
            if (row < 0 || row % threads != thread)
                continue;
            float *gradient = call->gradients[0] + (size_t)row * width;
            const float *dy = call->dy + i * width;
#pragma omp simd
            for (size_t c = 0; c < width; c++)
                gradient[c] += dy[c];
        }
    }
}

/* The output does not change with a small change in an id. */
static void clear_gradient(void *state, const struct kernel_call *call)
{
    (void)state;
    memset(call->in[0].dx, 0,
           (size_t)call->samples * shape_elements(call->in[0].shape) * sizeof(float));
}

const struct kernel embedding_kernel = {"embedding", "hpf", kernel_create_plain,
                                        .run = {look_up, clear_gradient, add_to_rows}};
