/* Whole jobs for a trainer. Each is collective, gives every rank the same error, and tells of its
 * results in events. Paths are empty where none was given.
 *
 * A check opens all that its task would, and refuses what that would refuse. It takes one rank
 * whatever the plan, builds no trainer, and changes no file. */
#pragma once

#include "data/common/request.h"
#include "executor/executor.h"

/* It is plain data, so that it can travel to the ranks. */
struct training {
    struct data_options data;
    char weights[PATH_MAX], save[PATH_MAX];
    int epochs, steps;    /* whichever ends first; zero sets no limit */
    bool fresh_optimizer; /* leaves out any state that comes with the weights */

    /* Unless it is zero, training ends after so many epochs in which the figure `monitor` has not
     * improved, and the best epoch's weights are saved. */
    int patience;
    char monitor[64]; /* empty for val_loss */

    char metrics[1024]; /* for the execution */

    char checkpoint[PATH_MAX];
    double checkpoint_every_s;
    bool resume, save_stopped;

    char orders[PATH_MAX]; /* the folder of a task that a caller drives */
    char stem[PATH_MAX];   /* outputs that were given no name get a new one that begins with this */
};

// clang-format off
#define TRAINING_DEFAULTS {.checkpoint_every_s = 15 * 60}
// clang-format on

/* Starts or resumes, trains with an evaluation after each epoch, and saves. On a request to stop it
 * writes a checkpoint, and fails with STATUS_STOPPED. */
bool task_train(const struct execution *execution, const struct training *training,
                struct error *err);

/* Its event "start" has the step that training would go on from, and the one that it would reach.
 */
bool task_check_training(const struct execution *execution, const struct training *training,
                         struct error *err);

/* Trains, evaluates or predicts, as far as `use` allows, on the batches that a caller orders (see
 * orders.h). Checkpoints and stops are as in task_train. */
bool task_serve(const struct execution *execution, const struct training *training,
                enum data_use use, struct error *err);

/* What to do with weights that stay as they are. */
struct inference {
    const struct data_options *data;
    const char *weights;
    bool evaluate;
    const char *predictions; /* NAME.npy; see outputs/predictions.h */
    const char *save;
};

bool task_infer(const struct execution *execution, const struct inference *inference,
                struct error *err);
bool task_check_inference(const struct execution *execution, const struct inference *inference,
                          struct error *err);

/* Times steps on synthetic data. With zero `steps` it picks a length. `probe_s` receives this
 * rank's median probe time. */
bool task_benchmark(const struct execution *execution, int steps, double *probe_s,
                    struct error *err);
