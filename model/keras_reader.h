/* Shared by the parts of the Keras reader. */
#pragma once

#include "base/json.h"
#include "model/keras.h"

/* One call of a layer. Its reader appends units, the last of which is the layer's output. */
struct keras_call {
    struct graph *graph;
    const json_t *config;
    const int *inputs;
    int input_count;
    struct shape shape; /* of the first input */
    const char *op;     /* from the class's row, for readers that serve several classes */
};

struct keras_class {
    const char *name;
    const char *store_name; /* in .weights.h5 files */
    bool (*read)(const struct keras_call *call, struct error *err);
    const char *op;
    int input_rank; /* without the batch dimension; 0 for any */
    bool merges;    /* takes a list of inputs */
};

/* NULL if the class is not supported. */
const struct keras_class *keras_class_find(const char *name);

/* Refuses any setting of a layer or optimizer that would change the result and is not honoured. */
bool keras_check_settings(const json_t *config, struct error *err);

/* Refuses a frozen model or layer. Only layers with weights are affected by it. */
bool keras_check_trainable(const json_t *config, struct error *err);

/* Refuses a tensor that hpf cannot hold. `what` is its name within the layer. */
bool keras_check_shape(const char *what, const struct shape *shape, struct error *err);

/* Reads the initializer under `key`, or takes the class named `fallback`. */
bool keras_read_initializer(const json_t *config, const char *key, const char *fallback,
                            struct weight *weight, struct error *err);

/* Reads the optimizer, and appends the loss of unit `output` to the graph. */
bool keras_read_compile(const json_t *compile, const struct keras_overrides *overrides, int output,
                        struct keras_model *model, struct error *err);

/* The items of a list, or of a tuple that Keras wrapped. Other values come back unchanged. */
json_t *keras_unwrap(json_t *value);

/* The value for a model's one input or output, given bare or within lists and dicts of one. */
json_t *keras_sole_value(json_t *value);

/* Whether a serialized object is of a user's class, which may have the name of one of Keras's. */
bool keras_is_custom(const json_t *object);
