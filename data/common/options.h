/* What the user chooses about data. It is plain data, so that it can travel to the ranks. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct data_options {
    char path[PATH_MAX];
    bool no_shuffle;
    bool scale, no_scale;    /* divide bytes by 255, or do not; see data/scale.h */
    double validation_split; /* the share of the training set that is held out */
    int split;               /* to evaluate or predict: 1 + an enum split, or 0 for the usual one */
    bool flip;               /* mirror half of the training images left to right */
    int shift;               /* move them by up to so many pixels */
    char class_weights[8192]; /* such as "1=4,7=0.5", or empty */
    bool only_headers; /* the set is opened to be counted: its samples are neither checked nor read
                        */
};
