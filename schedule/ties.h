/* The weights of shared layers, whose copies a plan may spread over partitions. Before the update,
 * the first partition of each gathers the copies' gradients and hands back their sum. */
#pragma once

#include "schedule/plan.h"

/* Gradients travel in pieces of this size. */
enum { TIE_PIECE_FLOATS = 16 * 1024 };

struct tied_copy {
    int unit, index, partition;
};

struct tie {
    const struct weight *weight;
    struct tied_copy *copies; /* that train, in the order of the calls */
    int copy_count;
    int *partitions, partition_count; /* ascending */
};

struct ties {
    struct tie *items;
    int count;
};

/* In an order that is the same on every rank. */
struct ties ties_find(const struct graph *graph, const struct plan *plan);
void ties_free(struct ties *ties);
