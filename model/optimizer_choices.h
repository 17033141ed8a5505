/* What the user says of the optimizer on the command line, in place of the file's settings. */
#pragma once

#include "model/recipe.h"

/* Text is NULL, and numbers are negative, where nothing was said. */
struct optimizer_choices {
    const char *name;
    double learning_rate, momentum;
};
