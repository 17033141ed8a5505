/* Convolution by oneDNN, in the blocked layout and in NHWC. Blocked is usually faster, but it has
 * cliffs, such as the weight gradient of an image smaller than the window. */
#include "kernels/layout.h"
#include "kernels/onednn.h"

/* Tensors as hpf holds them, or as oneDNN is asked to take them. */
struct descs {
    onednn_desc x, weights, bias, y;
};

static struct descs describe(const struct kernel_spec *spec, dnnl_format_tag_t x,
                             dnnl_format_tag_t weights, dnnl_format_tag_t y)
{
    const struct unit *unit = spec->unit;
    const int *kernel = spec->graph->weights[unit->first_weight].shape.dims;
    struct descs descs = {.x = onednn_image(kernel_input_shape(spec, 0), spec->samples, x),
                          .y = onednn_image(&unit->shape, spec->samples, y)};
    dnnl_dims_t dims = {kernel[3], kernel[2], kernel[0], kernel[1]};
    dnnl_memory_desc_create_with_tag(&descs.weights, 4, dims, dnnl_f32, weights);
    if (unit->settings.bias)
        dnnl_memory_desc_create_with_tag(&descs.bias, 1, dims, dnnl_f32, dnnl_x);
    return descs;
}

static void release(const struct descs *descs)
{
    dnnl_memory_desc_destroy(descs->x);
    dnnl_memory_desc_destroy(descs->weights);
    dnnl_memory_desc_destroy(descs->y);
    if (descs->bias)
        dnnl_memory_desc_destroy(descs->bias);
}

static dnnl_format_tag_t weight_layout(const struct kernel_spec *spec)
{
    int lanes = spec->simd->lanes;
    if (!layout_weight_is_blocked(&spec->graph->weights[spec->unit->first_weight].shape, lanes))
        return dnnl_hwio;
    if (lanes == 4)
        return dnnl_OIhw4i4o;
    return lanes == 8 ? dnnl_OIhw8i8o : dnnl_OIhw16i16o;
}

static dnnl_primitive_desc_t choose_primitive(const struct kernel_spec *spec,
                                              const struct descs *asked, bool relu)
{
    struct onednn_window w = onednn_window_of(spec->unit);
    const_dnnl_memory_desc_t weights = asked->weights;
    if (spec->largest && spec->pass != PASS_WEIGHT)
        weights = onednn_wanted(spec->largest, DNNL_ARG_WEIGHTS);
    dnnl_primitive_attr_t attributes = onednn_attributes(relu);
    dnnl_primitive_desc_t forward = NULL;
    dnnl_primitive_desc_t backward = NULL;
    dnnl_convolution_forward_primitive_desc_create(
        &forward, onednn_engine(), dnnl_forward_training, dnnl_convolution_direct, asked->x,
        spec->pass == PASS_FORWARD ? weights : asked->weights, asked->bias, asked->y, w.strides,
        w.gaps, w.before, w.after, attributes);
    if (forward && spec->pass == PASS_BACKWARD)
        dnnl_convolution_backward_data_primitive_desc_create(
            &backward, onednn_engine(), dnnl_convolution_direct, asked->x, weights, asked->y,
            w.strides, w.gaps, w.before, w.after, forward, attributes);
    if (forward && spec->pass == PASS_WEIGHT)
        dnnl_convolution_backward_weights_primitive_desc_create(
            &backward, onednn_engine(), dnnl_convolution_direct, asked->x, weights, asked->bias,
            asked->y, w.strides, w.gaps, w.before, w.after, forward, attributes);
    dnnl_primitive_attr_destroy(attributes);
    if (spec->pass == PASS_FORWARD)
        return forward;
    dnnl_primitive_desc_destroy(forward);
    return backward;
}

static bool bind_arguments(struct onednn_call *call, enum pass pass, const struct descs *own,
                           struct kernel_traits *traits)
{
    if (pass == PASS_FORWARD)
        return onednn_bind(call, DNNL_ARG_SRC, ONEDNN_READ, own->x, traits) &&
               onednn_bind(call, DNNL_ARG_DST, ONEDNN_WRITE, own->y, traits) &&
               onednn_bind(call, DNNL_ARG_WEIGHTS, ONEDNN_WEIGHTS, own->weights, traits) &&
               (!own->bias || onednn_bind(call, DNNL_ARG_BIAS, ONEDNN_READ, own->bias, traits));
    if (pass == PASS_BACKWARD)
        return onednn_bind(call, DNNL_ARG_DIFF_SRC, ONEDNN_WRITE, own->x, traits) &&
               onednn_bind(call, DNNL_ARG_DIFF_DST, ONEDNN_READ, own->y, traits) &&
               onednn_bind(call, DNNL_ARG_WEIGHTS, ONEDNN_WEIGHTS, own->weights, traits);
    return onednn_bind(call, DNNL_ARG_SRC, ONEDNN_READ, own->x, traits) &&
           onednn_bind(call, DNNL_ARG_DIFF_DST, ONEDNN_READ, own->y, traits) &&
           onednn_bind(call, DNNL_ARG_DIFF_WEIGHTS, ONEDNN_GRADIENT, own->weights, traits) &&
           (!own->bias ||
            onednn_bind(call, DNNL_ARG_DIFF_BIAS, ONEDNN_GRADIENT, own->bias, traits));
}

/* Few input channels are the one case where the blocked kernels want separate planes. */
static dnnl_format_tag_t blocked_request(const struct shape *shape, int lanes, bool is_input)
{
    if (is_input && shape_channels(shape) < 4)
        return dnnl_nchw;
    struct shape filled = {3, {1, 1, lanes}};
    return onednn_layout(&filled, lanes);
}

static bool create(const struct kernel_spec *spec, bool blocked, struct kernel_traits *traits,
                   void **state)
{
    const struct unit *unit = spec->unit;
    const struct shape *in = kernel_input_shape(spec, 0);
    int lanes = spec->simd->lanes;
    struct descs own = describe(spec, onednn_layout(in, lanes), weight_layout(spec),
                                onednn_layout(&unit->shape, lanes));
    struct descs asked =
        describe(spec, blocked ? blocked_request(in, lanes, true) : dnnl_nhwc, dnnl_format_tag_any,
                 blocked ? blocked_request(&unit->shape, lanes, false) : dnnl_nhwc);
    traits->epilogue = spec->pass == PASS_FORWARD && unit->residual == NO_UNIT;
    *state = onednn_create(choose_primitive(spec, &asked, traits->epilogue && unit->relu), traits);
    bool ok = bind_arguments(*state, spec->pass, &own, traits);
    release(&own);
    release(&asked);
    return ok;
}

static bool create_blocked(const struct kernel_spec *spec, struct kernel_traits *traits,
                           void **state)
{
    return create(spec, true, traits, state);
}

/* In NHWC, oneDNN 2.6 and 3.13 give wrong weight gradients for a strided 1x1 window over less than
 * one vector of channels. */
static bool is_miscomputed(const struct kernel_spec *spec)
{
    enum { WIDEST_VECTOR = 16 };
    const struct window_axis *window = spec->unit->settings.window;
    return spec->pass == PASS_WEIGHT && window[0].size * window[1].size == 1 &&
           window[0].stride * window[1].stride > 1 &&
           shape_channels(kernel_input_shape(spec, 0)) < WIDEST_VECTOR;
}

static bool create_nhwc(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    return !is_miscomputed(spec) && create(spec, false, traits, state);
}

static void forward(void *state, const struct kernel_call *call)
{
    onednn_run(state, (void *[]){call->in[0].x, call->y, call->weights[0], call->weights[1]}, call);
}

static void backward(void *state, const struct kernel_call *call)
{
    onednn_run(state, (void *[]){call->in[0].dx, call->dy, call->weights[0]}, call);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    onednn_run(state, (void *[]){call->in[0].x, call->dy, NULL, NULL}, call);
}

const struct kernel conv_blocked_kernel = {"conv",
                                           "onednn-blocked",
                                           create_blocked,
                                           {forward, backward, weight_gradient},
                                           onednn_accumulate,
                                           {onednn_prepare, onednn_prepare},
                                           onednn_destroy};

const struct kernel conv_nhwc_kernel = {"conv",
                                        "onednn-nhwc",
                                        create_nhwc,
                                        {forward, backward, weight_gradient},
                                        onednn_accumulate,
                                        {onednn_prepare, onednn_prepare},
                                        onednn_destroy};
