/* Slurm scripts that run this program, next to the database. */
#pragma once

#include "study/run/estimate.h"

struct job_script {
    char label[48]; /* for its name */
    struct estimate needs;
    bool measures;         /* speed, which other jobs on its hosts would spoil */
    double limit_s;        /* on its work, if positive */
    struct text arguments; /* quoted for a shell, each after a space */
};

struct written_script {
    char path[PATH_MAX];
    int cores;
    double wall_s;
};

/* Sets `needs` and `measures`, for a job that makes this request of one plan. */
bool job_script_estimate(struct job_script *script, struct runner *runner,
                         struct run_request request, int64_t plan_id, struct error *err);

bool job_script_write(const struct runner *runner, const struct job_script *script,
                      struct written_script *written, struct error *err);

/* A folder for a training's checkpoints. Jobs that learn different things get different ones, and
 * a longer job continues a shorter. The caller frees it. */
NEVER_NULL char *job_script_checkpoints(const struct job_script *script, const char *database,
                                        const struct run_request *request);
