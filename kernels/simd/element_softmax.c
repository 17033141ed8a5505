/* Softmax, its logarithm and sparsemax. Calls are passed as copies, which stores cannot alias. */
#include "kernels/simd/element_rows.h"

static float row_largest(struct row row, const float *x)
{
    vec top = vec_all(-INFINITY);
    FOR_EACH_SPOT(row, top = vec_max(top, spot_fill(spot, spot_load(x, spot), -INFINITY)));
    return vec_largest(top);
}

static void softmax_forward(struct softmax_call call, struct row row)
{
    float top = row_largest(row, call.x);
    vec sums = {0};
    FOR_EACH_SPOT(row, {
        vec power = spot_fill(spot, vec_exp(spot_load(call.x, spot) - top), 0);
        vec_store(call.y + spot.at, power, spot.width);
        sums += power;
    });
    if (call.kind == SOFTMAX_LOG) {
        float log_sum = logf(vec_sum(sums));
        FOR_EACH_SPOT(
            row, vec_store(call.y + spot.at, spot_load(call.x, spot) - top - log_sum, spot.width));
    } else {
        float scale = 1 / vec_sum(sums);
        FOR_EACH_SPOT(row,
                      vec_store(call.y + spot.at, spot_load(call.y, spot) * scale, spot.width));
    }
}

/* Raises a floor until what stands above it sums to one. Each round drops some values for good. */
static void sparsemax_forward(struct softmax_call call, struct row row)
{
    float top = row_largest(row, call.x);
    float level = -1;
    for (bool rising = true; rising;) {
        vec sums = {0};
        vec counts = {0};
        FOR_EACH_SPOT(row, {
            vec x = spot_fill(spot, spot_load(call.x, spot) - top, -1);
            sums += vec_if(x > level, x);
            counts += vec_if(x > level, vec_all(1));
        });
        float next = (vec_sum(sums) - 1) / vec_sum(counts);
        rising = next > level;
        level = rising ? next : level;
    }
    FOR_EACH_SPOT(row, vec_store(call.y + spot.at, vec_relu(spot_load(call.x, spot) - top - level),
                                 spot.width));
}

/* dx = weight (dy - the weighted mean of dy), where sparsemax weighs its whole support alike. */
INLINE vec weight_at(const struct softmax_call *call, struct spot spot)
{
    vec y = spot_load(call->y, spot);
    return call->kind == SOFTMAX_SPARSE ? vec_if(y > 0, vec_all(1)) : y;
}

static void softmax_backward(struct softmax_call call, struct row row)
{
    vec sums = {0};
    vec weights = {0};
    FOR_EACH_SPOT(row, {
        sums += weight_at(&call, spot) * spot_load(call.dy, spot);
        weights += weight_at(&call, spot);
    });
    float mean = vec_sum(sums) / vec_sum(weights);
    FOR_EACH_SPOT(row, {
        vec dx = weight_at(&call, spot) * (spot_load(call.dy, spot) - mean);
        vec_deposit(call.dx + spot.at, dx, call.adds, spot.width);
    });
}

static void log_softmax_backward(struct softmax_call call, struct row row)
{
    float sum = row_sum(row, call.dy);
    FOR_EACH_SPOT(row, {
        vec dx = spot_load(call.dy, spot) - vec_exp(spot_load(call.y, spot)) * sum;
        vec_deposit(call.dx + spot.at, dx, call.adds, spot.width);
    });
}

void OF_VARIANT(softmax)(const struct softmax_call *call)
{
    static void (*const passes[][2])(struct softmax_call, struct row) = {
        [SOFTMAX_PLAIN] = {softmax_forward, softmax_backward},
        [SOFTMAX_LOG] = {softmax_forward, log_softmax_backward},
        [SOFTMAX_SPARSE] = {sparsemax_forward, softmax_backward},
    };
#pragma omp parallel for if (threads_pay_off(call->rows.count * call->rows.length))
    for (size_t r = 0; r < call->rows.count; r++)
        passes[call->kind][call->dy != NULL](*call, row_at(&call->rows, r));
}
