/* Dense layers in bfloat16 by oneDNN's matmul primitive, which has kernels for AMX. Reorders round
 * its two operands. Its result is float32, and is added straight to a weight gradient. */
#include "graph/ops/conv.h"
#include "kernels/bias.h"
#include "kernels/linear.h"
#include "kernels/onednn.h"

#include <stdlib.h>

/* oneDNN may add a sum's terms one by one, so longer weight gradients are left to other kernels. */
enum { MOST_ROWS = 1 << 16 };

struct matmul {
    struct onednn_call *call;
    int threads;
};

/* c = a b, where a has m rows and b has n columns. */
struct matmul_form {
    dnnl_dim_t m, depth, n;
    dnnl_format_tag_t a_order, b_order;
    enum onednn_role b_role;
};

static struct matmul_form form_of(const struct kernel_spec *spec)
{
    const struct shape *y = unit_shape(spec->unit);
    dnnl_dim_t rows = spec->samples * (dnnl_dim_t)shape_pixels(y);
    dnnl_dim_t ins = shape_channels(kernel_input_shape(spec, 0));
    dnnl_dim_t outs = shape_channels(y);
    bool transposed = unit_is_transposed_dense(spec->unit);
    dnnl_dim_t depth = linear_is_reversed(spec) ? outs : ins;
    dnnl_dim_t n = linear_is_reversed(spec) ? ins : outs;
    if (spec->pass == PASS_WEIGHT)
        return (struct matmul_form){.m = depth,
                                    .depth = rows,
                                    .n = n,
                                    .a_order = dnnl_ba,
                                    .b_order = dnnl_ab,
                                    .b_role = ONEDNN_READ};
    bool mirrored = transposed != (spec->pass == PASS_BACKWARD);
    return (struct matmul_form){.m = rows,
                                .depth = depth,
                                .n = n,
                                .a_order = dnnl_ab,
                                .b_order = mirrored ? dnnl_ba : dnnl_ab,
                                .b_role = ONEDNN_WEIGHTS};
}

static onednn_desc describe(dnnl_dim_t rows, dnnl_dim_t columns, dnnl_data_type_t type,
                            dnnl_format_tag_t order)
{
    onednn_desc desc = NULL;
    dnnl_memory_desc_create_with_tag(&desc, 2, (dnnl_dims_t){rows, columns}, type, order);
    return desc;
}

static dnnl_primitive_desc_t choose_primitive(const struct kernel_spec *spec,
                                              struct matmul_form form,
                                              const_dnnl_memory_desc_t bias,
                                              const_dnnl_memory_desc_t c, bool relu)
{
    onednn_desc a = describe(form.m, form.depth, onednn_operand_type(spec), form.a_order);
    onednn_desc b = describe(form.depth, form.n, onednn_operand_type(spec), dnnl_format_tag_any);
    const_dnnl_memory_desc_t weights = b;
    if (spec->largest && spec->pass != PASS_WEIGHT)
        weights = onednn_wanted(((const struct matmul *)spec->largest)->call, DNNL_ARG_WEIGHTS);
    dnnl_primitive_attr_t attributes = onednn_attributes(relu);
    if (spec->pass == PASS_WEIGHT)
        onednn_add_to_result(attributes);
    dnnl_primitive_desc_t primitive = NULL;
    dnnl_matmul_primitive_desc_create(&primitive, onednn_engine(), a, weights, bias, c, attributes);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_memory_desc_destroy(a);
    dnnl_memory_desc_destroy(b);
    return primitive;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct matmul_form form = form_of(spec);
    if (spec->pass == PASS_WEIGHT && form.depth > MOST_ROWS)
        return false;
    bool forward = spec->pass == PASS_FORWARD;
    traits->plain = true;
    traits->epilogue = forward && spec->unit->epilogue.residual == NO_TENSOR;
    onednn_desc a = describe(form.m, form.depth, dnnl_f32, form.a_order);
    onednn_desc b = describe(form.depth, form.n, dnnl_f32, form.b_order);
    onednn_desc c = describe(form.m, form.n, dnnl_f32, dnnl_ab);
    onednn_desc row = describe(1, form.n, dnnl_f32, dnnl_ab);
    const_dnnl_memory_desc_t bias = forward && unit_has_bias(spec->unit) ? row : NULL;
    struct onednn_call *call = onednn_create(
        choose_primitive(spec, form, bias, c, traits->epilogue && spec->unit->epilogue.relu),
        traits);
    *state = COPY((&(struct matmul){call, spec->threads}), 1);
    bool ok = !onednn_is_reference(traits) &&
              onednn_bind(call, DNNL_ARG_SRC, ONEDNN_READ, a, traits) &&
              onednn_bind(call, DNNL_ARG_WEIGHTS, form.b_role, b, traits) &&
              onednn_bind(call, DNNL_ARG_DST, ONEDNN_WRITE, c, traits) &&
              (!bias || onednn_bind(call, DNNL_ARG_BIAS, ONEDNN_READ, bias, traits));
    bias_reserve(spec, &traits->needs);
    dnnl_memory_desc_destroy(a);
    dnnl_memory_desc_destroy(b);
    dnnl_memory_desc_destroy(c);
    dnnl_memory_desc_destroy(row);
    return ok;
}

static struct onednn_call *call_of(const struct matmul *matmul)
{
    return matmul->call;
}

static void destroy(void *state)
{
    onednn_destroy(call_of(state));
    free(state);
}

static void forward(void *state, const struct kernel_call *call)
{
    onednn_run(call_of(state),
               (void *[]){call->in[0].x, call->weights[0], call->y, call->weights[1]}, call);
}

static void backward(void *state, const struct kernel_call *call)
{
    onednn_run(call_of(state), (void *[]){call->dy, call->weights[0], call->in[0].dx}, call);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    const struct matmul *matmul = state;
    bias_gather(call, true, matmul->threads);
    struct linear linear = linear_describe(call, PASS_WEIGHT);
    onednn_run(matmul->call, (void *[]){linear.in.values, linear.out.values, call->gradients[0]},
               call);
}

static void prepare(void *state, const struct kernel_call *call)
{
    onednn_prepare(call_of(state), call);
}

const struct kernel dense_matmul_kernels[] = {
    {.op = "dense",
     .name = "onednn-bf16",
     .precision = PRECISION_BF16,
     .create = create,
     .run = {forward, backward, weight_gradient},
     .each_step = {prepare, prepare},
     .destroy = destroy},
    {0},
};
