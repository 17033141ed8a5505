/* The hosts and time that a task would need, for a job script to ask for. */
#pragma once

#include "study/run/runner.h"

/* Zero-initialize it. Each function adds a task to it. */
struct estimate {
    int hosts, cores_per_host;
    size_t host_bytes;
    double length_s;
    double notice_s; /* to finish a step and write a checkpoint, once it is asked to stop */
};

bool estimate_benchmark(struct runner *runner, int64_t plan_id, struct estimate *estimate,
                        struct error *err);

/* The host counts of the plans that run_all would consider, rising. The caller frees them. */
int *estimate_all_sizes(const struct runner *runner, int *count);

/* Of run_all, for the plans on so many hosts. */
bool estimate_all(struct runner *runner, int hosts, struct estimate *estimate, struct error *err);

/* It makes the checks of a dry run, which reads only the data's headers and a few samples. */
bool estimate_training(struct runner *runner, int64_t plan_id, struct estimate *estimate,
                       struct error *err);
