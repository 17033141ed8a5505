/* Convolution by oneDNN, in the blocked layout and with channels last. Blocked is usually faster,
 * but very slow on some shapes, such as the weight gradient of an image smaller than the window. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "kernels/bias.h"
#include "kernels/caches.h"
#include "kernels/onednn.h"
#include "kernels/spatial/convolution.h"
#include "kernels/spatial/pointwise.h"

#include <stdlib.h>

/* The weight gradient takes the images of a call in sub-batches. The other passes have only the
 * last. */
struct conv_calls {
    struct onednn_call *each, *last;
    int earlier;               /* the sub-batches before the last */
    size_t x_floats, y_floats; /* in each of those */
    int threads;
    bool plain;
};

/* Tensors as hpf holds them, or as oneDNN is asked to take them. */
struct descs {
    onednn_desc x, weights, bias, y;
};

/* `x` and `y` are the channels in a block, as onednn_image takes them. */
struct forms {
    int x;
    dnnl_format_tag_t weights;
    int y;
    dnnl_data_type_t operands; /* of the two that a pass reads. It writes float32 */
};

static struct descs describe(const struct kernel_spec *spec, const struct convolution *conv,
                             struct forms forms, enum pass pass)
{
    dnnl_data_type_t types[PASS_COUNT] = {forms.operands, forms.operands, forms.operands};
    types[pass] = dnnl_f32; /* each tensor is found under the pass that writes it */
    const struct geometry *geometry = &conv->geometry;
    int samples = spec->samples;
    int ins = shape_channels(conv->x);
    int outs = shape_channels(conv->y);
    struct descs descs = {
        .x = onednn_image(geometry, geometry->in, samples, ins, forms.x, types[PASS_BACKWARD]),
        .y = onednn_image(geometry, geometry->out, samples, outs, forms.y, types[PASS_FORWARD])};
    dnnl_dims_t dims = {conv->groups};
    int rank = conv->groups > 1;
    dims[rank++] = outs / conv->groups;
    dims[rank++] = ins / conv->groups;
    for (int i = 3 - geometry->axes; i < 3; i++)
        dims[rank++] = geometry->window[i].size;
    dnnl_memory_desc_create_with_tag(&descs.weights, rank, dims, types[PASS_WEIGHT], forms.weights);
    if (unit_has_bias(spec->unit) && !conv->transposed && conv->pass == PASS_FORWARD)
        dnnl_memory_desc_create_with_tag(&descs.bias, 1, (dnnl_dims_t){outs}, dnnl_f32, dnnl_x);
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

static dnnl_format_tag_t weight_layout(const struct convolution *conv, int lanes)
{
    static const dnnl_format_tag_t plain[2][3] = {{dnnl_wio, dnnl_hwio, dnnl_dhwio},
                                                  {dnnl_wigo, dnnl_hwigo, dnnl_dhwigo}};
    if (!conv->has_blocked_weights)
        return plain[conv->groups > 1][conv->geometry.axes - 1];
    if (lanes == 4)
        return dnnl_OIhw4i4o;
    return lanes == 8 ? dnnl_OIhw8i8o : dnnl_OIhw16i16o;
}

static dnnl_primitive_desc_t choose_primitive(const struct kernel_spec *spec,
                                              const struct convolution *conv, struct forms forms,
                                              bool relu)
{
    struct descs asked = describe(spec, conv, forms, conv->pass);
    struct descs hinted = describe(spec, conv, forms, PASS_FORWARD);
    struct onednn_window w = onednn_window_of(&conv->geometry);
    const_dnnl_memory_desc_t weights = asked.weights;
    if (spec->largest && conv->pass != PASS_WEIGHT)
        weights = onednn_wanted(((const struct conv_calls *)spec->largest)->last, DNNL_ARG_WEIGHTS);
    dnnl_primitive_attr_t attributes = onednn_attributes(relu);
    dnnl_primitive_desc_t forward = NULL;
    dnnl_primitive_desc_t backward = NULL;
    dnnl_convolution_forward_primitive_desc_create(
        &forward, onednn_engine(), dnnl_forward_training, dnnl_convolution_direct, hinted.x,
        conv->pass == PASS_FORWARD ? weights : hinted.weights, hinted.bias, hinted.y, w.strides,
        w.gaps, w.before, w.after, attributes);
    if (forward && conv->pass == PASS_BACKWARD)
        dnnl_convolution_backward_data_primitive_desc_create(
            &backward, onednn_engine(), dnnl_convolution_direct, asked.x, weights, asked.y,
            w.strides, w.gaps, w.before, w.after, forward, attributes);
    if (forward && conv->pass == PASS_WEIGHT)
        dnnl_convolution_backward_weights_primitive_desc_create(
            &backward, onednn_engine(), dnnl_convolution_direct, asked.x, weights, asked.bias,
            asked.y, w.strides, w.gaps, w.before, w.after, forward, attributes);
    dnnl_primitive_attr_destroy(attributes);
    release(&asked);
    release(&hinted);
    if (conv->pass == PASS_FORWARD)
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
           onednn_bind(call, DNNL_ARG_DIFF_WEIGHTS, ONEDNN_GRADIENT, own->weights, traits);
}

/* For the spec's samples. Takes a scratch of its own size, from the start. */
static bool create_call(const struct kernel_spec *spec, const struct convolution *conv,
                        bool blocked, struct kernel_traits *traits, struct onednn_call **call)
{
    int lanes = spec->simd->lanes;
    struct forms held = {.x = traits->plain ? ONEDNN_CHANNELS_LAST : onednn_layout(conv->x, lanes),
                         .weights = weight_layout(conv, lanes),
                         .y = traits->plain ? ONEDNN_CHANNELS_LAST : onednn_layout(conv->y, lanes),
                         .operands = dnnl_f32};
    struct descs own = describe(spec, conv, held, conv->pass);
    /* Few input channels are the one case where the blocked kernels want separate planes. */
    int x_block = shape_channels(conv->x) < 4 ? ONEDNN_CHANNELS_FIRST : lanes;
    struct forms asked = {.x = blocked ? x_block : ONEDNN_CHANNELS_LAST,
                          .weights = dnnl_format_tag_any,
                          .y = blocked ? lanes : ONEDNN_CHANNELS_LAST,
                          .operands = onednn_operand_type(spec)};
    size_t other_bytes = traits->needs.scratch_bytes;
    traits->needs.scratch_bytes = 0;
    *call = onednn_create(
        choose_primitive(spec, conv, asked, traits->epilogue && spec->unit->epilogue.relu), traits);
    bool ok = (spec->precision == PRECISION_FLOAT32 || !onednn_is_reference(traits)) &&
              bind_arguments(*call, conv->pass, &own, traits);
    traits->needs.scratch_bytes = MAX(traits->needs.scratch_bytes, other_bytes);
    release(&own);
    return ok;
}

/* Threads usually share the images, and each has sums of its own. So more of them get more. */
static bool create_sub_batches(struct kernel_spec spec, struct convolution conv, bool blocked,
                               struct kernel_traits *traits, struct conv_calls *calls)
{
    enum { THREAD_PIXELS = CONVOLUTION_ONEDNN_PIXELS / 8 };
    int64_t pixels = convolution_image_pixels(&conv);
    if (pixels > CONVOLUTION_ONEDNN_PIXELS)
        return false;
    int64_t most = MIN(spec.threads * THREAD_PIXELS, CONVOLUTION_ONEDNN_PIXELS) / pixels;
    int images = spec.samples * conv.geometry.steps;
    int length = equal_part_length(images, (size_t)most);
    calls->earlier = divide_up(images, length) - 1;
    calls->x_floats = shape_elements(conv.x) / (size_t)conv.geometry.steps * (size_t)length;
    calls->y_floats = shape_elements(conv.y) / (size_t)conv.geometry.steps * (size_t)length;
    bias_reserve(&spec, &traits->needs);
    conv.geometry.steps = 1;
    spec.samples = images - calls->earlier * length;
    if (!create_call(&spec, &conv, blocked, traits, &calls->last))
        return false;
    if (spec.samples == length) {
        calls->each = calls->last;
        return true;
    }
    spec.samples = length;
    return create_call(&spec, &conv, blocked, traits, &calls->each);
}

/* What oneDNN 2.6 or 3.13 accepts, and then gets wrong. */
static bool is_miscomputed(const struct convolution *conv, bool blocked, enum precision precision)
{
    enum { WIDEST_VECTOR = 16 };
    const struct geometry *geometry = &conv->geometry;
    bool strided = false;
    bool overhangs = false;
    for (int i = 0; i < 3; i++) {
        const struct window_axis *axis = &geometry->window[i];
        strided |= axis->stride > 1;
        overhangs |= MAX((axis->size - 1) * axis->dilation + 1, axis->stride) > geometry->in[i];
    }
    bool rounds = precision == PRECISION_BF16;
    bool nhwc_1x1 = !blocked && geometry_taps(geometry) == 1;
    if (rounds && overhangs)
        return true;
    if (conv->pass == PASS_BACKWARD)
        return rounds && nhwc_1x1 && shape_channels(conv->y) / conv->groups % WIDEST_VECTOR;
    return conv->pass == PASS_WEIGHT &&
           ((rounds && geometry->window[0].stride > 1) ||
            (nhwc_1x1 && strided && shape_channels(conv->x) / conv->groups < WIDEST_VECTOR));
}

static bool create(const struct kernel_spec *spec, bool blocked, struct kernel_traits *traits,
                   void **state)
{
    struct convolution conv = convolution_of(spec);
    if (pointwise_is_joint(spec) || !onednn_takes_images(spec, &conv.geometry) ||
        is_miscomputed(&conv, blocked, spec->precision))
        return false;
    /* Steps join the batch, which they can do only with channels last. */
    traits->plain = conv.geometry.steps > 1;
    traits->epilogue = spec->pass == PASS_FORWARD && !conv.transposed &&
                       spec->unit->epilogue.residual == NO_TENSOR;
    struct conv_calls *calls = *state = NEW(struct conv_calls, 1);
    *calls = (struct conv_calls){.threads = spec->threads, .plain = traits->plain};
    if (spec->pass == PASS_WEIGHT)
        return create_sub_batches(*spec, conv, blocked, traits, calls);
    return create_call(spec, &conv, blocked, traits, &calls->last);
}

static void destroy(void *state)
{
    struct conv_calls *calls = state;
    if (calls->each != calls->last)
        onednn_destroy(calls->each);
    onednn_destroy(calls->last);
    free(calls);
}

static bool create_blocked(const struct kernel_spec *spec, struct kernel_traits *traits,
                           void **state)
{
    return create(spec, true, traits, state);
}

static bool create_nhwc(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    return create(spec, false, traits, state);
}

static void forward(void *state, const struct kernel_call *call)
{
    const struct conv_calls *calls = state;
    onednn_run(calls->last, (void *[]){call->in[0].x, call->y, call->weights[0], call->weights[1]},
               call);
}

static void backward(void *state, const struct kernel_call *call)
{
    const struct conv_calls *calls = state;
    onednn_run(calls->last, (void *[]){call->in[0].dx, call->dy, call->weights[0]}, call);
}

/* The last sub-batch's result stays in the scratch, for `accumulate`. */
static void run_sub_batches(const struct conv_calls *calls, const struct kernel_call *call,
                            float *x, float *dy)
{
    bias_gather(call, calls->plain, calls->threads);
    for (int i = 0; i < calls->earlier; i++, x += calls->x_floats, dy += calls->y_floats) {
        onednn_run(calls->each, (void *[]){x, dy, NULL}, call);
        onednn_accumulate(calls->each, call);
    }
    onednn_run(calls->last, (void *[]){x, dy, NULL}, call);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    run_sub_batches(state, call, call->in[0].x, call->dy);
}

static void transposed_forward(void *state, const struct kernel_call *call)
{
    const struct conv_calls *calls = state;
    onednn_run(calls->last, (void *[]){call->y, call->in[0].x, call->weights[0]}, call);
    bias_add(call, calls->plain);
}

static void transposed_backward(void *state, const struct kernel_call *call)
{
    const struct conv_calls *calls = state;
    onednn_run(calls->last, (void *[]){call->dy, call->in[0].dx, call->weights[0]}, call);
}

static void transposed_weight_gradient(void *state, const struct kernel_call *call)
{
    run_sub_batches(state, call, call->dy, call->in[0].x);
}

static void accumulate(void *state, const struct kernel_call *call)
{
    const struct conv_calls *calls = state;
    onednn_accumulate(calls->last, call);
}

static void prepare(void *state, const struct kernel_call *call)
{
    const struct conv_calls *calls = state;
    onednn_prepare(calls->last, call);
}

#define KERNEL(of, layout, prefix, suffix, reads)                                                  \
    {                                                                                              \
        .op = (of), .name = "onednn-" #layout suffix, .precision = (reads),                        \
        .create = create_##layout,                                                                 \
        .run = {prefix##forward, prefix##backward, prefix##weight_gradient},                       \
        .accumulate = accumulate, .each_step = {prepare, prepare}, .destroy = destroy              \
    }

const struct kernel conv_onednn_kernels[] = {
    KERNEL("conv", blocked, , "", PRECISION_FLOAT32),
    KERNEL("conv", nhwc, , "", PRECISION_FLOAT32),
    KERNEL("grouped_conv", blocked, , "", PRECISION_FLOAT32),
    KERNEL("grouped_conv", nhwc, , "", PRECISION_FLOAT32),
    KERNEL("transposed_conv", blocked, transposed_, "", PRECISION_FLOAT32),
    KERNEL("transposed_conv", nhwc, transposed_, "", PRECISION_FLOAT32),
    KERNEL("conv", blocked, , "-bf16", PRECISION_BF16),
    KERNEL("conv", nhwc, , "-bf16", PRECISION_BF16),
    KERNEL("grouped_conv", blocked, , "-bf16", PRECISION_BF16),
    KERNEL("grouped_conv", nhwc, , "-bf16", PRECISION_BF16),
    KERNEL("transposed_conv", blocked, transposed_, "-bf16", PRECISION_BF16),
    KERNEL("transposed_conv", nhwc, transposed_, "-bf16", PRECISION_BF16),
    {0},
};
