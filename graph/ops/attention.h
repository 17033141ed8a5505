/* Attention. The first `axis` axes of a sample count separate sequences. Beyond them it reads:
 *
 *     queries [query][head, width], keys and values [key][key head, width],
 *     factors [width] if `has_factors`, and any masks
 *
 * Queries and keys may lie along several axes. "attention_scores" reads the same without values,
 * and its output is [head][query][key]. */
#pragma once

#include "graph/ops/builder.h"

enum { ATTENTION_MAX_MASKS = 3 };

/* The axes that a mask has, in this order. It is the same all along the others. */
enum { MASK_HEADS = 1, MASK_QUERIES = 2, MASK_KEYS = 4, MASK_ALL_AXES = 7 };

/* A score is `gain` times the dot product of query and key, or if `additive` the sum of
 * factor * tanh(query + key). */
struct attention_settings {
    int axis;
    double rate; /* of dropout */
    int heads, key_heads;
    double gain;
    bool additive, has_factors;
    bool causal;
    int reach; /* unless zero, a query sees only keys that are less than this far from it */
    int mask_axes[ATTENTION_MAX_MASKS];
    bool blind_averages; /* a query that sees no key weighs all alike, in place of none */
    bool drops_heads;    /* the scores of a single head lack that axis */
    int slab_heads;      /* unless 0, its heads are one rank's share of so many */
    bool always;         /* it drops out at inference too */
};

/* The shape of the scores, with ones in place of the axes that a mask lacks. It is not valid if it
 * would have too many. */
struct shape attention_pair_shape(const struct attention_settings *settings,
                                  const struct shape *queries, const struct shape *keys, int axes);
