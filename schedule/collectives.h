/* The collectives of a plan's step. They follow from the graph, the recipe and the plan, and
 * actions and instructions refer to them by number. Stored actions do too, so a new purpose must
 * come after the norm in the numbering. */
#pragma once

#include "base/algorithm.h"
#include "graph/recipe.h"
#include "schedule/ties.h"
#include "schedule/waves.h"

/* What a collective sums, and so which buffer it works on. */
enum purpose {
    PURPOSE_TOTALS, /* `enum total`, and then each output's loss, over all ranks */
    PURPOSE_TIE,    /* a shared weight's gradient, over the partitions that have copies */
    PURPOSE_NORM,   /* the squares of the gradients, over the ranks that hold different ones */
    PURPOSE_BUCKET, /* a range of one chunk's gradients, over its replicas; programs start these */
    PURPOSE_STATISTICS, /* of a wave of batch norms, over the replicas that share their groups */
    PURPOSE_GATHER,     /* the new weights of a sharded bucket; the update starts these */
    PURPOSE_SLABS,      /* what the ranks that share a sample hand each other */
    PURPOSE_COUNT
};

/* "the sum of the losses" */
extern const char *const purpose_names[PURPOSE_COUNT];

enum total {
    TOTAL_LOSS,
    TOTAL_PENALTY, /* of the regularizers */
    TOTAL_CORRECT,
    TOTAL_JUDGED,
    TOTAL_ROWS,
    /* Counts of ranks: */
    TOTAL_STOP,
    TOTAL_CHECKPOINT,
    TOTAL_BAD_SAMPLES,
    TOTAL_COUNT
};

/* The ranks of some partitions: all their members, or a separate group for each member. */
struct rank_group {
    int *partitions, partition_count; /* ascending */
    bool all_members;
    int run;    /* unless 0, each run of so many of all the members is a separate group */
    int stride; /* unless 0, so is each set of those that are so far apart */
};

struct collective {
    enum purpose purpose;
    const struct algorithm *algorithm; /* which has its kind */
    int group;
    /* The buffer is `count` values from `first`, in the gradients of tie or unit number `source`.
     */
    int source;
    size_t first, count;
    /* A program runs it in each micro-batch of a training step, on a buffer of its own.
     * Computation waits for it, so it is urgent. */
    bool repeats;
    bool always;  /* it repeats in evaluation and prediction too */
    bool doubles; /* else floats */
};

struct chunk_collectives {
    int first, count;   /* those that its program starts once a step */
    struct waves waves; /* none unless its ranks share norm groups or samples */
};

struct collectives {
    struct collective *items;
    struct rank_group *groups; /* no two alike */
    int count, group_count, chunk_count;
    int members; /* of a partition */
    struct chunk_collectives *chunks;
    struct ties ties;
    bool totals_at_once; /* their wait follows their start, since an update may be joined */
};

struct collectives collectives_find(const struct graph *graph, const struct recipe *recipe,
                                    const struct plan *plan);
void collectives_free(struct collectives *collectives);

/* Gives every collective the algorithm that the plan has for its kind, group and size, as the last
 * step of collectives_find. Where the plan has none, it keeps the one that it was made with. */
void collectives_choose(struct collectives *collectives, const struct plan *plan);

/* What a plan would record for a collective to keep its algorithm. */
struct algorithm_choice collectives_choice(const struct collectives *collectives, int index);

/* Without a graph: none until they are appended. The second gives a group's number. */
struct collectives collectives_empty(int chunks, int members);
int collectives_add_group(struct collectives *collectives, struct rank_group group);

/* A partition's place among a group's, or -1. */
int rank_group_place(const struct rank_group *group, int partition);

/* The members of a partition that are in a group: `count` of them, `stride` apart. */
struct member_run {
    int first, stride, count;
};

/* Those that are in the same group as `member`, of so many in all. */
struct member_run rank_group_members(const struct rank_group *group, int members, int member);

const struct rank_group *collectives_group(const struct collectives *collectives, int index);
int collectives_ranks(const struct collectives *collectives, int index);
size_t collective_value_bytes(const struct collective *collective);

bool collectives_includes(const struct collectives *collectives, int index, int partition);
bool collectives_is_gather_of(const struct collectives *collectives, int index, int partition);

/* How many sums of squares the optimizer needs from other ranks: one if it clips by the global
 * norm, and one for each of the graph's weights if it clips each and ranks have parts of them. */
size_t collectives_norm_count(const struct graph *graph, const struct recipe *recipe,
                              const struct plan *plan);

/* What its algorithms take outside the arena. */
size_t collectives_outside_bytes(const struct collectives *collectives, int partition);

/* For all the collectives that a partition has in flight. */
size_t collectives_scratch_bytes(const struct collectives *collectives, int partition);

/* The pass that adds starts and waits to lists that have their messages. It leaves lists that have
 * some already as they are; those stored in database format 1 have none.
 *
 *     ... last forward, start totals ... reduce, start ties, wait ties, wait totals,
 *                                                start norm, wait norm, update,
 *                                                gather if sharded
 *
 * The wait for the totals follows their start if `totals_at_once`. */
void collectives_insert(struct schedule *schedule, const struct collectives *collectives);
