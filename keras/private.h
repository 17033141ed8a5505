/* The stages of reading a model, which the readers of layer classes do not see.
 *
 *   source.c    finds the JSON, whatever file it is in
 *   upgrade.c   makes Keras 0 and 1 into Keras 2; this is the config that hpf saves again
 *   dialect.c   makes Keras 2 and 3 into the plain form, and applies --replace
 *   support.c   refuses at once all that hpf cannot run
 *   network.c   calls the layers, whose readers append units
 *   prune.c     drops the units that no loss needs
 *
 * In the plain form every model, nested or not, is Functional in all but its class name:
 *
 *   {"class_name": ..., "config": {"layers": [LAYER...], "inputs": [TENSOR...], "outputs": [...]}}
 *   LAYER  = {"class_name", "saved_class", "name", "path", "config", "inbound_nodes": [NODE...]}
 *   NODE   = {"args": [...], "kwargs": {...}}, with a TENSOR wherever one was passed
 *   TENSOR = {"tensor": [layer's name, call from 0, output], "key": its name in a dict, if any} */
#pragma once

#include "keras/keep.h"
#include "keras/keras.h"
#include "keras/layers/reader.h"
#include "keras/source.h"

enum {
    KERAS_MAX_NESTING = 32,
    KERAS_MAX_LAYERS = 50000,
    KERAS_MAX_CALLS = 100000, /* of layers, counting each call of a shared or nested one */
    KERAS_MAX_UNITS = 250000,
};

/* A tensor of the file. Kernels want channels last, so one that has them first may exist in two
 * orders, and either is made from the other on demand. */
struct keras_value {
    int tensor; /* with its axes as Keras has them, or NO_TENSOR */
    int moved;  /* with its first axis moved to the end, or NO_TENSOR */
    int mask;
    int alike; /* unless 0, all values with this number are one tensor when Keras 3 infers */
};

struct keras_replacement {
    char *name, *class_name; /* or in place of a class, an activation */
    json_t *settings;
    bool used;
};

struct keras_reader {
    const struct keras_overrides *overrides;
    struct model *model;
    struct graph *graph;
    bool keras_2;       /* or older, whose rules for masks and frozen models differ */
    bool standalone;    /* before 2.4, and not tf.keras */
    bool omits_modules; /* the file does not say where a class comes from */
    bool reshaped;      /* --input-shape contradicts the config */
    bool asks_for_float64;
    struct keras_replacement *replacements;
    int replacement_count;
    int layer_count, call_count;
    struct keras_value *values;
    int value_count;
    int *rescaled, rescaled_count; /* tensors that a rescaling layer reads */
    int *stacked, stacked_count;   /* results of TimeDistributed */
    int *places, place_count;      /* of each of the graph's layers, in the file */
    char **layer_keys;             /* its group in a .weights.h5 file */
    struct keras_context context;
};

/* What one call passes to a layer. */
struct keras_arguments {
    int count;
    int *values;
    const char **keywords;
    int *masks;
    bool names_mask;
    const json_t *arguments, *constants;
};

struct keras_value_list {
    int *values, count;
};

/* keras.c */
struct keras_reader keras_reader_make(const struct keras_overrides *overrides, struct model *model);
void keras_reader_free(struct keras_reader *reader);

/* upgrade.c and branches.c. These and the next few rewrite the JSON in place. */
void keras_upgrade(json_t *root);
void keras_unfold_branches(json_t *model);

/* dialect.c. The model's structure counts for more than `version`, which may be empty. */
void keras_find_dialect(const json_t *model, const char *version, struct keras_reader *reader);
bool keras_normalize(json_t *model, struct keras_reader *reader, struct error *err);

/* The same for one call of a layer by itself, which is named by its path. */
bool keras_normalize_layer(json_t *layer, bool inference, struct keras_reader *reader,
                           struct error *err);

/* Whether a call has training=True, by its own argument, which may be NULL, or else by `around`. */
bool keras_is_told_to_train(const json_t *argument, bool around);

/* wiring.c: one model's own nodes and ends, and a new InputLayer for a Sequential one. */
bool keras_normalize_wiring(json_t *model, struct error *err);
json_t *keras_implied_input(const json_t *model);

/* tf_ops.c. Other layers stay as they are. */
void keras_translate_tf_op(json_t *layer);

/* replace.c. Free the replacements even on failure. */
bool keras_parse_replacements(struct keras_reader *reader, struct error *err);
void keras_replace(json_t *layer, const char *path, struct keras_reader *reader);
bool keras_check_replacements_used(const struct keras_reader *reader, struct error *err);
void keras_free_replacements(struct keras_reader *reader);

/* keep.c: before the model is normalized, and once it has been read. */
void keras_keep(const struct keras_source *source, bool keras_2, struct keras_kept *kept);
void keras_keep_converted(const struct keras_source *source, const struct keras_reader *reader,
                          struct keras_kept *kept);

/* export.c: JSON for Keras 3, or NULL and the reason. The caller frees either. */
char *keras_export(const json_t *model, const struct keras_reader *reader, char **obstacle);

/* support.c */
bool keras_check_support(const json_t *model, struct error *err);
bool keras_honours(const struct keras_class *class, const char *key);
bool keras_check_layer(const struct keras_class *class, const json_t *config,
                       const json_t *arguments, struct error *err);

/* network.c: appends the units of the whole model, and lists its outputs' values. */
bool keras_read_network(struct keras_reader *reader, const json_t *model,
                        struct keras_value_list *outputs, struct error *err);

/* Likewise for a model within a wrapper, all of whose weights belong to the wrapper's layer. */
bool keras_read_wrapped_network(const struct keras_call *call, const json_t *model,
                                struct error *err);

/* Ends the graph's newest layer, with the shape that Keras gives its result. */
void keras_end_layer(struct keras_reader *reader, struct keras_value value);

/* inputs.c */
bool keras_read_input(struct keras_reader *reader, const json_t *model, const json_t *layer,
                      int port, struct error *err);
void keras_mark_unscaled_inputs(struct keras_reader *reader);

/* call.c. `scope` gives the store group, the step axes and whether all is frozen. */
bool keras_call_layer(const struct keras_call *scope, const json_t *layer,
                      const struct keras_arguments *arguments, struct keras_value_list *results,
                      struct error *err);
bool keras_read_inner(const struct keras_call *call, const json_t *layer, struct error *err);
int keras_value_add(struct keras_reader *reader, struct keras_value value);
int keras_value_tensor(struct keras_reader *reader, int value);
bool keras_is_frozen(const json_t *layer);

/* masks.c. Keras 3 keeps a mask on the tensor itself, and some layers return the very tensor that
 * they are given. After the call of any layer on a masked input, this may replace the result. */
void keras_note_same_tensor(struct keras_reader *reader, const json_t *layer, int input,
                            int *result);
/* Sets a value's mask, and for inference that of each value that is then the same tensor. */
void keras_set_mask(struct keras_reader *reader, int value, int mask);

/* One of the model's outputs. */
struct keras_output {
    const char *name; /* by which compile settings refer to it */
    int port, tensor, mask;
};

/* compile.c: reads the optimizer, and appends a loss for each output. `compile` is Keras 3's
 * compile_config, an older training_config as it was saved, or NULL. */
bool keras_read_compile(const struct keras_reader *reader, const json_t *compile,
                        const struct keras_output *outputs, int count, struct error *err);

/* prune.c: drops the units that feed neither a loss nor one of `roots`, and puts the layers
 * into the order of the file. Weights stay, even if no unit is left to hold them. */
bool keras_prune(struct keras_reader *reader, const struct keras_output *roots, int root_count,
                 struct error *err);
