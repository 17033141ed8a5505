/* Runs a sample of a model as one training step, with a clock on every unit. */
#pragma once

#include "base/arena.h"
#include "kernels/engine/engine.h"
#include "kernels/engine/probe.h"
#include "profiler/sample.h"
#include "schedule/chunk.h"
#include "schedule/profile.h"

/* A sparse round runs only the chosen unit of each kind. Each pass finds its operands as if the one
 * before it had just run. */
enum round_type {
    ROUND_FUSED,
    ROUND_SPLIT, /* with the weight gradients put off */
    ROUND_TRIAL, /* sparse, and only the passes that have a pick */
    ROUND_FINAL  /* fused; no other type may follow */
};

enum { NO_PICK = -1 };

/* One phase of one kind in one round: the mean over its timed units. */
struct reading {
    double seconds, accumulate_s, each_step_s;
};

struct timed_step {
    const struct graph *graph;
    const struct sample *sample;
    int samples;
    double guessed_s; /* for a round */
    bool is_sparse;   /* in all rounds: they are so long that a unit's neighbours hardly matter */
    /* Engine i has each op's kernel number i, where that exists and can run. */
    struct engine **engines;
    int engine_count;
    struct chunk chunks[2]; /* with weight gradients fused, and split */
    struct update update;
    struct arena arena;
    char *regions[REGION_COUNT];
    float *filler;
    size_t filler_floats, cache_bytes;
    int *timed_counts; /* for each kind */
    double repeated_s; /* of the latest round, in passes that ran again with their update */
};

/* Threads must have been started. `cache_bytes` is this rank's share of the caches. Call
 * timed_step_destroy whatever the result. */
bool timed_step_create(struct timed_step *step, const struct graph *graph,
                       const struct sample *sample, struct profile_point point,
                       const struct optimizer *optimizer, size_t cache_bytes, struct error *err);
void timed_step_destroy(struct timed_step *step);

/* Whether an engine has a kernel of its own for a pass, and no stand-in that another has too. */
bool timed_step_offers(const struct timed_step *step, int engine, int kind, enum pass pass);

/* `picks` names an engine, and `readings` receives the times, for each kind and phase. The probe
 * runs between units, since a core's speed can change within a round. Returns its mean time. */
double timed_step_run(struct timed_step *step, struct probe *probe, const int (*picks)[PHASE_COUNT],
                      enum round_type type, struct reading (*readings)[PHASE_COUNT]);
