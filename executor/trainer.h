/* A model on the ranks of a plan, which its caller trains a step at a time. executor/tasks/ has
 * the callers that the commands use.
 *
 * Every rank makes the same calls, and gets the same results and errors, except where noted. The
 * trainer emits the events "step", "metric", "epoch", "output" and "trace". */
#pragma once

#include "executor/capture.h"
#include "executor/feed.h"
#include "executor/weights.h"

struct trainer;

/* It borrows the feed, and what the execution points to. The weights start as zeros. */
struct trainer *trainer_open(const struct execution *execution, struct feed *feed,
                             struct error *err);

/* Accepts NULL. */
void trainer_close(struct trainer *trainer);

/* How far training has come. With the weights and the optimizer's arrays, it decides the rest. */
struct trainer_state {
    int64_t step;
    int64_t earlier_steps; /* that the optimizer had taken when it came with the weights */
    int64_t epoch;         /* how many are complete */
    int64_t position;      /* the samples of the next one that have been trained on */
    struct totals sums;    /* over those */
    double seconds;        /* spent on those, by this rank's clock */
    double loss;           /* of the last step */
    bool has_rate;         /* that was set, in place of the recipe's */
    double rate;
};

/* It stays up to date until the trainer is closed. */
const struct trainer_state *trainer_get_state(const struct trainer *trainer);
void trainer_set_state(struct trainer *trainer, const struct trainer_state *state);

/* The next step's learning rate. One that is set is constant, in place of any schedule, and part of
 * the state. */
double trainer_get_rate(const struct trainer *trainer);
void trainer_set_rate(struct trainer *trainer, double rate);

/* As in executor/weights.h. Setting weights alone leaves the optimizer's arrays as they are. */
void trainer_initialize_weights(struct trainer *trainer);
bool trainer_set_weights(struct trainer *trainer, const struct weights_source *source,
                         struct error *err);
bool trainer_get_weights(const struct trainer *trainer, const struct weights_sink *sink,
                         struct error *err);

/* Through the execution's `files`. The arguments matter on rank 0 alone, and `unused` is a sink's.
 */
bool trainer_save(const struct trainer *trainer, const char *path, const char *class_names,
                  struct weights_source unused, struct error *err);

/* Likewise for a file that is no result of the run, and so gets no event. And back. */
bool trainer_write(const struct trainer *trainer, const char *path, const char *class_names,
                   struct weights_source unused, struct error *err);
bool trainer_load(struct trainer *trainer, const char *path, struct error *err);

/* What one rank wants to happen after a step. The step tells the others. */
struct trainer_requests {
    bool stop, checkpoint;
};

struct step_report {
    int samples;
    double seconds;                   /* by this rank's clock */
    struct trainer_requests requests; /* of all ranks; a signal or the time limit asks to stop */
    struct totals totals;
    const double *output_losses; /* as in struct step_result */
};

void totals_add(struct totals *sums, struct totals more);

/* Trains on the epoch's next batch, or after its last on the first of a new epoch. It fails,
 * changing nothing, if samples cannot be read or a table of rates lacks the step. A loss that is
 * not finite is no failure. */
bool trainer_step(struct trainer *trainer, struct trainer_requests requests,
                  struct step_report *report, struct error *err);

/* A batch that the caller chooses, of any feed for the same execution. It is trained on, as part of
 * the current epoch, if the selection says so. */
struct trainer_batch {
    struct feed *feed;
    struct selection selection;
    struct capture *capture; /* may be NULL; else it gets the outputs, and no metric does */
};

bool trainer_run(struct trainer *trainer, const struct trainer_batch *batch,
                 struct trainer_requests requests, struct step_report *report, struct error *err);
void trainer_begin_epoch(struct trainer *trainer);

/* Lets batches have these sizes too, up to the recipe's. For a new one the weights pass through a
 * .hpf file at `path`, as in trainer_save. After a failure the trainer can only be closed. */
bool trainer_prepare_sizes(struct trainer *trainer, const int *sizes, int count, const char *path,
                           struct weights_source unused, struct error *err);

/* Scores the epoch so far, with the validation and test sets, and begins the next if it is
 * complete. This and the next two fail with STATUS_STOPPED if a request to stop cuts them short. */
bool trainer_end_epoch(struct trainer *trainer, struct run_epoch *epoch, struct error *err);

/* NAN where there are no samples, or no output classifies. */
struct score {
    double loss, accuracy;
};

bool trainer_evaluate(struct trainer *trainer, enum split split, struct score *score,
                      struct error *err);

/* The same, with an event for the loss, the accuracy and each metric. */
bool trainer_report_scores(struct trainer *trainer, enum split split, struct score *score,
                           struct error *err);

/* The values that trainer_end_epoch has found, loss and accuracy among them, in the order of their
 * epochs. They last until its next call. Those of a checkpoint are on rank 0 alone. */
const struct run_metric *trainer_get_metrics(const struct trainer *trainer, int *count);

/* Those of the complete epochs, and the sums of the open one. The caller releases the result. */
json_t *trainer_save_metrics(const struct trainer *trainer);

/* On rank 0, after trainer_set_state. It emits the values again. `saved` may be NULL. */
void trainer_restore_metrics(struct trainer *trainer, const json_t *saved);

/* Takes, on rank 0, the next samples of one of the model's outputs. */
struct predictions_sink {
    bool (*write)(void *context, int port, const float *values, int samples, struct error *err);
    void *context;
};

bool trainer_predict(struct trainer *trainer, enum split split, struct predictions_sink sink,
                     struct error *err);

/* The times of the actions in the latest step that had a full batch. */
void trainer_emit_trace(const struct trainer *trainer);
