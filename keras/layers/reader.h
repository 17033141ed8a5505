/* What the readers of layer classes are given, and what the rest of keras/ may ask of them. */
#pragma once

#include "base/json.h"
#include "base/names.h"
#include "graph/model.h"
#include "graph/ops/builder.h"

enum { KERAS_MAX_OUTPUTS = OP_MAX_OUTPUTS };

/* Where Keras's files have a weight. */
struct keras_place {
    char key[64]; /* within its layer's group, such as "cell/vars/0" */
    /* An .h5 file lists it after those that train. While the model is read: -1 if it does not
     * though the weight is frozen, and 1 for the reverse. */
    int fixed;
    double order; /* of its layer in a wrapped model, from 1; the fraction is for one within that */
};

/* The weights of a layer's first call. */
struct keras_weight_run {
    int first, count;
    bool known;
};

struct keras_call;

/* What all the calls of one model have in common. */
struct keras_context {
    struct model *model;
    struct keras_place *places; /* of the weights that have been read */
    int place_count;
    struct names shared_ids; /* index `shared` */
    struct keras_weight_run *shared;
    int shared_count;
    json_t *draws; /* see spatial_find_twin */
    /* Reads a layer that a wrapper holds, given with its class and config, as part of this call.
     * The result is the newest unit's, unless `call->results` lists others. */
    bool (*read_inner)(const struct keras_call *call, const json_t *layer, struct error *err);
};

/* What a reader says of its results. Left alone, the one output is the newest unit's. */
struct keras_results {
    int outputs[KERAS_MAX_OUTPUTS], count;
    bool sets_mask;    /* in place of what the class's row says */
    int mask;          /* of the first output, or NO_TENSOR */
    bool masks_second; /* the second output has that mask too */
    bool erases_masks; /* later readers of the call's inputs find no masks on them */
};

/* One call of a layer, whose reader appends units. Whatever the file's dialect, the settings have
 * Keras 3's names and forms, and tensors have their channels last. */
struct keras_call {
    struct graph *graph;
    const json_t *config;
    const int *inputs; /* every tensor among the arguments, in order */
    int input_count;
    struct shape shape; /* of the first input */
    const char *op;     /* from the class's row, for readers that serve several classes */

    /* For each input: the keyword that passed it, or NULL; and its mask, or NO_TENSOR. A mask is a
     * tensor of ones and zeros, shaped as the input without its last axis. */
    const char *const *keywords;
    const int *masks;
    bool names_mask;         /* the call passes a tensor as mask= */
    const json_t *arguments; /* the keyword arguments that are no tensors */
    const json_t *constants; /* the positional ones: a list with null in each tensor's place */
    struct keras_results *results;

    /* A wrapper or compound reader copies the call and changes these. */
    const char *store_group; /* of its weights, within the layer's: "" or such as "cell/" */
    int step_axes;           /* leading axes that TimeDistributed adds to the batch */
    bool frozen;
    bool always_training; /* it is called with training=True, also at inference */
    bool frozen_itself;   /* by its own flag, whatever those of the models and wrappers around it */
    bool frozen_on_load;  /* as Keras lists its weights, once it has loaded an .h5 file */

    bool legacy; /* saved by Keras 2 or older, where a few layers compute something else */
    struct keras_context *context;
    struct keras_reader *reader; /* not for the readers of classes */
};

struct keras_class {
    const char *name;
    bool (*read)(const struct keras_call *call, struct error *err);
    const char *op;
    int input_rank;   /* without the batch and step axes; 0 for any */
    bool merges;      /* takes several tensors, and checks them itself */
    bool passes_mask; /* the output has its input's mask, or its inputs' joined */
    bool takes_steps; /* honours step_axes */
    bool rescales;    /* so bytes should reach it as they are */
    /* With spaces between: the settings and call arguments that its reader honours, or that cannot
     * change the result. Any other is refused, unless it is null, false, zero or empty. Those that
     * every layer has, and each weight's initializer, regularizer and constraint, go without
     * saying. */
    const char *settings;
};

/* classes.c. A keras.ops operation is named as "ops.Add", whichever dialect wrote it. NULL if the
 * class is not supported, and past the last. */
const struct keras_class *keras_class_find(const char *name);
const struct keras_class *keras_class_at(int index);

/* weights.c: gives the next weight that the builder has added its name and shape in Keras, and what
 * the settings NAME_initializer, NAME_regularizer and NAME_constraint say; for "recurrent_kernel"
 * and the like, NAME is "recurrent". Fails if the builder has. */
bool keras_read_weight(const struct keras_call *call, const char *name, struct shape shape,
                       const char *default_initializer, struct error *err);

/* The same for all that are left, with the builder's names and shapes. */
bool keras_read_weights(const struct keras_call *call, struct error *err);

/* Makes all that are left copies of the call's own weights from `first` on. */
bool keras_copy_weights(const struct keras_call *call, int first, struct error *err);

/* Ties the weights from `first` on to `run`, which they become if it is not yet known. */
bool keras_tie_weights(struct graph *graph, struct keras_weight_run *run, int first,
                       struct error *err);

/* Ties them to those read before, if the file says that another model or wrapper holds this layer
 * too. */
bool keras_share_weights(struct keras_context *context, const json_t *layer, int first,
                         struct error *err);

/* initializers.c: reads the initializer under `key`, or takes the class named `fallback`. */
bool keras_read_initializer(const struct keras_call *call, const char *key, const char *fallback,
                            struct weight *weight, struct error *err);

/* rules.c */
bool keras_read_regularizer(const json_t *config, const char *key, double *l1, double *l2,
                            struct error *err);
bool keras_read_constraint(const json_t *config, const char *key, struct weight *weight,
                           struct error *err);

/* Appends the activation that the layer's settings name, after `input`. */
bool keras_add_activation(const struct keras_call *call, int input, struct error *err);

/* Tells the input that `tensor` comes from, if its shape is still the same, whether the model takes
 * its channels "first" or "last". The first to say so counts. */
void keras_mark_channels(struct graph *graph, int tensor, const char *side);

/* json.c */
const char *keras_class_name(const json_t *object); /* empty if it has none */
bool keras_is_model(const json_t *layer);
bool keras_is_operation(const json_t *layer);
bool keras_returns_input(const json_t *layer); /* the very tensor, even in training */
bool keras_is_noise(const json_t *layer);      /* which returns the very tensor at inference */
const json_t *keras_tensor_reference(const json_t *value);

/* Whether a call argument of this name is another argument's mask. */
bool keras_is_mask_keyword(const char *keyword);

/* "Conv2DTranspose" gives "conv2d_transpose". The caller frees it. */
char *keras_snake_case(const char *class_name);

/* The items of a list, or of a tuple that Keras wrapped. Other values come back unchanged. */
json_t *keras_unwrap(json_t *value);

/* For a setting that is a list, or one value that stands for a list of itself. */
size_t keras_item_count(const json_t *value);
json_t *keras_item(const json_t *value, size_t index);
/* The value for a model's one input or output, given bare or within lists and dicts of one. */
json_t *keras_sole_value(json_t *value);

/* Whether a serialized object is of a user's class, which may have the name of one of Keras's. */
bool keras_is_custom(const json_t *object);
