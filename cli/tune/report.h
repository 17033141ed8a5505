/* What hpf-tune prints of one search. */
#pragma once

#include "base/json.h"
#include "graph/graph.h"
#include "study/tune/confirm.h"

/* Explains the columns of a table of plans. */
extern const char report_legend[];

void report_search(const struct graph *graph, const struct search *search,
                   const struct search_result *result);

/* The caller releases it. */
json_t *report_search_json(const struct graph *graph, const struct search *search,
                           const struct plan *plan);

/* A line for each that `names` has, with spaces between. It may be NULL. */
void report_extrapolations(const char *names);

/* Of the plans that ran in turns, if any did. */
void report_confirmation(const struct confirmation *confirmation, const struct plan *chosen);
json_t *report_confirmation_json(const struct confirmation *confirmation);
