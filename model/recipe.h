/* The choices that decide what a training step computes. No plan changes them. */
#pragma once

struct optimizer {
    char name[16];
    double learning_rate, momentum;
};

struct recipe {
    int batch, norm_group;
    struct optimizer optimizer;
};

/* How many values the optimizer keeps for each weight. */
static inline int optimizer_state_count(const struct optimizer *optimizer)
{
    return optimizer->momentum != 0;
}
