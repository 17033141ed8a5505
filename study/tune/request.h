/* Tuning: one search for each case of a study, each stored in the session's database. */
#pragma once

#include "db/answers.h"
#include "keras/keras.h"
#include "planner/space.h"
#include "study/session.h"
#include "study/tune/confirm.h"

/* Zero where nothing was said. */
struct tune_case {
    int nodes, cores, batch, batch_per_node, batch_per_core;
    int strategy, schedule; /* the schedule is its generator's index plus one */
    int partitions, replicas, splits, threads, micro_batches;
    char label[256]; /* tells it from the others, in messages */
};

enum { TUNE_NORM_GROUP_AUTO = -1 };

/* Zero or NULL where nothing was said. */
struct tune_request {
    struct model *model;
    const char *model_path;
    const struct tune_case *cases;
    int case_count;
    int norm_group;        /* samples that share batch-norm statistics */
    int precision;         /* plus one */
    const char *machine;   /* plan for a described machine: its name or file */
    const char *from;      /* plan from the costs in this database, and measure nothing */
    const char *series;    /* calibrate on the measurements in this CSV file */
    size_t memory_bytes;   /* of each host */
    const char *cuts;      /* the layers that begin chunks, with commas between */
    const char *kernels;   /* a family to use wherever it applies */
    const char *allreduce; /* the algorithm of every collective */
    struct goal goal;
    enum recompute recompute;
    enum sharding shard;
    bool oversubscribe, reprofile;
};

struct tune_search {
    int index; /* of its case */
    const struct graph *graph;
    const struct search *search;
    int norm_group; /* of the whole study, or 0 */

    /* Once it is stored. */
    const struct search_result *result;
    const struct confirmation *confirmation;
    const struct answer *answers; /* of the study's searches so far, with this one last */
    int answer_count;
    bool reused_costs;    /* so that nothing was measured */
    bool bf16_is_unused;  /* these cores have it, and neither model nor request named a precision */
    bool spoiled_costs;   /* by other load */
    double group_speedup; /* that groups of TUNE_TRIAL_GROUP samples would give; 0 if not tried */
};

enum { TUNE_TRIAL_GROUP = 16 };

/* Each function is given `context`, and may keep nothing else that it is given. */
struct tune_observer {
    void (*began)(void *context, const struct tune_search *search);
    void (*stored)(void *context, const struct tune_search *search);
    /* Of several cases, one that is impossible is left out. */
    void (*skipped)(void *context, int index, struct error *reason);
    void *context;
};

bool tune_study(struct session *session, const struct tune_request *request,
                const struct tune_observer *observer, struct error *err);
