/* The parts of hpf-tune. */
#pragma once

#include "cli/options.h"
#include "cli/session.h"
#include "model/keras.h"
#include "model/weights_file.h"
#include "planner/space.h"

struct tune_options {
    const char *output, *norm_group, *optimizer, *loss, *hostfile, *cuts, *schedule, *machine,
        *from;
    const char *input_shape;
    struct option_texts replacements;
    int batch, batch_per_node, batch_per_core, cores, nodes;
    int partitions, replicas, micro_batches, threads;
    int strategy, recompute, kernels; /* choices */
    int64_t memory;
    double learning_rate, momentum;
    bool oversubscribe, reprofile, summary, json;
};

struct tuning {
    struct session *session;
    const struct tune_options *options;
    const struct keras_model *model;
    struct weights_file *weights; /* that the model's file has, or NULL */
    struct graph *graph;
    struct search search;
    struct space space;
    struct survey here; /* what can be measured on */
    struct profile profile;
};

/* Sets the search's machine, hosts and cores, and the limits of the space. */
bool tune_choose_target(struct tuning *tuning, struct error *err);

/* Loads what has been measured, and measures what the space still needs. */
bool tune_obtain_profile(struct tuning *tuning, struct error *err);
