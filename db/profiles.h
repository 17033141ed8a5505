/* What else a profile's costs can serve for. store.h has its rows. */
#pragma once

#include "db/database.h"
#include "schedule/profile.h"

/* What decides the kinds of a model's units, and so which costs they need. */
struct graph_form {
    char rewrites[256];
    enum precision precision;
};

/* Those of the searches that used a profile, with the latest first. The caller frees them. */
struct graph_form *list_graph_forms(struct database *db, int64_t profile_id, int *count);

/* After load_profile. Gives each kind that has no costs those of the kinds that differ from it only
 * in what hardly changes the time, such as names or the norm group. Some may then be repeated. */
void load_similar_costs(struct database *db, const struct graph *graph, struct profile *profile);
