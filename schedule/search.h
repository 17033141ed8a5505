/* The question that a set of plans answers, and the fitted curves that they were ranked with. */
#pragma once

#include "graph/recipe.h"
#include "graph/rewrites/split.h"
#include "machine/machine.h"
#include "schedule/plan.h"
#include "schedule/profile.h"

/* A fit to measured runs, which may also have set the machine's `node_spread`. */
struct calibration {
    int runs;        /* or 0, and then the rest means nothing */
    double speed;    /* of a host, relative to what its costs and description give */
    double residual; /* of the runs' steps: relative, root-mean-square */
    int most_threads, most_busy_cores; /* of a rank and of a host, in any run; not stored */
};

struct search {
    int64_t id, model_id, file_id, profile_id;
    int64_t study_id;        /* the same command's first search; 0 in that one until it is stored */
    char strategy[8];        /* that it was limited to, or "auto" */
    char scaling[16];        /* how the batch was given: "strong", "per node" or "per core" */
    struct machine machine;  /* planned for; its memory is the limit for each host */
    int hosts, cores;        /* that plans may use */
    bool extrapolated;       /* the machine was described, or is larger than the one measured */
    struct link_cost *links; /* of a described machine; whoever made the search frees them */
    int link_count;
    struct calibration calibration;
    const char *allreduce; /* the algorithm that it was limited to, or NULL; it is not stored */
    struct recipe recipe;
    char loss[256];
    double profile_s, search_s;
    char hostfile[1024];
    char command[1024];
};

/* seconds = fixed_s + each_s * samples (or bytes), with its relative root-mean-square residual. */
struct fit {
    double fixed_s, each_s, residual;
};

struct unit_fit {
    int kind, phase;
    char kernel[24];
    int threads;
    struct fit fit;
};

struct link_fit {
    enum tier tier;
    enum link_operation operation;
    struct fit fit;
};

/* Plans that a benchmark compares with, all at the same batch. */
enum baseline { BASELINE_ONE_CORE, BASELINE_ONE_PROCESS, BASELINE_DATA_PARALLEL, BASELINE_COUNT };

extern const char *const baseline_names[BASELINE_COUNT];

struct split_graph {
    struct split_spec spec;
    struct graph graph;
};

struct search_result {
    struct split_graph split; /* of the plans that have splits, or empty */
    /* The chosen plan, the other candidates, fastest first, and baselines that are neither. */
    struct plan *plans;
    int plan_count, candidate_count;
    int baselines[BASELINE_COUNT]; /* indices of plans, or -1 where none fits */
    struct unit_fit *unit_fits;
    struct link_fit *link_fits;
    int unit_fit_count, link_fit_count;
};

/* The graph that one of its plans runs. `whole` is the search's. */
static inline const struct graph *search_result_graph(const struct search_result *result,
                                                      const struct plan *plan,
                                                      const struct graph *whole)
{
    return plan->layout.splits > 1 ? &result->split.graph : whole;
}

void search_result_free(struct search_result *result);
