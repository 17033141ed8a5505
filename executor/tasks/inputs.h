/* The data and the weights that a task on data starts from. */
#pragma once

#include "executor/checkpoint/origin.h"
#include "executor/trainer.h"

/* Fill in the first two, and leave the rest zero. */
struct task_inputs {
    const struct execution *execution;
    bool fresh_optimizer; /* whatever state comes with the weights */
    struct feed *feed;
    struct weights_origin origin; /* open on rank 0 */
};

struct task_sources {
    const struct data_options *data;
    enum data_use use;
    const char *weights;
    const char *save; /* which must replace neither */
};

/* Collective. Close them whatever the result. */
bool inputs_open(struct task_inputs *inputs, struct task_sources sources, struct error *err);
void inputs_close(struct task_inputs *inputs);

/* Collective. `with_state` takes the optimizer's arrays too, from a checkpoint. Those in a file of
 * weights are taken if they fit, and counted in the trainer's state. */
bool inputs_give_weights(const struct task_inputs *inputs, struct trainer *trainer, bool with_state,
                         struct error *err);

/* For a check: one rank stands in for all, so that it opens every input and target. The result
 * points to `whole`. */
struct whole_plan {
    struct plan plan;
    struct plan_chunk chunk;
    int partition;
};
struct execution inputs_on_one_rank(const struct execution *execution, struct whole_plan *whole);

/* Whether hpf infers with this graph as Keras does. inputs_open checks it for its own data. */
bool inputs_check_inference(const struct graph *graph, struct error *err);
