#include "kernels/kernel.h"

const struct kernel *const sequence_kernels[] = {
    NULL,
};
