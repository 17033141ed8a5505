/* What the user says of the optimizer on the command line, in place of the file's settings. */
#pragma once

#include "model/recipe.h"

/* Text is NULL, and the two reals are negative, where nothing was said. */
struct optimizer_choices {
    const char *name; /* NAME[:SETTING=VALUE]..., as is the schedule */
    double learning_rate, momentum;
    const char *schedule;
    const char *weight_decay, *clip_value, *clip_norm, *global_clip_norm;
    int warmup_steps;
    bool nesterov;
};
