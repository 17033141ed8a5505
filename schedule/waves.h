/* The order of a chunk's units when ranks share norm groups. Each batch norm then needs a sum
 * over those ranks in each direction. Norms that do not depend on each other are gathered into a
 * wave, which needs only one:
 *
 *     as built     conv a, norm a, conv b, norm b, conv c, norm c, add      b reads a; c does not
 *     in waves     conv a, conv c, [norm a, norm c], conv b, [norm b], add
 *
 * A batch_sum, and a loss that counts its rows first, take part as norms do. A unit that exchanges
 * slabs is a wave by itself. */
#pragma once

#include "graph/ops/slab.h"

enum { NO_WAVE = -1 };

struct wave {
    int begin, end;          /* among the places */
    size_t bytes;            /* of its buffer */
    enum slab_motion motion; /* SLAB_STAYS for statistics */
    bool spans_splits;
    bool backward;  /* some unit gives its input a gradient, and so needs sums that way too */
    bool always;    /* some unit needs the forward sums outside training too */
    int collective; /* of the forward pass. That of the backward pass is the next */
};

struct wave_place {
    int unit, wave;
    size_t first_sum;
};

struct waves {
    struct wave_place *places; /* each unit, in an order in which they can run */
    struct wave *items;
    int count;
};

struct waves_spec {
    const struct graph *graph;
    int first_unit, unit_count;
    int pool_samples, samples; /* the most in a pool, and on one replica */
    bool shares_groups;        /* among replicas */
};

/* It leaves the collectives to the caller. */
struct waves waves_find(const struct waves_spec *spec);
void waves_free(struct waves *waves);

/* Whether a unit of a wave takes part in its backward sum. */
bool wave_sums_backward(const struct graph *graph, const struct unit *unit);
