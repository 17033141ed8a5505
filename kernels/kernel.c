#include "kernels/kernel.h"

/* In order of preference within an op. Each pass may run on a different one, so all kernels of an
 * op must save the same. */
#define KERNELS(X)                                                                                 \
    X(input)                                                                                       \
    X(conv_blocked)                                                                                \
    X(conv_nhwc)                                                                                   \
    X(pointwise)                                                                                   \
    X(winograd)                                                                                    \
    X(winograd_uncached)                                                                           \
    X(winograd_2x2)                                                                                \
    X(dense)                                                                                       \
    X(dense_tiled)                                                                                 \
    X(batch_norm)                                                                                  \
    X(identity)                                                                                    \
    X(general_relu)                                                                                \
    X(softmax)                                                                                     \
    X(dropout)                                                                                     \
    X(max_pool)                                                                                    \
    X(average_pool)                                                                                \
    X(concatenate)                                                                                 \
    X(reshape)                                                                                     \
    X(pad)                                                                                         \
    X(cross_entropy)

#define DECLARE(name) extern const struct kernel name##_kernel;
#define LIST(name) &name##_kernel,
KERNELS(DECLARE)
static const struct kernel *const kernels[] = {KERNELS(LIST) NULL};

const struct kernel *kernel_at(const char *op, int index)
{
    for (const struct kernel *const *kernel = kernels; *kernel; kernel++)
        if (text_equal((*kernel)->op, op) && index-- == 0)
            return *kernel;
    return NULL;
}

const struct kernel *kernel_find(const char *op, const char *name)
{
    for (const struct kernel *const *kernel = kernels; *kernel; kernel++)
        if (text_equal((*kernel)->op, op) && text_equal((*kernel)->name, name))
            return *kernel;
    return NULL;
}

bool kernel_create_native(const struct kernel_spec *spec, struct kernel_traits *traits,
                          void **state)
{
    (void)spec, (void)traits, (void)state;
    return true;
}

bool kernel_create_plain(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)spec, (void)state;
    traits->plain = true;
    return true;
}

const struct shape *kernel_input_shape(const struct kernel_spec *spec, int input)
{
    return &spec->graph->units[spec->unit->inputs[input]].shape;
}

size_t kernel_floats(const struct kernel_call *call)
{
    return (size_t)call->samples * shape_elements(&call->unit->shape);
}
