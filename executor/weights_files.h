/* How the executor reaches files of weights, whose formats it does not know. Its caller supplies
 * the functions, and only rank 0 calls them. */
#pragma once

#include "executor/weights.h"

struct weights_files {
    /* What the model's file had when it was tuned. `own.read` is NULL if it had no weights. */
    struct weights_source own;
    const char *own_class_names;
    struct optimizer_state own_state;
    const char *usual_ending; /* of a name to save under, where the user gives none */

    struct weights_file *(*open)(const char *path, const struct graph *graph, struct error *err);

    /* Fails unless `path` can be written, and that would destroy nothing but a saved model. */
    bool (*check_target)(const char *path, struct error *err);
    /* Starts a draft, which only publishing puts in place. It is given `model`. The file says
     * whether it takes the optimizer's state. */
    struct weights_file *(*create)(const void *model, const char *path, const struct graph *graph,
                                   const char *class_names, const struct optimizer_state *state,
                                   struct error *err);
    const void *model;
};
