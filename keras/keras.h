/* Reads a model file of any Keras version into a graph. */
#pragma once

#include "graph/model.h"

/* What the user says of the optimizer. Where nothing was said, text is NULL and the two reals are
 * negative. */
struct optimizer_choices {
    const char *name; /* NAME[:SETTING=VALUE]..., as is the schedule */
    double learning_rate, momentum;
    const char *schedule;
    const char *weight_decay, *clip_value, *clip_norm, *global_clip_norm;
    int warmup_steps;
    bool nesterov;
};

/* What the user chose on the command line, in place of the file's settings. */
struct keras_overrides {
    const char *loss; /* or NULL */
    struct optimizer_choices optimizer;
    const char *const *replacements; /* each NAME=SPEC */
    int replacement_count;
    const char *input_shapes; /* as --input-shape gave them, or NULL */
    bool has_precision;       /* which stands for the layers' dtype policies */
    bool layers_only;         /* read no compile settings, and add no loss */
};

/* On success the caller frees the model. */
bool keras_read(const char *path, const struct keras_overrides *overrides, struct model *model,
                struct error *err);

/* Lays the user's choices over an optimizer that came from elsewhere. */
bool keras_change_optimizer(const struct optimizer_choices *choices, struct optimizer *optimizer,
                            struct error *err);
