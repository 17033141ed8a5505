/* Activations over flat arrays, with a loop of its own for each curve. */
#include "kernels/simd/activations.h"
#include "kernels/simd/element.h"

enum { TASK_FLOATS = 4096 };

/* The call is a copy, which stores cannot alias. */
#define CURVE_LOOP(NAME, name)                                                                     \
    static void loop_##name(struct activation_call call, size_t first, size_t end)                 \
    {                                                                                              \
        for (size_t i = first; call.slopes && i < end; i += LANES) {                               \
            struct tangent at = curve_##name(&call.activation, vec_load(call.x + i, LANES));       \
            vec_store(call.result + i, at.value, LANES);                                           \
            vec_store(call.slopes + i, at.slope, LANES);                                           \
        }                                                                                          \
        for (size_t i = first; !call.slopes && !call.dy && i < end; i += LANES)                    \
            vec_store(call.result + i,                                                             \
                      curve_##name(&call.activation, vec_load(call.x + i, LANES)).value, LANES);   \
        for (size_t i = first; call.dy && i < end; i += LANES) {                                   \
            vec slope = curve_##name(&call.activation, vec_load(call.x + i, LANES)).slope;         \
            vec_store_or_add(call.result + i, slope * vec_load(call.dy + i, LANES), call.adds,     \
                             LANES);                                                               \
        }                                                                                          \
    }
CURVES(CURVE_LOOP)

#define LOOP_ROW(NAME, name) loop_##name,
static void (*const loops[])(struct activation_call, size_t, size_t) = {CURVES(LOOP_ROW)};

static void loop_saved_slopes(struct activation_call call, size_t first, size_t end)
{
    for (size_t i = first; i < end; i += LANES)
        vec_store_or_add(call.result + i,
                         vec_load(call.slopes + i, LANES) * vec_load(call.dy + i, LANES), call.adds,
                         LANES);
}

static void run_loop(struct activation_call call, size_t first, size_t end)
{
    (call.slopes && call.dy ? loop_saved_slopes : loops[call.activation.curve])(call, first, end);
}

/* The last values go through a whole vector's room. */
static void run_tail(const struct activation_call *call, size_t first)
{
    size_t bytes = (call->count - first) * sizeof(float);
    float x[LANES] = {0};
    float dy[LANES] = {0};
    float result[LANES] = {0};
    float slopes[LANES] = {0};
    bool reads_slopes = call->slopes && call->dy;
    memcpy(reads_slopes ? slopes : x, (reads_slopes ? call->slopes : call->x) + first, bytes);
    if (call->dy)
        memcpy(dy, call->dy + first, bytes);
    if (call->adds)
        memcpy(result, call->result + first, bytes);
    run_loop((struct activation_call){call->activation, x, call->dy ? dy : NULL, result, call->adds,
                                      .slopes = call->slopes ? slopes : NULL},
             0, LANES);
    memcpy(call->result + first, result, bytes);
    if (call->slopes && !call->dy)
        memcpy(call->slopes + first, slopes, bytes);
}

void OF_VARIANT(activation)(const struct activation_call *call)
{
    size_t whole = call->count - call->count % LANES;
#pragma omp parallel for if (threads_pay_off(whole))
    for (size_t first = 0; first < whole; first += TASK_FLOATS)
        run_loop(*call, first, MIN(first + TASK_FLOATS, whole));
    if (whole < call->count)
        run_tail(call, whole);
}
