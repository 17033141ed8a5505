#include "schedule/search.h"

#include <stdlib.h>

const char *const baseline_names[BASELINE_COUNT] = {"one core", "one process", "data parallel"};

void search_result_free(struct search_result *result)
{
    for (int i = 0; i < result->plan_count; i++)
        plan_free(&result->plans[i]);
    free(result->plans);
    graph_free(&result->split.graph);
    free(result->unit_fits);
    free(result->link_fits);
    *result = (struct search_result){0};
}
