/* Runs one replica's action lists on a virtual clock. */
#pragma once

#include "planner/links.h"
#include "schedule/messages.h"

/* Micro-batches of one size form a class. */
struct timings {
    int chunks, channels;
    int *class_of;                 /* each micro-batch */
    double (*pass_s)[PASS_COUNT];  /* by class and chunk */
    struct message_cost *messages; /* by class and channel */
    double *reduce_s, *update_s;   /* by partition */
    double *collect_s;             /* by chunk, in its last pass */
    bool meets;                    /* no partition updates before all have their gradients */
    double meeting_s;              /* and have then talked for so long */
};

/* All zero. */
struct timings timings_create(const struct schedule *schedule, int channels, int classes);
void timings_free(struct timings *timings);

struct durations timings_durations(const struct timings *timings);

/* Fills in the time of every action, and each partition's times in `breakdowns`. Returns the time
 * at which the last one ends. The lists must not deadlock. */
double simulate(struct schedule *schedule, const struct timings *timings,
                struct breakdown *breakdowns);
