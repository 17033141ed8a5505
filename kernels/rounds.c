#include "kernels/rounds.h"

#include "base/numbers.h"
#include "kernels/caches.h"
#include "kernels/clear.h"
#include "kernels/sums.h"

struct rounds rounds_of_unit(const struct kernel_spec *spec, int parts)
{
    const struct unit *unit = spec->unit;
    return (struct rounds){parts, shape_elements(&spec->graph->weights[unit->first_weight].shape),
                           (size_t)shape_channels(unit_shape(unit))};
}

static size_t staged_floats(const struct rounds *rounds)
{
    return rounds->parts > SUM_DIRECT ? round_up(rounds->weights + rounds->biases, LINE_FLOATS) : 0;
}

size_t rounds_scratch_bytes(const struct rounds *rounds)
{
    return staged_floats(rounds) * sizeof(float);
}

void rounds_run(const struct rounds *rounds, const struct simd *simd, round_function *function,
                const void *plan, const struct linear *linear)
{
    size_t floats = staged_floats(rounds);
    if (!floats) {
        function(simd, plan, linear);
        return;
    }
    struct linear round = *linear;
    round.filter.values = linear->scratch;
    round.bias_gradient = linear->bias_gradient ? linear->scratch + rounds->weights : NULL;
    round.scratch += floats;
    for (round.first_part = 0; round.first_part < rounds->parts; round.first_part += SUM_RUN) {
        round.end_part = round.first_part + SUM_RUN;
        clear_floats(linear->scratch, floats);
        function(simd, plan, &round);
        simd_store_or_add(simd, linear->filter.values, round.filter.values, true, rounds->weights);
        if (linear->bias_gradient)
            simd_store_or_add(simd, linear->bias_gradient, round.bias_gradient, true,
                              rounds->biases);
    }
}
