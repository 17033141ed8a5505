/* Merge layers, and arithmetic on tensors and numbers. */
#include "keras/layers/element.h"

#include <math.h>
#include <stdlib.h>

static void combine_with_number(struct graph *graph, const char *function, int input, double number,
                                bool number_first)
{
    if (text_equal(function, "add")) {
        graph_affine(graph, input, 1, number);
    } else if (text_equal(function, "subtract")) {
        graph_affine(graph, input, number_first ? -1 : 1, number_first ? number : -number);
    } else if (text_equal(function, "multiply")) {
        graph_affine(graph, input, number, 0);
    } else if (text_equal(function, "divide") && number_first) {
        graph_activation(graph, input,
                         &(struct activation_settings){"reciprocal",
                                                       .power = {.exponent = -1, .scale = number}});
    } else if (text_equal(function, "divide")) {
        graph_affine(graph, input, 1 / number, 0);
    } else if (text_equal(function, "maximum")) {
        graph_clip(graph, input, number, INFINITY);
    } else {
        graph_clip(graph, input, -INFINITY, number);
    }
}

bool element_combine(struct graph *graph, const char *function, struct element_operand first,
                     struct element_operand second, struct error *err)
{
    if (second.tensor == NO_TENSOR && second.number == 0 && text_equal(function, "divide"))
        return error_input(err, "it divides by zero");
    if (first.tensor == NO_TENSOR || second.tensor == NO_TENSOR) {
        bool number_first = first.tensor == NO_TENSOR;
        combine_with_number(graph, function, number_first ? second.tensor : first.tensor,
                            number_first ? first.number : second.number, number_first);
        return true;
    }
    graph_merge(graph, function, first.tensor, second.tensor);
    return graph_check(graph, err);
}

/* Keras 3 leaves masked steps out of products and extremes, by putting a neutral value there. */
static bool skips_masked(const struct keras_call *call)
{
    return !call->legacy && (text_equal(call->op, "multiply") || text_equal(call->op, "maximum") ||
                             text_equal(call->op, "minimum"));
}

/* A tensor, and its mask with a last axis, or NO_TENSOR. */
struct term {
    int tensor, mask;
};

static struct term term_at(const struct keras_call *call, int index)
{
    struct graph *graph = call->graph;
    struct term term = {call->inputs[index], skips_masked(call) ? call->masks[index] : NO_TENSOR};
    if (term.mask == NO_TENSOR)
        return term;
    term.mask = graph_add_last_axis(graph, term.mask);
    if (text_equal(call->op, "multiply"))
        term.tensor = graph_where(graph, term.mask, term.tensor, graph_scalar(graph, 1));
    return term;
}

static bool merge_terms(const struct keras_call *call, struct term *total, struct term term,
                        struct error *err)
{
    struct graph *graph = call->graph;
    bool is_extreme = text_equal(call->op, "maximum") || text_equal(call->op, "minimum");
    if (!element_combine(graph, text_equal(call->op, "average") ? "add" : call->op,
                         (struct element_operand){total->tensor},
                         (struct element_operand){term.tensor}, err))
        return false;
    int merged = graph_newest(graph);
    if (is_extreme && total->mask != NO_TENSOR)
        merged = graph_where(graph, total->mask, merged, term.tensor);
    if (is_extreme && term.mask != NO_TENSOR)
        merged = graph_where(graph, term.mask, merged, total->tensor);
    bool both = total->mask != NO_TENSOR && term.mask != NO_TENSOR;
    total->mask = both ? graph_merge(graph, "maximum", total->mask, term.mask) : NO_TENSOR;
    total->tensor = merged;
    return true;
}

static bool masks_fit(const struct keras_call *call, struct error *err)
{
    for (int i = 0; i < call->input_count; i++) {
        if (call->masks[i] == NO_TENSOR)
            continue;
        struct shape shape = *graph_shape(call->graph, call->inputs[i]);
        shape.rank--;
        if (!shape_equal(&shape, graph_shape(call->graph, call->masks[i])))
            return error_input(err, "the mask of its input %d does not fit that input", i + 1);
    }
    return true;
}

static bool read_merge(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    if (text_equal(call->op, "subtract") && call->input_count != 2)
        return error_input(err, "it needs 2 inputs, and is given %d", call->input_count);
    if (skips_masked(call) && !masks_fit(call, err))
        return false;
    struct term total = term_at(call, 0);
    for (int i = 1; i < call->input_count; i++)
        if (!merge_terms(call, &total, term_at(call, i), err))
            return false;
    if (text_equal(call->op, "multiply") && total.mask != NO_TENSOR)
        graph_merge(graph, "multiply", total.tensor, total.mask);
    else if (text_equal(call->op, "average"))
        graph_affine(graph, total.tensor, 1.0 / call->input_count, 0);
    else if (total.tensor != graph_newest(graph))
        graph_identity(graph, total.tensor);
    return true;
}

/* Steps that are joined bring their masks, and those without one all count. */
static void join_masks(const struct keras_call *call, int axis)
{
    struct graph *graph = call->graph;
    int *masks = COPY(call->masks, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        struct shape steps = *graph_shape(graph, call->inputs[i]);
        steps.rank = call->shape.rank - 1;
        if (masks[i] == NO_TENSOR)
            masks[i] = graph_broadcast(graph, graph_scalar(graph, 1), steps);
    }
    call->results->sets_mask = true;
    call->results->mask = graph_concatenate(graph, masks, call->input_count, axis);
    free(masks);
}

/* The row of the op, unlike the layer's, names one. */
static bool read_concatenate(const struct keras_call *call, struct error *err)
{
    int axis = 0;
    if (!element_read_axis(call, 1, &axis, err))
        return false;
    const json_t *listed = json_array_get(call->constants, 0);
    if (call->op && json_array_size(listed) > (size_t)call->input_count)
        return error_input(err, "it can join tensors only, and no constants");
    bool masked = false;
    for (int i = 0; i < call->input_count; i++)
        masked |= call->masks[i] != NO_TENSOR;
    bool joins_masks = masked && !call->op && axis < call->shape.rank - 1;
    if (joins_masks && !masks_fit(call, err))
        return false;
    if (joins_masks)
        join_masks(call, axis);
    graph_concatenate(call->graph, call->inputs, call->input_count, axis);
    return true;
}

#define MERGE(class, function) STEPWISE(class, merge, function, "", .merges = true)

const struct keras_class element_merge_classes[] = {
    MERGE("Add", "add"),
    MERGE("Subtract", "subtract"),
    MERGE("Multiply", "multiply"),
    MERGE("Average", "average"),
    MERGE("Maximum", "maximum"),
    MERGE("Minimum", "minimum"),
    STEPWISE("Concatenate", concatenate, NULL, "axis", .merges = true),
    OP("Concatenate", concatenate, "concatenate", "axis", .merges = true),
    {0},
};
