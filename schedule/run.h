/* What one execution of a plan measured. It owns its arrays. */
#pragma once

#include "schedule/action.h"
#include "schedule/profile.h"

struct run_rank {
    int partition, replica;
    char host[64];
    char *cpus; /* "0-3,8", which has no bound; the run owns it */
    size_t peak_bytes;
    double probe_s; /* zero in training, which does not stop to probe */
};

/* NAN where there is no such data, or no output classifies. */
struct run_epoch {
    int epoch; /* from 1 */
    int64_t steps;
    double seconds;
    double loss, accuracy, validation_loss, validation_accuracy, test_loss, test_accuracy;
};

/* One value by its name, which may be "loss" or "accuracy" too. */
struct run_metric {
    int epoch;      /* 0 in an evaluation */
    char split[12]; /* "train", "validation" or "test" */
    char name[136];
    double value;
};

/* A run is stopped early by a signal or the time limit. */
enum run_status { RUN_RUNNING, RUN_FAILED, RUN_STOPPED, RUN_DONE, RUN_STATUS_COUNT };
extern const char *const run_status_names[RUN_STATUS_COUNT];

struct run {
    int64_t id, plan_id;
    int64_t token, plan_token; /* unlike ids, these are the same in every database */
    char created[24];
    /* "benchmark", "training", "evaluation", "prediction" or "dry run", which is not recorded */
    char kind[16];
    enum run_status status;
    bool started;        /* its input was accepted; not stored */
    char error[2048];    /* empty unless it failed */
    bool oversubscribed; /* ranks or threads shared cores, so its times say nothing of speed */
    bool synchronous_sends;
    struct versions versions;
    char cpu_model[128];
    char command[1024];
    char data[1024];
    char output[1024];     /* the weights or predictions that it wrote */
    char checkpoint[1024]; /* the folder, if it left a checkpoint */
    int64_t seed, steps;
    int best_epoch;      /* whose weights early stopping has saved, or 0; not stored */
    int64_t resumed_at;  /* how many of those steps a checkpoint had behind it */
    int64_t total_steps; /* that it set out to reach; not stored */

    double loss; /* of the last step */
    bool tested;
    double test_loss, test_accuracy;

    double step_s, step_spread, images_per_s;
    double first_step_s; /* from the start of rank 0's process to the end of the first step */
    double reading_s;    /* that a training's data was predicted to add to the plan's step */
    size_t peak_bytes;
    /* Benchmarks only: whether the probe found cores off their profiled speed, and the plan
     * simulated again at the speeds that it found. */
    bool disturbed;
    double adjusted_step_s;

    double *times_s; /* of the timed steps of a benchmark */
    int time_count;
    struct run_epoch *epochs;
    int epoch_count;
    struct run_metric *metrics; /* in the order of their epochs */
    int metric_count;
    struct run_rank *ranks;
    int rank_count;
    struct action_list *trace; /* of the first replica's last full step, for each partition */
    int trace_count;
};

/* A run that starts now. */
struct run run_begin(int64_t plan_id, const char *kind);

/* RUN_RUNNING for a name that is none. */
enum run_status run_status_named(const char *name);
void run_fail(struct run *run, const char *reason);

bool run_is_benchmark(const struct run *run);

/* Whether it is a finished benchmark whose times count as speed, as in the view timed_run. */
bool run_is_timed(const struct run *run);

/* Sets the step time, its spread and the throughput from the times of full batches. */
void run_summarize(struct run *run, const double *times_s, int count, int batch);

/* The epoch whose weights it ended with, or 0 if it has none. */
int run_saved_epoch(const struct run *run);

/* Appends a value, or replaces the one of the same epoch, split and name. */
void run_metrics_set(struct run_metric **metrics, int *count, struct run_metric metric);

/* A copy without the arrays. */
struct run run_summary(const struct run *run);

void run_free(struct run *run);
