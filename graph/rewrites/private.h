#pragma once

#include "graph/ops/builder.h"

/* rewrite.c. A copy with those that `names` lists, and no source. */
struct graph rewrite_copy(const struct graph *graph, const char *names);

/* fuse.c */
void rewrite_padding(struct graph *graph);
void rewrite_epilogues(struct graph *graph);
void rewrite_norm_activations(struct graph *graph);
void rewrite_dense_activations(struct graph *graph);

/* norm_stages.c. It must be the last, as the others do not know the stages. */
void rewrite_norm_stages(struct graph *graph);
