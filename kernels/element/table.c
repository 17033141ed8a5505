#include "kernels/kernel.h"

extern const struct kernel input_kernel, batch_norm_kernel, identity_kernel, general_relu_kernel,
    softmax_kernel, dropout_kernel, concatenate_kernel, reshape_kernel;

const struct kernel *const element_kernels[] = {
    &input_kernel,        &batch_norm_kernel, &identity_kernel,
    &general_relu_kernel, &softmax_kernel,    &dropout_kernel,
    &concatenate_kernel,  &reshape_kernel,    NULL,
};
