#include "tests/kernels/loss_reference.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>

static double target_of(const struct problem *p, size_t row, size_t class)
{
    if (!p->unit->settings.loss.takes_classes)
        return p->data.values[row * (size_t)shape_channels(&p->unit->shape) + class];
    return p->data.values[row] == (double)class;
}

void reference_cross_entropy(struct problem *p)
{
    size_t classes = (size_t)shape_channels(&p->unit->shape);
    double share = 1 / (double)shape_pixels(&p->unit->shape);
    for (size_t row = 0; row < output_pixels(p); row++) {
        const double *x = p->in[0].values + row * classes;
        double *dx = p->in[0].gradient + row * classes;
        double log_sum = log_sum_exp(x, classes);
        size_t guess = 0;
        size_t label = 0;
        for (size_t i = 0; i < classes; i++) {
            double target = target_of(p, row, i);
            guess = x[i] > x[guess] ? i : guess;
            label = target > target_of(p, row, label) ? i : label;
            p->totals.loss += share * target * (log_sum - x[i]);
            for (size_t j = 0; j < classes; j++)
                dx[j] +=
                    share * target * (exp(x[j] - log_sum) - (i == j)) / p->batch.global_samples;
        }
        p->totals.correct += share * (guess == label);
    }
}
