/* A weight that splits divide, between the order of its whole and that of one rank's slab. Here the
 * second of two splits has columns 2 and 3, of which one is spare:
 *
 *     whole    a b c        slab    c .
 *              d e f                f . */
#pragma once

#include "base/algorithm.h"
#include "graph/weights_file.h"

/* The values of a split's slab that lie among a slice of the whole. */
struct share weight_slabs_part(const struct weight *weight, int split, struct weight_slice slice);

/* Between that part and the slice's `values`. Spare values stay as they are. */
void weight_slabs_copy(const struct weight *weight, int split, struct weight_slice slice,
                       float *part, float *values, bool to_whole);

/* Gives a slab what initializer_fill gives the whole, whose shape this is. */
void weight_slabs_draw(const struct weight *weight, const struct shape *whole, uint64_t key,
                       int split, float *slab);
