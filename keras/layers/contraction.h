/* The product of two tensors whose axes are named by labels, as in an einsum equation. It becomes
 * one batched matrix product between permutes. */
#pragma once

#include "graph/graph.h"

enum { MAX_LABELS = 2 * SHAPE_MAX_RANK + 2 };

struct labels {
    char text[MAX_LABELS + 1];
};

/* A tensor with a label for each axis of a sample. */
struct factor {
    int tensor;
    struct labels labels;
};

/* At most `count` of `more`. */
void labels_append(struct labels *labels, const char *more, size_t count);
int labels_count(const struct labels *labels);
/* Its place, or -1. */
int labels_find(const struct labels *labels, char label);
/* Those of `from` that `other` has, or lacks. */
struct labels labels_filter(struct labels from, bool present, const struct labels *other);
struct labels labels_join(struct labels a, const struct labels *b, const struct labels *c);

int factor_length(const struct graph *graph, const struct factor *factor, char label);
/* Sums over the axes that `result` lacks. The product is the newest unit's. */
bool factor_contract(struct graph *graph, struct factor a, struct factor b, struct labels result,
                     struct error *err);
