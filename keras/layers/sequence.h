/* What the readers of embedding, attention and recurrent layers share, and offer to others. */
#pragma once

#include "graph/ops/mask.h"
#include "graph/ops/noise.h"
#include "graph/ops/recurrent.h"
#include "keras/layers/common.h"

/* Which of the call's inputs is the `index`th passed under `keyword`, or without one if that is
 * NULL. Negative if there is none. */
int sequence_find_input(const struct keras_call *call, const char *keyword, int index);

/* Makes `output` the call's only result so far. */
void sequence_set_results(const struct keras_call *call, int output, int mask);

/* Appends the outputs of `from`, beginning with its `first`. */
bool sequence_append_results(struct keras_results *to, const struct keras_results *from, int first,
                             struct error *err);

/* sequence_recurrent.c */

enum { MAX_STATES = KERAS_MAX_OUTPUTS - 1 };

struct cell_class {
    const char *name, *store_name;
    int gates, states;
};

enum { CELL_CLASS_COUNT = 3 };
extern const struct cell_class cell_classes[CELL_CLASS_COUNT];
/* For "LSTM", "LSTMCell" and "CuDNNLSTM" alike. NULL for any other name. */
const struct cell_class *cell_class_of(const char *name);

/* The tensors of a recurrent layer's call: the sequence, and then any initial states. */
struct sequence_operands {
    int inputs[1 + MAX_STATES], masks[1 + MAX_STATES];
    int state_count;
};

bool sequence_find_operands(const struct keras_call *call, struct sequence_operands *operands,
                            struct error *err);
bool sequence_is_masked(const struct keras_call *call, const struct sequence_operands *operands);

/* A cell's activation, which is `usual` if the setting is absent. */
bool sequence_read_activation(const json_t *config, const char *key, const char *usual,
                              char name[static CELL_ACTIVATION_BYTES], struct error *err);

/* Has the forget gate's part of an LSTM's bias begin as ones. */
void sequence_bias_forget_gate(struct weight *bias, bool cudnn);

/* Rows of the tables of classes. */
#define SEVERAL .merges = true, .takes_steps = true
#define RNN_SETTINGS                                                                               \
    "return_sequences return_state go_backwards stateful unroll zero_output_for_mask input_dim "   \
    "input_length initial_state sequences "
