/* Structs to rows and back. Check for failure with database_check before using what was loaded, and
 * free it either way. */
#pragma once

#include "db/database.h"
#include "db/model_files.h"
#include "schedule/run.h"
#include "schedule/search.h"

/* Returns the model's id. An equal model is stored only once. */
int64_t store_model(struct database *db, const struct graph *graph);
void load_model(struct database *db, int64_t id, const struct recipe *recipe, struct graph *graph);

/* Adds what the database lacks of it. */
void store_profile(struct database *db, const struct graph *graph, const struct profile *profile);

/* With the costs of the graph's kinds. */
void load_profile(struct database *db, int64_t id, const struct graph *graph,
                  struct profile *profile);

/* The profile of this machine and these versions that was used last, or 0. With NULL for both, the
 * one that saw most: a network if any did, and then the most cores. That leaves out any that no
 * search has used, since it was interrupted. */
int64_t find_profile(struct database *db, const struct machine *machine,
                     const struct versions *versions);

/* Gives the search and its plans their ids. Its model and profile must be stored; a split
 * graph need not be. */
void store_search(struct database *db, const struct graph *graph, struct search *search,
                  struct search_result *result);
void load_search(struct database *db, int64_t id, struct search *search);

/* Part of store_search. Gives the plan its id. */
void store_plan(struct database *db, const struct graph *graph, struct plan *plan);

/* Makes the empty database `to` hold one plan, with its search and model, as plan 1. */
void store_plan_alone(struct database *to, const struct graph *graph, const struct search *search,
                      const struct plan *plan);

void load_plan(struct database *db, int64_t id, const struct graph *graph, struct plan *plan);

/* The plan that the user asked for, or with 0 the default: the latest search's own, or if its
 * study was told the samples, the one that it recommends for that batch. */
bool find_plan(struct database *db, int64_t wanted, int64_t *id, struct error *err);

/* Each is 0 where there is none. */
int64_t find_search_of(struct database *db, int64_t plan_id);
int64_t find_model_of(struct database *db, int64_t plan_id); /* the graph that it runs */
int64_t find_candidate(struct database *db, int64_t search_id, int place);
int64_t find_baseline(struct database *db, int64_t search_id, enum baseline baseline);

void store_default_plan(struct database *db, const struct plan *plan);

/* Gives the run its id. */
void store_run(struct database *db, struct run *run);
void load_run(struct database *db, int64_t id, struct run *run);
void store_comparison(struct database *db, int64_t run_id, enum baseline baseline,
                      int64_t baseline_run_id);

/* The latest undisturbed benchmark of this plan, or of an equal one from another search, that ran
 * with the processor and versions of `like`. */
int64_t find_benchmark(struct database *db, int64_t plan_id, const struct run *like);
