#include "kernels/optimizer.h"

void optimizer_update(const struct optimizer *optimizer, const struct simd *simd,
                      const struct unit *unit, const struct weight *weight,
                      struct parameter parameter)
{
    size_t count = shape_elements(&weight->shape);
    if (!weight->is_statistic) {
        simd->descend(parameter.values, parameter.gradient,
                      optimizer_state_count(optimizer) ? parameter.state : NULL,
                      (float)optimizer->learning_rate, (float)optimizer->momentum, count);
        return;
    }
    float keep = (float)unit->settings.momentum;
    float take = (float)(1 - unit->settings.momentum);
    for (size_t i = 0; i < count; i++) {
        parameter.values[i] = keep * parameter.values[i] + take * parameter.gradient[i];
        parameter.gradient[i] = 0;
    }
}
