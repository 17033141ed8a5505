/* Average pooling by oneDNN. As in Keras, padding never counts towards an average. */
#include "kernels/onednn.h"
#include "kernels/sums.h"

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct geometry geometry = geometry_of(spec->graph, spec->unit);
    /* oneDNN adds a window's pixels one by one. */
    bool too_long = spec->pass == PASS_FORWARD && geometry_taps(&geometry) > SUM_RUN;
    if (geometry.steps > 1 || too_long || !onednn_takes_images(spec, &geometry))
        return false;
    /* oneDNN has no fast kernels for blocks of four. */
    traits->plain = spec->simd->lanes == 4;
    const struct shape *in = kernel_input_shape(spec, 0);
    int layout = traits->plain ? ONEDNN_CHANNELS_LAST : onednn_layout(in, spec->simd->lanes);
    onednn_desc x =
        onednn_image(&geometry, geometry.in, spec->samples, shape_channels(in), layout, dnnl_f32);
    onednn_desc y =
        onednn_image(&geometry, geometry.out, spec->samples, shape_channels(in), layout, dnnl_f32);
    struct onednn_window w = onednn_window_of(&geometry);
    dnnl_primitive_attr_t attributes = onednn_attributes(false);

    const dnnl_alg_kind_t kind = dnnl_pooling_avg_exclude_padding;
    bool forward = spec->pass == PASS_FORWARD;
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_pooling_forward_primitive_desc_create(&descriptor, onednn_engine(), dnnl_forward_training,
                                               kind, x, y, w.strides, w.size, w.gaps, w.before,
                                               w.after, attributes);
    if (descriptor && !forward) {
        dnnl_primitive_desc_t hint = descriptor;
        descriptor = NULL;
        dnnl_pooling_backward_primitive_desc_create(&descriptor, onednn_engine(), kind, x, y,
                                                    w.strides, w.size, w.gaps, w.before, w.after,
                                                    hint, attributes);
        dnnl_primitive_desc_destroy(hint);
    }
    dnnl_primitive_attr_destroy(attributes);
    dnnl_memory_desc_destroy(x);
    dnnl_memory_desc_destroy(y);

    struct onednn_call *call = *state = onednn_create(descriptor, traits);
    return onednn_bind(call, forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST, ONEDNN_READ, NULL,
                       traits) &&
           onednn_bind(call, forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC, ONEDNN_WRITE, NULL,
                       traits);
}

static void forward(void *state, const struct kernel_call *call)
{
    onednn_run(state, (void *[]){call->in[0].x, call->y}, call);
}

static void backward(void *state, const struct kernel_call *call)
{
    onednn_run(state, (void *[]){call->dy, call->in[0].dx}, call);
}

const struct kernel average_pool_kernels[] = {
    {.op = "average_pool",
     .name = "onednn",
     .create = create,
     .run = {forward, backward},
     .destroy = onednn_destroy},
    {0},
};
