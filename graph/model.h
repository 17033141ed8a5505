/* What a model's file says, in whatever format it is. */
#pragma once

#include "base/file.h"
#include "graph/graph.h"
#include "graph/recipe.h"

struct model {
    struct graph graph; /* as it was built */
    struct optimizer optimizer;
    float *rates;   /* that a table of the optimizer's borrows, or NULL */
    char loss[256]; /* each output's, with commas between, or one name for all */
    bool default_loss, default_optimizer; /* neither the file nor the user named one */
    int layer_count;                      /* as the file's own program counts them */
    struct file_bytes config; /* what writing it in its own format needs besides its weights */
    bool has_weights;         /* the file holds their values */
    char **warnings;          /* for the user */
    int warning_count;
};

/* Adds a warning once, and only so many. */
void model_warn(struct model *model, const char *format, ...) PRINTF_LIKE(2, 3);

void model_free(struct model *model);
