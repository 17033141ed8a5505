/* What the user asks of a run on data. It is plain data, so that it can travel to the ranks. */
#pragma once

#include "data/options.h"

/* Paths are empty where none was given. */
struct training {
    struct data_options data;
    char weights[PATH_MAX], save[PATH_MAX];
    int epochs, steps; /* whichever ends first; zero sets no limit */

    char checkpoint[PATH_MAX];
    double checkpoint_every_s;
    bool resume, save_stopped;

    /* In place of training. */
    bool evaluate, dry_run;
    char predict[PATH_MAX];

    char stem[PATH_MAX]; /* outputs that were given no name get a new one that begins with this */
};

// clang-format off
#define TRAINING_DEFAULTS {.checkpoint_every_s = 15 * 60}
// clang-format on

static inline bool training_learns(const struct training *training)
{
    return !training->evaluate && !*training->predict;
}

/* The `kind` of its run. */
static inline const char *training_kind(const struct training *training)
{
    if (training->dry_run || !*training->data.path)
        return training->dry_run ? "dry run" : "benchmark";
    return training_learns(training) ? "training"
           : training->evaluate      ? "evaluation"
                                     : "prediction";
}
