/* Reads a Keras 3 model file into a graph. */
#pragma once

#include "model/graph.h"
#include "model/recipe.h"

/* What the user chose on the command line, in place of the file's settings. */
struct keras_overrides {
    const char *loss, *optimizer;   /* or NULL */
    double learning_rate, momentum; /* or negative */
    struct shape input_shape;       /* or rank 0 */
    bool layers_only;               /* read no compile settings, and add no loss */
};

struct keras_model {
    struct graph graph; /* fused, and not yet finished */
    struct optimizer optimizer;
    char loss[48];
    bool default_loss, default_optimizer; /* neither the file nor the user named one */
    int layer_count;                      /* len(model.layers) */
};

/* On success the caller frees `model->graph`. */
bool keras_read(const char *path, const struct keras_overrides *overrides,
                struct keras_model *model, struct error *err);
