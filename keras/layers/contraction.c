#include "keras/layers/contraction.h"

#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"

#include <string.h>

void labels_append(struct labels *labels, const char *more, size_t count)
{
    size_t length = strlen(labels->text);
    for (size_t i = 0; i < count && more[i] && length < MAX_LABELS; i++)
        labels->text[length++] = more[i];
    labels->text[length] = '\0';
}

int labels_count(const struct labels *labels)
{
    return (int)strlen(labels->text);
}

int labels_find(const struct labels *labels, char label)
{
    const char *found = strchr(labels->text, label);
    return found ? (int)(found - labels->text) : -1;
}

struct labels labels_filter(struct labels from, bool present, const struct labels *other)
{
    struct labels result = {""};
    for (const char *label = from.text; *label; label++)
        if ((labels_find(other, *label) >= 0) == present)
            labels_append(&result, label, 1);
    return result;
}

struct labels labels_join(struct labels a, const struct labels *b, const struct labels *c)
{
    labels_append(&a, b->text, MAX_LABELS);
    labels_append(&a, c->text, MAX_LABELS);
    return a;
}

int factor_length(const struct graph *graph, const struct factor *factor, char label)
{
    return graph_shape(graph, factor->tensor)->dims[labels_find(&factor->labels, label)];
}

static int64_t size_of(const struct graph *graph, const struct factor *factor,
                       const struct labels *labels)
{
    int64_t size = 1;
    for (const char *label = labels->text; *label; label++)
        size *= factor_length(graph, factor, *label);
    return size;
}

static int add_ordered(struct graph *graph, const struct factor *factor, struct labels wanted)
{
    int order[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < labels_count(&wanted); i++)
        order[i] = labels_find(&factor->labels, wanted.text[i]);
    return graph_permute(graph, factor->tensor, order);
}

/* As a stack of matrices. */
static int add_matrices(struct graph *graph, const struct factor *factor,
                        const struct labels *stack, const struct labels *rows,
                        const struct labels *columns)
{
    struct shape shape = {3,
                          {(int)size_of(graph, factor, stack), (int)size_of(graph, factor, rows),
                           (int)size_of(graph, factor, columns)}};
    return graph_reshape(graph, add_ordered(graph, factor, labels_join(*stack, rows, columns)),
                         shape);
}

/* Sums over the axes that neither `other` nor the result has. */
static void drop_lone_axes(struct graph *graph, struct factor *factor, const struct labels *other,
                           const struct labels *result)
{
    struct labels lone = labels_filter(labels_filter(factor->labels, false, other), false, result);
    int axes = 0;
    for (int i = 0; i < labels_count(&factor->labels); i++)
        axes |= (labels_find(&lone, factor->labels.text[i]) >= 0) << i;
    if (axes)
        factor->tensor = graph_reduce(graph, factor->tensor, "sum", axes, false);
    factor->labels = labels_filter(factor->labels, false, &lone);
}

/* Stretches the factor's axes of length 1 to the other's lengths. */
static bool match_lengths(struct graph *graph, struct factor *factor, const struct factor *other,
                          struct error *err)
{
    struct shape shape = *graph_shape(graph, factor->tensor);
    for (int i = 0; i < shape.rank; i++) {
        char label = factor->labels.text[i];
        int length =
            labels_find(&other->labels, label) < 0 ? 1 : factor_length(graph, other, label);
        if (length != 1 && shape.dims[i] != 1 && shape.dims[i] != length)
            return error_input(err, "it pairs an axis of %d with one of %d", shape.dims[i], length);
        shape.dims[i] = MAX(shape.dims[i], length);
    }
    factor->tensor = graph_broadcast(graph, factor->tensor, shape);
    return shape_check("operand", &shape, err) && graph_check(graph, err);
}

bool factor_contract(struct graph *graph, struct factor a, struct factor b, struct labels result,
                     struct error *err)
{
    if (!shape_check_rank((size_t)labels_count(&result), err))
        return false;
    if (*labels_filter(labels_filter(result, false, &a.labels), false, &b.labels).text)
        return error_input(err, "its result has an axis that no operand has");
    drop_lone_axes(graph, &a, &b.labels, &result);
    drop_lone_axes(graph, &b, &a.labels, &result);
    if (!match_lengths(graph, &a, &b, err) || !match_lengths(graph, &b, &a, err))
        return false;
    struct labels stack = labels_filter(labels_filter(result, true, &a.labels), true, &b.labels);
    struct labels rows = labels_filter(result, false, &b.labels);
    struct labels columns = labels_filter(result, false, &a.labels);
    struct labels inner = labels_filter(a.labels, false, &result);
    int64_t width = size_of(graph, &b, &columns);
    int64_t longest = MAX(size_of(graph, &a, &stack), size_of(graph, &a, &rows));
    if (!op_set_length(&(int){0}, MAX(MAX(longest, width), size_of(graph, &a, &inner)), err))
        return false;

    struct factor product = {.labels = labels_join(stack, &rows, &columns)};
    struct shape shape = {0};
    for (const char *label = product.labels.text; *label; label++)
        shape.dims[shape.rank++] =
            factor_length(graph, labels_find(&columns, *label) < 0 ? &a : &b, *label);
    int inputs[] = {add_matrices(graph, &a, &stack, &rows, &inner), NO_TENSOR};
    if (width == 1) {
        inputs[1] = add_matrices(graph, &b, &stack, &columns, &inner);
        int terms = graph_merge(graph, "multiply", inputs[0], inputs[1]);
        graph_reduce(graph, terms, "sum", 1 << 2, true);
    } else {
        inputs[1] = add_matrices(graph, &b, &stack, &inner, &columns);
        graph_matmul(graph, inputs[0], inputs[1]);
    }
    product.tensor = graph_reshape(graph, graph_newest(graph), shape);
    add_ordered(graph, &product, result);
    return graph_check(graph, err);
}
