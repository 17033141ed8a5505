/* What the user asks of a run on data. It is plain data, so that it can travel to the ranks. */
#pragma once

#include "data/options.h"

struct training {
    struct data_options data;
    char weights[PATH_MAX], save[PATH_MAX]; /* or empty */
    int epochs, steps;                      /* whichever ends first; zero sets no limit */
};
