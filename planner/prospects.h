/* The layouts that a search has yet to build, in the order in which they promise most.
 *
 * A bound can be far too low for a whole family of layouts, such as deep pipelines on a slow
 * network. So the order also follows what each family's plans have turned out to take, or
 * before it has any, those with the same strategy and threads. */
#pragma once

#include "planner/bound.h"

enum { PROSPECT_STRATEGIES = 4 };

struct prospects {
    const struct space *space;
    struct bounds bounds;
    struct family *families; /* by the threads, and the octaves of partitions and replicas */
    int family_count;
    int most_taken;        /* of any one family */
    struct family *latest; /* of the layout that was taken last */
    /* For each strategy, only layouts with a bound below this are wanted. It must not rise. */
    double wanted_s[PROSPECT_STRATEGIES];
};

/* From 0: sequential, data, model and hybrid. */
int prospect_strategy(const struct layout *layout);

void prospects_open(struct prospects *prospects, const struct predictor *predictor,
                    const struct space *space, int most_taken);
void prospects_close(struct prospects *prospects);

/* False once none is left. */
bool prospects_take(struct prospects *prospects, struct layout *layout);

/* Tells the step time of the layout that was taken last. */
void prospects_report(struct prospects *prospects, double step_s);
