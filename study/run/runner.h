/* What every task of hpf-run needs: the database, the hosts, and running and recording a plan. */
#pragma once

#include "db/store.h"
#include "study/run/request.h"
#include "study/session.h"

struct runner {
    struct session *session;
    const struct run_request *request;
    struct run_observer observer;
    struct database *db; /* as it was at the start */
    struct search search;
    struct graph graph;     /* of the plan that was selected last */
    int64_t model_id;       /* of that */
    struct profile profile; /* only once a benchmark has needed it */
    struct survey here;
    char tuned_with[PATH_MAX]; /* a host file, which outlasts the search that named it */
    char stopped_in[PATH_MAX]; /* the checkpoints of a training that was stopped, or empty */
    bool has_run, warned_of_machine;
};

/* Opens the session's database. Unless it `only_looks`, it first records what dead commands left.
 */
bool runner_open(struct runner *runner, bool only_looks, struct error *err);

/* Makes the plan's search and graph the runner's. */
bool runner_select(struct runner *runner, int64_t plan_id, struct error *err);

/* Likewise, and loads the plan. Free it either way. */
bool runner_load(struct runner *runner, int64_t plan_id, struct plan *plan, struct error *err);

/* Finds the hosts: those given, else those of the job, else those that the search had. */
bool runner_survey(struct runner *runner, struct error *err);

/* Runs the plan once. If that works, the result waits in its own file for runner_record. A run that
 * fails or is stopped is recorded here, unless it only checks or its input was refused. Free `run`
 * either way. */
bool runner_execute(struct runner *runner, const struct plan *plan, enum job_task task,
                    const struct training *training, struct run *run, struct error *err);

/* Adds a run to the database. If that fails, it is kept in a file, which the error names. */
bool runner_record(struct runner *runner, struct run *run, struct error *err);

/* How long before a job's end a run of the plan must be asked to stop, to finish its step and
 * write a checkpoint. */
double runner_notice_s(const struct plan *plan);

/* For changes other than runs. */
struct database *runner_begin(const struct runner *runner, struct error *err);

/* A database's path without ".db", which begins the names of the files that hpf-run puts next to
 * it. The caller frees it. */
NEVER_NULL char *runner_stem(const char *database);

void runner_free(struct runner *runner);
