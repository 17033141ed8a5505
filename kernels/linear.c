#include "kernels/linear.h"

#include "graph/ops/conv.h"
#include "kernels/layout.h"

#include <limits.h>

/* The kernel is that of a dense layer from the output to the input. */
static void transpose(struct linear *linear, enum pass pass)
{
    const struct linear usual = *linear;
    linear->filter.ins = usual.filter.outs;
    linear->filter.outs = usual.filter.ins;
    linear->filter.mirrored = pass == PASS_FORWARD;
    if (pass == PASS_WEIGHT) {
        linear->in = usual.out;
        linear->out = usual.in;
    }
}

bool linear_is_reversed(const struct kernel_spec *spec)
{
    return spec->pass == PASS_BACKWARD ||
           (spec->pass == PASS_WEIGHT && unit_is_transposed_dense(spec->unit));
}

struct linear linear_describe(const struct kernel_call *call, enum pass pass)
{
    const struct unit *unit = call->unit;
    int lanes = call->simd->lanes;
    const struct kernel_input input = call->in ? call->in[0] : (struct kernel_input){0};
    struct images x = layout_images(graph_shape(call->graph, unit->inputs[0]), lanes,
                                    pass == PASS_BACKWARD ? input.dx : input.x);
    struct images y =
        layout_images(unit_shape(unit), lanes, pass == PASS_FORWARD ? call->y : call->dy);
    const struct shape *kernel = &call->graph->weights[unit->first_weight].shape;
    bool has_window = unit->op->blocks_weights && kernel->rank == 4;
    int taps = has_window ? kernel->dims[0] * kernel->dims[1] : 1;
    bool blocked = has_window && layout_weight_is_blocked(kernel, lanes);
    struct linear linear = {.samples = call->samples,
                            .in = x,
                            .out = y,
                            .filter = {call->weights[0], taps, x.channels, y.channels, blocked},
                            .cache = call->cache,
                            .scratch = call->scratch,
                            .end_part = INT_MAX,
                            .normalizer = call->normalizer,
                            .measurer = call->measurer};
    if (pass == PASS_FORWARD) {
        linear.finish = (struct finish){call->weights[1], call->residual, unit->epilogue.relu};
    } else if (pass == PASS_BACKWARD) {
        linear.in = y;
        linear.out = x;
        linear.filter.mirrored = true;
        linear.finish.addend = input.adds && !call->normalizer ? input.dx : NULL;
    } else {
        linear.filter.values = call->gradients[0];
        linear.bias_gradient = call->gradients[1];
    }
    if (unit_is_transposed_dense(unit))
        transpose(&linear, pass);
    return linear;
}
