/* Ops along the last axes: the softmaxes, and layer, RMS and unit norm. */
#include "graph/ops/norm.h"
#include "kernels/element/sweep.h"
#include "kernels/layout.h"
#include "kernels/sums.h"
#include "kernels/threads.h"

#include <omp.h>
#include <stdlib.h>

static const struct layer_norm_settings *settings_of(const struct unit *unit)
{
    return unit->settings;
}

/* Rows that span several axes need plain order. */
static struct rows rows_of(const struct shape *shape, int axis, int samples, int lanes)
{
    struct rows rows = {(size_t)samples, 1, 1};
    for (int i = 0; i < shape->rank; i++)
        *(i < axis ? &rows.count : &rows.length) *= (size_t)shape->dims[i];
    if (axis == shape->rank - 1 && layout_differs_from_plain(shape, lanes))
        rows.pixels = shape_pixels(shape);
    return rows;
}

static void run_softmax(enum softmax_kind kind, const struct kernel_call *call)
{
    const struct shape *shape = unit_shape(call->unit);
    call->simd->element->softmax(&(struct softmax_call){
        .kind = kind,
        .rows = rows_of(shape, shape->rank - 1, call->samples, call->simd->lanes),
        .x = call->in->x,
        .dy = call->dy,
        .y = call->y,
        .dx = call->in->dx,
        .adds = call->in->adds,
        .threads = omp_get_max_threads()});
}

static void softmax_run(void *state, const struct kernel_call *call)
{
    (void)state;
    run_softmax(SOFTMAX_PLAIN, call);
}

static void log_softmax_run(void *state, const struct kernel_call *call)
{
    (void)state;
    run_softmax(SOFTMAX_LOG, call);
}

static void sparsemax_run(void *state, const struct kernel_call *call)
{
    (void)state;
    run_softmax(SOFTMAX_SPARSE, call);
}

static size_t sum_count(const struct layer_norm_call *norm)
{
    return 2 * (size_t)norm->shares * norm->rows.length;
}

static bool has_totals(const struct layer_norm_call *norm)
{
    return norm->rows.count > (size_t)norm->shares * SUM_RUN;
}

static bool layer_norm_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                              void **state)
{
    static const char *const kinds[] = {[ROW_NORM_LAYER] = "layer",
                                        [ROW_NORM_UNCENTRED] = "uncentred",
                                        [ROW_NORM_RMS] = "rms",
                                        [ROW_NORM_UNIT] = "unit"};
    const struct unit *unit = spec->unit;
    struct layer_norm_call norm = {.rows = rows_of(unit_shape(unit), settings_of(unit)->norm.axis,
                                                   spec->samples, spec->simd->lanes),
                                   .epsilon = (float)settings_of(unit)->norm.epsilon};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (text_equal(kinds[i], settings_of(unit)->function))
            norm.kind = (enum row_norm)i;
    norm.pieces = rows_pieces(&norm.rows, spec->threads);
    norm.shares =
        norm.pieces == 1 && threads_pay_off(norm.rows.count * norm.rows.length) ? spec->threads : 1;
    traits->plain = settings_of(unit)->norm.axis < unit_shape(unit)->rank - 1;
    traits->accumulates = true;
    traits->needs.saved_bytes = 2 * norm.rows.count * sizeof(float);
    traits->needs.scratch_bytes =
        sum_count(&norm) * (sizeof(float) + (has_totals(&norm) ? sizeof(double) : 0));
    *state = COPY(&norm, 1);
    return true;
}

/* The weights are gamma and beta, where it has them. */
static void layer_norm_run(void *state, const struct kernel_call *call)
{
    const struct norm_settings *settings = call->unit->settings;
    struct layer_norm_call norm = *(struct layer_norm_call *)state;
    norm.x = call->in->x;
    norm.dy = call->dy;
    norm.y = call->y;
    norm.dx = call->in->dx;
    norm.adds = call->in->adds;
    norm.gamma = settings->scale ? call->weights[0] : NULL;
    norm.beta = settings->bias ? call->weights[settings->scale] : NULL;
    norm.moments = call->saved;
    if (call->dy && unit_trains(call->unit)) {
        norm.gradients[0] = settings->scale ? call->gradients[0] : NULL;
        norm.gradients[1] = settings->bias ? call->gradients[settings->scale] : NULL;
        norm.sums = call->scratch;
        norm.totals = has_totals(&norm) ? (double *)(norm.sums + sum_count(&norm)) : NULL;
    }
    call->simd->element->layer_norm(&norm);
}

const struct kernel rows_kernels[] = {
    {.op = "softmax", .name = "hpf", .create = sweep_create, .run = {softmax_run, softmax_run}},
    {.op = "log_softmax",
     .name = "hpf",
     .create = sweep_create,
     .run = {log_softmax_run, log_softmax_run}},
    {.op = "sparsemax",
     .name = "hpf",
     .create = sweep_create,
     .run = {sparsemax_run, sparsemax_run}},
    {.op = "layer_norm",
     .name = "hpf",
     .create = layer_norm_create,
     .run = {layer_norm_run, layer_norm_run},
     .destroy = free},
    {0},
};
