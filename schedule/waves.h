/* The order of a chunk's units when replicas share norm groups. Each batch norm then needs a sum
 * over those replicas in each direction. Norms that do not depend on each other are gathered into a
 * wave, which needs only one:
 *
 *     as built     conv a, norm a, conv b, norm b, conv c, norm c, add      b reads a; c does not
 *     in waves     conv a, conv c, [norm a, norm c], conv b, [norm b], add
 *
 * A batch_sum, and a loss that counts its rows first, take part as norms do. */
#pragma once

#include "graph/graph.h"

enum { NO_WAVE = -1 };

struct wave {
    int begin, end; /* among the places */
    size_t sums;    /* doubles */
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

/* For consecutive units, in pools of up to `samples`. It leaves the collectives to the caller. */
struct waves waves_find(const struct graph *graph, int first_unit, int unit_count, int samples);
void waves_free(struct waves *waves);

/* Whether a unit of a wave takes part in its backward sum. */
bool wave_sums_backward(const struct graph *graph, const struct unit *unit);
