/* Ops that only move values: input, reshape, concatenate and pad. */
#include "kernels/kernel.h"
#include "kernels/layout.h"
#include "kernels/threads.h"

#include <string.h>

static void input_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    call->batch->exchange.fetch(call->batch, call->unit, call->y);
}

const struct kernel input_kernel = {"input", "hpf", kernel_create_plain, .run = {input_forward}};

static void reshape_forward(void *state, const struct kernel_call *call)
{
    (void)state;
    simd_deposit(call->simd, call->y, call->in[0].x, false, kernel_floats(call));
}

static void reshape_backward(void *state, const struct kernel_call *call)
{
    (void)state;
    simd_deposit(call->simd, call->in[0].dx, call->dy, false, kernel_floats(call));
}

const struct kernel reshape_kernel = {"reshape", "hpf", kernel_create_plain,
                                      .run = {reshape_forward, reshape_backward}};

static void copy_rows(float *to, size_t to_stride, const float *from, size_t from_stride,
                      size_t rows, size_t floats)
{
#pragma omp parallel for if (threads_pay_off(rows * floats))
    for (size_t row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, floats * sizeof(float));
}

/* Blocked tensors join along their channels by whole blocks, one run for each sample. */
static bool joins_blocks(const struct graph *graph, const struct unit *unit, int lanes)
{
    bool blocks = unit->settings.axis == unit->shape.rank - 1;
    for (int i = 0; i < unit->input_count; i++)
        blocks &= layout_is_blocked(&graph->units[unit->inputs[i]].shape, lanes);
    return blocks;
}

static bool concatenate_create(const struct kernel_spec *spec, struct kernel_traits *traits,
                               void **state)
{
    (void)state;
    traits->plain = !joins_blocks(spec->graph, spec->unit, spec->simd->lanes);
    return true;
}

/* Serves both passes: it has a `dy` only in the backward one. */
static void concatenate_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct unit *unit = call->unit;
    size_t runs = 1;
    if (!joins_blocks(call->graph, unit, call->simd->lanes))
        for (int i = 0; i < unit->settings.axis; i++)
            runs *= (size_t)unit->shape.dims[i];
    size_t rows = runs * (size_t)call->samples;
    size_t whole = shape_elements(&unit->shape) / runs;
    size_t at = 0;
    for (int i = 0; i < unit->input_count; i++) {
        size_t part = shape_elements(call->in[i].shape) / runs;
        if (!call->dy)
            copy_rows(call->y + at, whole, call->in[i].x, part, rows, part);
        else if (call->in[i].dx)
            copy_rows(call->in[i].dx, part, call->dy + at, whole, rows, part);
        at += part;
    }
}

const struct kernel concatenate_kernel = {"concatenate", "hpf", concatenate_create,
                                          .run = {concatenate_run, concatenate_run}};

/* In either layout a tensor is a stack of images whose pixels are `depth` floats. */
static void pad_run(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct shape *in = call->in[0].shape;
    const struct shape *out = &call->unit->shape;
    const struct window_axis *window = call->unit->settings.window;
    int lanes = call->simd->lanes;
    size_t depth = (size_t)(layout_is_blocked(in, lanes) ? lanes : shape_channels(in));
    size_t height = (size_t)in->dims[0];
    size_t in_row = (size_t)in->dims[1] * depth;
    size_t out_row = (size_t)out->dims[1] * depth;
    size_t out_image = (size_t)out->dims[0] * out_row;
    size_t corner = (size_t)window[0].before * out_row + (size_t)window[1].before * depth;
    if (!call->dy)
        memset(call->y, 0, kernel_floats(call) * sizeof(float));
    for (size_t image = 0; image < kernel_floats(call) / out_image; image++) {
        size_t inner = image * height * in_row;
        size_t outer = image * out_image + corner;
        if (!call->dy)
            copy_rows(call->y + outer, out_row, call->in[0].x + inner, in_row, height, in_row);
        else
            copy_rows(call->in[0].dx + inner, in_row, call->dy + outer, out_row, height, in_row);
    }
}

const struct kernel pad_kernel = {"pad", "hpf", kernel_create_native, .run = {pad_run, pad_run}};
