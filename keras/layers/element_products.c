/* Dot, EinsumDense, and the ops Matmul and Einsum, as products of labelled factors. */
#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "keras/layers/contraction.h"
#include "keras/layers/element.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static struct labels step_labels(const struct keras_call *call)
{
    struct labels labels = {""};
    labels_append(&labels, "!#$%&", (size_t)call->step_axes);
    return labels;
}

static bool read_dot(const struct keras_call *call, struct error *err)
{
    static const char *const letters[] = {"abcde", "fghij"};
    struct graph *graph = call->graph;
    json_t *axes = element_argument(call, "axes", -1);
    bool normalizes = false;
    if (call->input_count != 2)
        return error_input(err, "it needs 2 inputs, and is given %d", call->input_count);
    if (json_is_array(axes) && json_array_size(axes) != 2)
        return error_input(err, "'axes' must be one axis, or one for each input");
    if (!json_read_flag(call->config, "normalize", &normalizes, err))
        return false;
    struct factor factors[2];
    struct labels result = step_labels(call);
    for (int i = 0; i < 2; i++) {
        int rank = graph_shape(graph, call->inputs[i])->rank;
        int axis = 0;
        if (!element_parse_axis(call, keras_item(axes, (size_t)i), rank, &axis, err))
            return false;
        factors[i] = (struct factor){call->inputs[i], step_labels(call)};
        for (int own = call->step_axes; own < rank; own++) {
            labels_append(&factors[i].labels, own == axis ? "k" : &letters[i][own], 1);
            labels_append(&result, &letters[i][own], own != axis);
        }
        if (normalizes)
            factors[i].tensor = element_add_unit_norm(graph, call->inputs[i], 1 << axis,
                                                      call->legacy ? 1e-6 : 1e-7);
    }
    if (!graph_check(graph, err))
        return false;
    if (factor_length(graph, &factors[0], 'k') != factor_length(graph, &factors[1], 'k'))
        return error_input(err, "it pairs an axis of %d with one of %d",
                           factor_length(graph, &factors[0], 'k'),
                           factor_length(graph, &factors[1], 'k'));
    if (!factor_contract(graph, factors[0], factors[1], result, err))
        return false;
    if (labels_count(&result) == call->step_axes)
        graph_add_last_axis(graph, graph_newest(graph));
    return true;
}

/* Reads a term of an equation, and moves past it. Its ellipsis stands for digits, which are matched
 * from the last: for `*elided` of them, or for what a term of `rank` axes leaves, if that is given.
 */
static bool parse_term(const char **equation, int rank, int *elided, struct labels *labels)
{
    static const char digits[] = "543210";
    const char *at = *equation;
    *equation += strcspn(at, ",-");
    int letters = 0;
    for (const char *c = at; c < *equation; c++)
        letters += isalpha((unsigned char)*c) != 0;
    int count = rank < 0 ? *elided : rank - letters;
    *labels = (struct labels){""};
    for (; at < *equation; at++) {
        if (isalpha((unsigned char)*at) && labels_find(labels, *at) < 0) {
            labels_append(labels, at, 1);
        } else if (text_starts_with(at, "...") && count >= 0 && count < (int)sizeof digits) {
            labels_append(labels, digits + strlen(digits) - count, (size_t)count);
            *elided = MAX(*elided, count);
            count = -1;
            at += 2;
        } else if (*at != ' ') {
            return false;
        }
    }
    return letters <= SHAPE_MAX_RANK + 1 && (rank < 0 || labels_count(labels) == rank);
}

static bool skip(const char **text, const char *start)
{
    bool found = text_starts_with(*text, start);
    *text += found ? strlen(start) : 0;
    return found;
}

/* Gives the two operands' labels and the result's. The ranks count the batch; -1 is unknown. Where
 * `batched`, the batch must come first, and its label makes way for those of the step axes. */
static bool parse_equation(const struct keras_call *call, const char *equation, const int ranks[2],
                           const bool batched[2], struct labels terms[3], struct error *err)
{
    const char *at = equation;
    int elided = 0;
    if (!parse_term(&at, ranks[0], &elided, &terms[0]) || !skip(&at, ",") ||
        !parse_term(&at, ranks[1], &elided, &terms[1]) || !skip(&at, "->") ||
        !parse_term(&at, -1, &elided, &terms[2]) || *at || !*terms[2].text)
        return error_input(err,
                           "the equation '%.60s' must fit its two operands, name its result, and "
                           "repeat no letter within a term",
                           equation);
    char batch = terms[2].text[0];
    for (int i = 0; i < 3; i++) {
        bool has_batch = i == 2 || batched[i];
        if (labels_find(&terms[i], batch) != (has_batch ? 0 : -1))
            return tensor_refuse_batch(err);
        struct labels own = step_labels(call);
        labels_append(&own, terms[i].text + 1, MAX_LABELS);
        terms[i] = has_batch ? own : terms[i];
    }
    return true;
}

/* TensorFlow's matmul can transpose its operands. */
static const char *matmul_equation(const struct keras_call *call, int second_rank)
{
    static const char *const equations[2][2] = {{"...mk,...kn->...mn", "...mk,...nk->...mn"},
                                                {"...km,...kn->...mn", "...km,...nk->...mn"}};
    bool first = json_is_true(element_argument(call, "transpose_a", -1));
    bool second = json_is_true(element_argument(call, "transpose_b", -1));
    return second_rank == 1 ? "...k,k->..." : equations[first][second];
}

/* Einsum, or Matmul, whose row names an op. */
static bool read_einsum(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    size_t first = json_is_string(json_array_get(call->constants, 0));
    const char *equation = json_string_value(element_argument(call, "subscripts", 0));
    if (call->input_count > 2 || json_array_size(call->constants) > first + 2)
        return error_input(err, "it has more than two operands");
    int tensors[2];
    int ranks[2];
    bool batched[2];
    for (int i = 0, next = 0; i < 2; i++) {
        json_t *constant = json_array_get(call->constants, first + (size_t)i);
        batched[i] = (!constant || json_is_null(constant)) && next < call->input_count;
        struct shape shape;
        float *values = NULL;
        if (!batched[i] && !element_parse_array(constant, &shape, &values, err))
            return false;
        tensors[i] = batched[i] ? call->inputs[next++] : graph_constant(graph, shape, values);
        ranks[i] = graph_shape(graph, tensors[i])->rank + (batched[i] ? 1 - call->step_axes : 0);
        free(values);
    }
    if (call->op)
        equation = matmul_equation(call, ranks[1]);
    struct labels terms[3];
    return parse_equation(call, equation ? equation : "", ranks, batched, terms, err) &&
           factor_contract(graph, (struct factor){tensors[0], terms[0]},
                           (struct factor){tensors[1], terms[1]}, terms[2], err);
}

/* EinsumDense: the labels of its input, kernel and output, and the output's shape. */
struct einsum_dense {
    struct labels terms[3];
    struct shape output;
};

static bool read_output_shape(const struct keras_call *call, const char *equation,
                              struct einsum_dense *dense, struct error *err)
{
    json_t *list = element_argument(call, "output_shape", -1);
    const struct labels *result = &dense->terms[2];
    size_t given = keras_item_count(list);
    size_t used = 0;
    bool ok = labels_count(result) <= SHAPE_MAX_RANK;
    for (const char *label = result->text; ok && *label; label++) {
        int place = labels_find(&dense->terms[0], *label);
        int *dim = &dense->output.dims[dense->output.rank++];
        *dim = place < 0 ? 0 : call->shape.dims[place];
        if (!isalpha((unsigned char)*label))
            continue;
        const json_t *item = keras_item(list, used);
        int wanted = *dim;
        used++;
        ok = (json_is_null(item) || json_whole(item, 1, &wanted)) && (place < 0 || wanted == *dim);
        *dim = wanted;
    }
    return (ok && used == given && shape_is_valid(&dense->output)) ||
           error_input(err, "'output_shape' does not fit the equation '%.60s'", equation);
}

static bool find_kernel_shape(const struct keras_call *call, const struct einsum_dense *dense,
                              struct shape *shape, struct error *err)
{
    *shape = (struct shape){0};
    for (const char *label = dense->terms[1].text; *label; label++) {
        int in = labels_find(&dense->terms[0], *label);
        int out = labels_find(&dense->terms[2], *label);
        if ((in < 0 && out < 0) || shape->rank == SHAPE_MAX_RANK)
            return error_input(err, "its kernel's axis '%c' has no length, or is one too many",
                               *label);
        shape->dims[shape->rank++] = in < 0 ? dense->output.dims[out] : call->shape.dims[in];
    }
    return shape_check("kernel", shape, err);
}

/* Where the kernel lies as a dense layer's does, the product is one, and may have the bias too.
 * False if it does not. */
static bool add_as_dense(const struct keras_call *call, const struct einsum_dense *dense,
                         const struct shape *bias, struct dense_settings *settings)
{
    const struct labels *terms = dense->terms;
    struct labels none = {""};
    struct labels rows = labels_filter(terms[0], false, &terms[1]);
    struct labels ins = labels_filter(terms[1], false, &terms[2]);
    struct labels outs = labels_filter(terms[1], false, &terms[0]);
    if (!text_equal(labels_join(rows, &ins, &none).text, terms[0].text) ||
        !text_equal(labels_join(ins, &outs, &none).text, terms[1].text) ||
        !text_equal(labels_join(rows, &outs, &none).text, terms[2].text) ||
        labels_count(&rows) == SHAPE_MAX_RANK)
        return false;
    int axis = labels_count(&rows);
    struct shape flat = shape_pick(&call->shape, shape_axes(0, axis), false);
    size_t row_count = shape_elements(&flat);
    size_t channels = shape_elements(&call->shape) / row_count;
    size_t units = shape_elements(&dense->output) / row_count;
    if (MAX(channels, units) > INT_MAX)
        return false;
    flat.dims[flat.rank++] = (int)channels;
    settings->units = (int)units;
    settings->bias = bias->rank > 0 && bias->rank == dense->output.rank - axis &&
                     shape_elements(bias) == (size_t)settings->units;
    graph_dense(call->graph, graph_reshape(call->graph, call->inputs[0], flat), settings);
    return true;
}

/* It spans the output from its first axis on, with a length of 1 for the axes that it skips. */
static bool find_bias_shape(const struct keras_call *call, const struct einsum_dense *dense,
                            struct shape *shape, struct error *err)
{
    int axes = 0;
    for (const char *label = json_text(call->config, "bias_axes", ""); *label; label++) {
        int place = labels_find(&dense->terms[2], *label);
        if (place < 0)
            return error_input(err, "'bias_axes' must be axes of its output");
        axes |= 1 << place;
    }
    struct shape spread = shape_pick(&dense->output, axes, true);
    *shape = shape_pick(&spread, axes | -axes, false);
    return true;
}

static bool read_einsum_dense(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    const char *equation = json_text(call->config, "equation", "");
    struct einsum_dense dense = {0};
    struct shape kernel;
    struct shape bias;
    if (!parse_equation(call, equation, (int[]){call->shape.rank + 1 - call->step_axes, -1},
                        (bool[]){true, false}, dense.terms, err) ||
        !read_output_shape(call, equation, &dense, err) ||
        !find_kernel_shape(call, &dense, &kernel, err) ||
        !find_bias_shape(call, &dense, &bias, err))
        return false;
    struct dense_settings settings = {0};
    bool is_dense = add_as_dense(call, &dense, &bias, &settings);
    if (!is_dense)
        graph_parameter(graph, kernel, false);
    if (!keras_read_weight(call, "kernel", kernel, "GlorotUniform", err) ||
        (settings.bias && !keras_read_weight(call, "bias", bias, "Zeros", err)))
        return false;
    if (is_dense)
        graph_reshape(graph, graph_newest(graph), dense.output);
    else if (!factor_contract(graph, (struct factor){call->inputs[0], dense.terms[0]},
                              (struct factor){graph_newest(graph), dense.terms[1]}, dense.terms[2],
                              err))
        return false;
    if (bias.rank > 0 && !settings.bias) {
        int product = graph_newest(graph);
        if (!tensor_add_parameter(call, bias, "bias", bias, "Zeros", err))
            return false;
        graph_merge(graph, "add", product, graph_newest(graph));
    }
    return keras_add_activation(call, graph_newest(graph), err);
}

const struct keras_class element_products_classes[] = {
    RESHAPING("Dot", dot, "axes normalize", .merges = true),
    RESHAPING("EinsumDense", einsum_dense, "equation output_shape activation bias_axes", ),
    OP("Matmul", einsum, "matmul", "transpose_a transpose_b", .merges = true),
    OP("Einsum", einsum, NULL, "subscripts", .merges = true),
    {0},
};
