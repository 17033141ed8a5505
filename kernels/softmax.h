#pragma once

#include <math.h>
#include <stddef.h>

/* Writes the probabilities of one row of logits, and returns log(sum(exp(logits))). */
static inline double softmax_row(const float *logits, size_t classes, float *probabilities)
{
    float top = logits[0];
    for (size_t i = 1; i < classes; i++)
        top = logits[i] > top ? logits[i] : top;
    double sum = 0;
    for (size_t i = 0; i < classes; i++) {
        probabilities[i] = expf(logits[i] - top);
        sum += probabilities[i];
    }
    float scale = (float)(1 / sum);
    for (size_t i = 0; i < classes; i++)
        probabilities[i] *= scale;
    return top + log(sum);
}
