/* What the readers of embedding, attention and recurrent layers share, and offer to others. */
#pragma once

#include "model/keras/reader.h"

/* GlobalAveragePooling1D, for an input that has a mask. */
bool keras_read_masked_average(const struct keras_call *call, struct error *err);

bool sequence_read_multi_head(const struct keras_call *call, struct error *err);
bool sequence_read_attention(const struct keras_call *call, struct error *err);
bool sequence_read_recurrent(const struct keras_call *call, struct error *err);
bool sequence_read_rnn(const struct keras_call *call, struct error *err);
bool sequence_read_bidirectional(const struct keras_call *call, struct error *err);

/* Which of the call's inputs is the `index`th passed under `keyword`, or without one if that is
 * NULL. Negative if there is none. */
int sequence_find_input(const struct keras_call *call, const char *keyword, int index);

/* Makes `output` the call's only result so far. */
void sequence_set_results(const struct keras_call *call, int output, int mask);

/* Appends the outputs of `from`, beginning with its `first`. */
bool sequence_append_results(struct keras_results *to, const struct keras_results *from, int first,
                             struct error *err);

/* A tensor that a user gave as a mask, as one that no gradient reaches. */
int sequence_as_mask(struct graph *graph, int tensor);

/* Refuses a mask unless it has one value for each row of `tensor`, or is NO_UNIT. */
bool sequence_check_mask(const struct graph *graph, int mask, int tensor, struct error *err);

/* Zeroes the rows that the mask hides. */
int sequence_apply_mask(struct graph *graph, int tensor, int mask);

/* Leaves `*rate` at zero if the setting is absent. */
bool sequence_read_rate(const json_t *config, const char *key, double *rate, struct error *err);

/* A copy of the call whose weights are stored in a group within the call's. */
struct inner_call {
    struct keras_call call;
    struct keras_results results;
    char group[128];
};

const struct keras_call *sequence_enter(struct inner_call *inner, const struct keras_call *call,
                                        const char *group);

/* Reads a wrapped layer, and lists its outputs in the inner results even if there is only one. */
bool sequence_read_inner(struct inner_call *inner, const json_t *layer, struct error *err);

/* Applies a layer of Keras's to one or two tensors, and replaces the first with the result. Takes
 * over `config`. */
bool sequence_apply_layer(const struct keras_call *call, const char *class_name, json_t *config,
                          int *tensors, int count, struct error *err);

static inline struct shape sequence_shape(const struct graph *graph, int unit)
{
    return graph->units[unit].shape;
}

static inline int sequence_newest(const struct graph *graph)
{
    return graph->unit_count - 1;
}
