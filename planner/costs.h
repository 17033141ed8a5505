/* The cost model of computation: for each kind of unit, its kernels' curves by micro-batch size,
 * on the machine that is planned for. */
#pragma once

#include "planner/curve.h"
#include "planner/node.h"
#include "planner/parallelism.h"

/* One kernel of one phase, at one thread count. */
struct kernel_option {
    char kernel[24];
    int threads;
    bool emulated, fused, joint;
    bool updates; /* its `each_step_s` takes the update's place where that is joined to it */
    struct curve seconds[2]; /* with weight gradients fused, and split; accumulation included */
    struct curve saved_bytes, scratch_bytes;
    double each_step_s, spread;
    size_t cache_bytes;
    struct parallelism parallelism;
};

struct kernel_options {
    struct kernel_option *items;
    int count;
    struct node_work work;
};

struct costs {
    const struct graph *graph;
    const struct search *search;
    struct kernel_options (*options)[PHASE_COUNT]; /* for each kind */
    bool *may_join;                                /* its update, for each kind */
    struct phrase update_name;
    struct node node;
    struct profile_point *timed; /* the largest size of each thread count that every kind has */
    int timed_count;
};

/* How a kind will be run. */
struct usage {
    int threads, samples, micro_batches;
    bool split;
    bool may_join;  /* updates to weight passes */
    int busy_cores; /* of a host, which share its memory bandwidth */
};

struct kernel_policy {
    const char *family; /* kernels whose names contain this, wherever there is one; or NULL */
    bool lean;          /* no cache larger than the weights themselves */
};

/* One unit's times with given kernels. */
struct rates {
    double pass_s[PASS_COUNT];
    double collect_s, update_s; /* once a step; the update includes preparing the new weights */
    double move_s;              /* the optimizer's part of the update */
    bool clears;                /* the gradients, which its kernel does not overwrite */
    double spread;
    struct kernel_needs needs;
};

struct costs costs_create(const struct graph *graph, const struct search *search,
                          const struct profile *profile);
void costs_free(struct costs *costs);

/* The most threads, up to so many, at which every kind was timed, or 0. Its costs stand in. */
int costs_timed_threads(const struct costs *costs, int threads);

/* The largest micro-batch that gives each thread no more samples than were timed, or 0. */
int costs_largest_size(const struct costs *costs, int threads);

/* The fastest kernels for a whole step of this usage. */
struct kernel_choice costs_choose(const struct costs *costs, int kind, const struct usage *usage,
                                  struct kernel_policy policy);

/* Whether each kernel that the choice names has costs. */
bool costs_cover(const struct costs *costs, int kind, int threads,
                 const struct kernel_choice *choice);

struct rates costs_rates(const struct costs *costs, int kind, const struct usage *usage,
                         const struct kernel_choice *choice);

/* The part of `move_s` that so many replicas save by sharding. */
double costs_shard_saving(const struct optimizer *optimizer, int replicas, bool clears);

/* The fitted lines, for storing. The caller frees them. */
struct unit_fit *costs_fits(const struct costs *costs, int *count);
