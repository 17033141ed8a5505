/* Reads a Keras 3 model file into a graph. */
#pragma once

#include "base/file.h"
#include "model/graph.h"
#include "model/optimizer_choices.h"

/* What the user chose on the command line, in place of the file's settings. */
struct keras_overrides {
    const char *loss; /* or NULL */
    struct optimizer_choices optimizer;
    const char *const *replacements; /* each NAME=SPEC */
    int replacement_count;
    const char *input_shapes; /* as --input-shape gave them, or NULL */
    bool layers_only;         /* read no compile settings, and add no loss */
};

struct keras_model {
    struct graph graph; /* fused, and not yet finished */
    struct optimizer optimizer;
    char loss[48];
    bool default_loss, default_optimizer; /* neither the file nor the user named one */
    int layer_count;                      /* len(model.layers) */
    struct file_bytes config;             /* what writing a whole model needs besides its weights */
    bool has_weights;                     /* so weights_file_open reads them from the same path */
    char **warnings;                      /* for the user */
    int warning_count;
};

/* On success the caller frees the model. */
bool keras_read(const char *path, const struct keras_overrides *overrides,
                struct keras_model *model, struct error *err);
void keras_model_free(struct keras_model *model);
