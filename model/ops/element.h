#pragma once

#include <stdbool.h>

/* Settings of activations, normalizations, merges and noise, beyond the common ones. */
struct element_settings {
    bool capped;                  /* general ReLU */
    double cap, slope, threshold; /* general ReLU */
};
