#include "kernels/kernel.h"

extern const struct kernel dense_rows_kernel, embedding_kernel, mask_kernel, masked_average_kernel,
    attention_kernel, attention_scores_kernel, gate_inputs_kernel, simple_rnn_kernel, gru_kernel,
    lstm_kernel;

const struct kernel *const sequence_kernels[] = {
    &dense_rows_kernel,
    &embedding_kernel,
    &mask_kernel,
    &masked_average_kernel,
    &attention_kernel,
    &attention_scores_kernel,
    &gate_inputs_kernel,
    &simple_rnn_kernel,
    &gru_kernel,
    &lstm_kernel,
    NULL,
};
