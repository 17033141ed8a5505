/* A rewrite turns a graph into another that computes the same with the same weights, but takes
 * another time. Graphs are built and saved without any, and a plan runs a rewritten copy. */
#pragma once

#include "graph/graph.h"

/* The names of them all, with spaces between, in the order in which they apply. */
extern const char all_rewrites[];
/* Those of hpf 0.1.0, which its databases do not name. */
extern const char first_rewrites[];

/* Applies those that `names` lists, in place of any earlier ones. The graph as it was built becomes
 * the result's source. */
void graph_rewrite(struct graph *graph, const char *names);

/* A copy in which each epilogue is units of its own again. */
struct graph graph_unfused(const struct graph *graph);
