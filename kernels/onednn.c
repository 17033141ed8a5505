#include "kernels/onednn.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "kernels/layout.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ARGUMENTS = 5 };

struct argument {
    int id;
    enum onednn_role role;
    dnnl_memory_t wanted, own;
    dnnl_primitive_t reorder; /* NULL where the layouts agree */
    size_t offset, bytes;     /* in the scratch or the cache */
};

struct onednn_call {
    dnnl_primitive_desc_t descriptor;
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_memory_t scratchpad; /* at the start of the scratch */
    struct argument arguments[MAX_ARGUMENTS];
    int argument_count;
};

dnnl_engine_t onednn_engine(void)
{
    static dnnl_engine_t engine;
    if (!engine) {
        /* Engines share primitives among equal units themselves. oneDNN's cache would only keep
         * the code of kernels that lost to others resident. */
        dnnl_set_primitive_cache_capacity(0);
        dnnl_engine_create(&engine, dnnl_cpu, 0);
    }
    return engine;
}

struct onednn_window onednn_window_of(const struct geometry *geometry)
{
    struct onednn_window window = {0};
    for (int i = 0; i < geometry->axes; i++) {
        const struct window_axis *axis = &geometry->window[3 - geometry->axes + i];
        window.size[i] = axis->size;
        window.strides[i] = axis->stride;
        window.gaps[i] = axis->dilation - 1;
        window.before[i] = axis->before;
        window.after[i] = axis->after;
    }
    return window;
}

/* As oneDNN may hold it, with the channels padded to its widest block. */
static size_t image_bytes(const struct shape *shape, int steps)
{
    enum { WIDEST_BLOCK = 16 };
    return shape_pixels(shape) / (size_t)steps *
           round_up((size_t)shape_channels(shape), WIDEST_BLOCK) * sizeof(float);
}

bool onednn_takes_images(const struct kernel_spec *spec, const struct geometry *geometry)
{
    return image_bytes(kernel_input_shape(spec, 0), geometry->steps) <= INT32_MAX &&
           image_bytes(unit_shape(spec->unit), geometry->steps) <= INT32_MAX;
}

int onednn_layout(const struct shape *shape, int lanes)
{
    return layout_is_blocked(shape, lanes) ? lanes : ONEDNN_CHANNELS_LAST;
}

onednn_desc onednn_image(const struct geometry *geometry, const int sides[3], int samples,
                         int channels, int layout, dnnl_data_type_t type)
{
    static const dnnl_format_tag_t tags[][3] = {
        [ONEDNN_CHANNELS_LAST] = {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc},
        [ONEDNN_CHANNELS_FIRST] = {dnnl_ncw, dnnl_nchw, dnnl_ncdhw},
        [4] = {dnnl_nCw4c, dnnl_nChw4c, dnnl_nCdhw4c},
        [8] = {dnnl_nCw8c, dnnl_nChw8c, dnnl_nCdhw8c},
        [16] = {dnnl_nCw16c, dnnl_nChw16c, dnnl_nCdhw16c},
    };
    int axes = geometry->axes;
    dnnl_dims_t dims = {(dnnl_dim_t)samples * geometry->steps, channels};
    for (int i = 0; i < axes; i++)
        dims[2 + i] = sides[3 - axes + i];
    onednn_desc desc = NULL;
    dnnl_memory_desc_create_with_tag(&desc, 2 + axes, dims, type, tags[layout][axes - 1]);
    return desc;
}

dnnl_primitive_attr_t onednn_attributes(bool relu)
{
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_primitive_attr_create(&attributes);
    dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    if (relu) {
        dnnl_post_ops_t after = NULL;
        dnnl_post_ops_create(&after);
        dnnl_post_ops_append_eltwise(after, dnnl_eltwise_relu, 0, 0);
        dnnl_primitive_attr_set_post_ops(attributes, after);
        dnnl_post_ops_destroy(after);
    }
    return attributes;
}

void onednn_add_to_result(dnnl_primitive_attr_t attributes)
{
    dnnl_post_ops_t after = NULL;
    dnnl_post_ops_create(&after);
    dnnl_post_ops_append_sum(after, 1, 0, dnnl_data_type_undef);
    dnnl_primitive_attr_set_post_ops(attributes, after);
    dnnl_post_ops_destroy(after);
}

const_dnnl_memory_desc_t onednn_wanted(const struct onednn_call *call, int argument)
{
    return dnnl_primitive_desc_query_md(call->descriptor, dnnl_query_exec_arg_md, argument);
}

static dnnl_memory_t unbound_memory(const_dnnl_memory_desc_t desc)
{
    dnnl_memory_t memory = NULL;
    dnnl_memory_create(&memory, desc, onednn_engine(), DNNL_MEMORY_NONE);
    return memory;
}

struct onednn_call *onednn_create(dnnl_primitive_desc_t descriptor, struct kernel_traits *traits)
{
    if (!descriptor)
        return NULL;
    struct onednn_call *call = NEW(struct onednn_call, 1);
    call->descriptor = descriptor;
    if (dnnl_primitive_create(&call->primitive, descriptor) != dnnl_success ||
        dnnl_stream_create(&call->stream, onednn_engine(), dnnl_stream_default_flags) !=
            dnnl_success) {
        onednn_destroy(call);
        return NULL;
    }
    const_dnnl_memory_desc_t scratchpad = onednn_wanted(call, DNNL_ARG_SCRATCHPAD);
    call->scratchpad = unbound_memory(scratchpad);
    arena_reserve(&traits->needs.scratch_bytes, dnnl_memory_desc_get_size(scratchpad));

    const char *name = "";
    dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, &name);
    TEXT_SET(traits->implementation, name);
    return call;
}

dnnl_data_type_t onednn_operand_type(const struct kernel_spec *spec)
{
    return spec->precision == PRECISION_BF16 ? dnnl_bf16 : dnnl_f32;
}

bool onednn_is_reference(const struct kernel_traits *traits)
{
    return strstr(traits->implementation, "ref") != NULL;
}

static dnnl_primitive_t create_reorder(const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to,
                                       bool adds)
{
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_primitive_attr_create(&attributes);
    if (adds)
        onednn_add_to_result(attributes);
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_primitive_t reorder = NULL;
    if (dnnl_reorder_primitive_desc_create(&descriptor, from, onednn_engine(), to, onednn_engine(),
                                           attributes) == dnnl_success)
        dnnl_primitive_create(&reorder, descriptor);
    dnnl_primitive_desc_destroy(descriptor);
    dnnl_primitive_attr_destroy(attributes);
    return reorder;
}

bool onednn_bind(struct onednn_call *call, int argument, enum onednn_role role,
                 const_dnnl_memory_desc_t own, struct kernel_traits *traits)
{
    if (!call)
        return false;
    const_dnnl_memory_desc_t wanted = onednn_wanted(call, argument);
    struct argument *bound = &call->arguments[call->argument_count++];
    *bound = (struct argument){argument, role, unbound_memory(wanted),
                               .bytes = dnnl_memory_desc_get_size(wanted)};
    if (own && !dnnl_memory_desc_equal(own, wanted)) {
        bool inward = role == ONEDNN_READ || role == ONEDNN_WEIGHTS;
        bound->own = unbound_memory(own);
        bound->reorder = inward ? create_reorder(own, wanted, false)
                                : create_reorder(wanted, own, role == ONEDNN_GRADIENT);
        if (!bound->reorder)
            return false;
    }
    if (bound->reorder || role == ONEDNN_GRADIENT)
        bound->offset = arena_reserve(role == ONEDNN_WEIGHTS ? &traits->needs.cache_bytes
                                                             : &traits->needs.scratch_bytes,
                                      bound->bytes);
    return true;
}

static void *staging_of(const struct argument *argument, const struct kernel_call *io)
{
    return (char *)(argument->role == ONEDNN_WEIGHTS ? io->cache : io->scratch) + argument->offset;
}

/* Execution fails only on invalid arguments, which creation has ruled out. */
static void execute(const struct onednn_call *call, dnnl_primitive_t primitive,
                    const dnnl_exec_arg_t *arguments, int count)
{
    if (dnnl_primitive_execute(primitive, call->stream, count, arguments) != dnnl_success)
        abort();
    dnnl_stream_wait(call->stream);
}

static void run_reorder(const struct onednn_call *call, const struct argument *argument, void *own,
                        const struct kernel_call *io)
{
    bool inward = argument->role == ONEDNN_READ || argument->role == ONEDNN_WEIGHTS;
    dnnl_memory_set_data_handle(argument->own, own);
    dnnl_memory_set_data_handle(argument->wanted, staging_of(argument, io));
    dnnl_exec_arg_t ends[] = {{inward ? DNNL_ARG_FROM : DNNL_ARG_TO, argument->own},
                              {inward ? DNNL_ARG_TO : DNNL_ARG_FROM, argument->wanted}};
    execute(call, argument->reorder, ends, 2);
}

void onednn_run(struct onednn_call *call, void *const pointers[], const struct kernel_call *io)
{
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS + 1];
    int count = call->argument_count;
    for (int i = 0; i < count; i++) {
        const struct argument *argument = &call->arguments[i];
        bool staged = argument->reorder || argument->role == ONEDNN_GRADIENT;
        if (argument->reorder && argument->role == ONEDNN_READ)
            run_reorder(call, argument, pointers[i], io);
        dnnl_memory_set_data_handle(argument->wanted,
                                    staged ? staging_of(argument, io) : pointers[i]);
        arguments[i] = (dnnl_exec_arg_t){argument->id, argument->wanted};
    }
    dnnl_memory_set_data_handle(call->scratchpad, io->scratch);
    arguments[count] = (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, call->scratchpad};
    execute(call, call->primitive, arguments, count + 1);
    for (int i = 0; i < count; i++)
        if (call->arguments[i].reorder && call->arguments[i].role == ONEDNN_WRITE)
            run_reorder(call, &call->arguments[i], pointers[i], io);
}

void onednn_prepare(void *state, const struct kernel_call *io)
{
    const struct onednn_call *call = state;
    for (int i = 0; i < call->argument_count; i++)
        if (call->arguments[i].reorder && call->arguments[i].role == ONEDNN_WEIGHTS)
            run_reorder(call, &call->arguments[i], io->weights[0], io);
}

void onednn_accumulate(void *state, const struct kernel_call *io)
{
    const struct onednn_call *call = state;
    for (int i = 0; i < call->argument_count; i++) {
        const struct argument *argument = &call->arguments[i];
        if (argument->role != ONEDNN_GRADIENT)
            continue;
        if (argument->reorder)
            run_reorder(call, argument, io->gradients[0], io);
        else
            simd_store_or_add(io->simd, io->gradients[0], staging_of(argument, io), true,
                              argument->bytes / sizeof(float));
    }
}

void onednn_destroy(void *state)
{
    struct onednn_call *call = state;
    if (!call)
        return;
    for (int i = 0; i < call->argument_count; i++) {
        dnnl_memory_destroy(call->arguments[i].wanted);
        dnnl_memory_destroy(call->arguments[i].own);
        dnnl_primitive_destroy(call->arguments[i].reorder);
    }
    dnnl_memory_destroy(call->scratchpad);
    dnnl_stream_destroy(call->stream);
    dnnl_primitive_destroy(call->primitive);
    dnnl_primitive_desc_destroy(call->descriptor);
    free(call);
}
