/* The ops by which the ranks of a split plan hand each other values. Only rewrites/split.h adds
 * them. Every rank runs the same units, and its number s decides which rows it has. A row is a
 * place on `axis`, which is the first or the last.
 *
 *     op            input                     output
 *     slab_take     the whole                 `count` rows from s * step + offset
 *     slab_halo     a slab                    the same, with the neighbours' rows within `reach`
 *     slab_gather   a slab                    the whole
 *     slab_sum      one term                  the sum of all ranks' terms
 *
 * The gradient of a tensor that every rank has whole is the sum of the ranks' gradients. So each
 * backward pass is its forward pass transposed, and taking a slab needs no message either way. */
#pragma once

#include "graph/ops/builder.h"

struct slab_settings {
    int splits;
    int axis, length; /* of the whole */
    int step, offset, count;
    int reach;   /* at most a slab's rows */
    double fill; /* of the rows that lie outside the whole */
    bool clamps; /* the row on either side of the whole repeats the nearest one instead */
};

enum slab_motion { SLAB_STAYS, SLAB_SUMMED, SLAB_GATHERED, SLAB_NEIGHBOURS };

/* A unit's buffer in a collective has so many equal shares. */
struct slab_traffic {
    enum slab_motion motion;
    int shares;
    size_t floats; /* in each, for one sample */
};

struct slab_traffic unit_slab_traffic(const struct graph *graph, const struct unit *unit);

/* Whether it has one of these ops, or a setting whose name begins as theirs do. */
bool unit_is_split(const struct unit *unit);
