/* X(name) lists name_kernel. Those of one op stand in order of preference. */
#include "kernels/kernel.h"

// clang-format off
#define KERNELS(X)                                                                                 \
    X(dense_rows) X(embedding) X(mask) X(masked_average) X(attention) X(attention_scores)          \
    X(gate_inputs) X(simple_rnn) X(gru) X(lstm)
// clang-format on

#define DECLARATION(name) extern const struct kernel name##_kernel;
#define ROW(name) &name##_kernel,

KERNELS(DECLARATION)

const struct kernel *const sequence_kernels[] = {KERNELS(ROW) NULL};
