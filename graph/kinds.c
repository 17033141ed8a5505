/* What is derived from a whole graph: readers, gradients, kinds and its digest. */
#include "base/names.h"
#include "base/numbers.h"
#include "graph/graph.h"
#include "graph/rounding.h"

#include <stdlib.h>

/* The reader whose backward pass is the first to give the tensor a gradient, or NO_UNIT. */
static int first_giver(const struct graph *graph, int t)
{
    const struct tensor *tensor = graph->tensors[t];
    for (int r = tensor->reader_count - 1; r >= 0; r--)
        if (graph_passes_gradient(graph, t, tensor->readers[r]))
            return tensor->readers[r];
    return NO_UNIT;
}

/* Writing a gradient and adding to one take different times, so the signature tells them apart. */
static const char *gradient_mode(const struct graph *graph, int tensor, int reader)
{
    if (!graph_passes_gradient(graph, tensor, reader))
        return "none";
    return first_giver(graph, tensor) == reader ? "set" : "add";
}

static void write_settings(const struct unit *unit, struct text *text)
{
    if (unit->measured_as) {
        text_append(text, "%s%s", *unit->measured_as ? " " : "", unit->measured_as);
        return;
    }
    fields_write(unit->op->fields, unit->settings, text);
    fields_write(activation_fields, &unit->epilogue.activation, text);
    if (unit->frozen)
        text_append(text, " frozen=1");
}

/* Of the rules, only what changes the work. */
static void write_weight(const struct weight *weight, struct text *text)
{
    struct weight_rules rules = weight->rules;
    *rules.slices = '\0';
    rules.place = 0;
    text_append(text, " [%s", shape_text(&weight->shape).text);
    fields_write(weight_rule_fields, &rules, text);
    if (weight->slices.arrays || weight->slices.limit > 0)
        text_append(text, " slices=%d", weight->slices.arrays);
    text_append(text, "]");
}

static char *signature_of(const struct graph *graph, int u)
{
    const struct unit *unit = &graph->units[u];
    struct text text = {0};
    text_append(&text, "%s", unit_op_text(unit).text);
    for (int i = 0; i < unit_operand_count(unit); i++) {
        int tensor = unit_operand(unit, i);
        text_append(&text, " %s:%s", shape_text(graph_shape(graph, tensor)).text,
                    gradient_mode(graph, tensor, u));
    }
    text_append(&text, " ->");
    for (const struct tensor *out = unit->outputs; out < unit->outputs + unit->output_count; out++)
        text_append(&text, " %s%s", shape_text(&out->shape).text,
                    unit->needs_gradient && !out->needs_gradient ? ":none" : "");
    for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++)
        write_weight(&graph->weights[w], &text);
    write_settings(unit, &text);
    if (unit_uses_groups(unit))
        text_append(&text, " group=%d", graph_unit_group(graph, unit));
    if (unit_trains(unit) && !unit->needs_gradient)
        text_append(&text, " unreached");
    if (graph->precision != PRECISION_FLOAT32)
        text_append(&text, " %s", precision_names[graph->precision]);
    return text.chars;
}

static void find_kinds(struct graph *graph)
{
    while (graph->kind_count > 0)
        free(graph->kinds[--graph->kind_count].signature);
    struct names known = {0};
    for (int u = 0; u < graph->unit_count; u++) {
        char *signature = signature_of(graph, u);
        int kind = names_find(&known, signature);
        if (kind < 0) {
            kind = graph->kind_count;
            names_set(&known, signature, kind);
            *APPEND(graph->kinds, graph->kind_count) =
                (struct kind){.signature = heap_string(signature), .first_unit = u};
        }
        graph->units[u].kind = kind;
        graph->kinds[kind].unit_count++;
        free(signature);
    }
    names_free(&known);
}

/* Marks all that depends on a weight that trains. */
static void follow_weights(struct graph *graph, int u)
{
    struct unit *unit = &graph->units[u];
    unit->needs_gradient = unit_trains(unit);
    for (int i = 0; i < unit_operand_count(unit); i++) {
        struct tensor *operand = graph->tensors[unit_operand(unit, i)];
        numbers_insert(&operand->readers, &operand->reader_count, u);
        unit->needs_gradient |= operand->needs_gradient && !unit_stops_gradient(unit);
    }
    for (int i = 0; i < unit->output_count; i++) {
        unit->outputs[i].needs_gradient = unit->needs_gradient;
        unit->outputs[i].reader_count = 0;
    }
}

/* Unmarks what no gradient reaches. A unit that nothing reads is where gradients begin. */
static void follow_gradients(struct graph *graph, int u)
{
    struct unit *unit = &graph->units[u];
    if (unit_last_reader(unit) == NO_UNIT)
        return;
    unit->needs_gradient = false;
    for (int i = 0; i < unit->output_count; i++) {
        unit->outputs[i].needs_gradient = first_giver(graph, unit->first_output + i) != NO_UNIT;
        unit->needs_gradient |= unit->outputs[i].needs_gradient;
    }
}

static void choose_counting(struct graph *graph)
{
    int terms = 0;
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        terms += (unit->op->is_loss && !unit->stops_gradient) || unit->op->adds_to_loss;
    bool clips_slices = false; /* which cannot be scaled afterwards */
    for (int w = 0; w < graph->weight_count; w++)
        clips_slices |= graph->weights[w].slices.limit > 0;
    for (struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        if (unit->statistics.counts_rows)
            unit->statistics.always = terms > 1 || clips_slices;
}

void graph_finish(struct graph *graph, int norm_group)
{
    graph->norm_group = norm_group ? norm_group : WHOLE_BATCH;
    choose_counting(graph);
    for (int u = 0; u < graph->unit_count; u++)
        follow_weights(graph, u);
    for (int u = graph->unit_count - 1; u >= 0; u--)
        follow_gradients(graph, u);
    rounding_find(graph);
    find_kinds(graph);
}

uint64_t graph_digest(const struct graph *graph)
{
    if (graph->stored_digest)
        return graph->stored_digest;
    struct text text = {0};
    text_append(&text, "%s\n%s\n%s", graph->name ? graph->name : "",
                graph->notes ? graph->notes : "", graph->rewrites ? graph->rewrites : "");
    for (int l = 0; l < graph->layer_count; l++)
        text_append(&text, "\n%s\n%d", graph->layers[l].name, graph->layers[l].unit);
    for (int w = 0; w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        text_append(&text, "\n%s %d %d %s", weight->name, weight->layer, weight->original,
                    shape_text(&weight->shape).text);
        fields_write(initializer_fields, &weight->initializer, &text);
        fields_write(weight_rule_fields, &weight->rules, &text);
        if (weight->slab.length)
            text_append(&text, " slab %d %d", weight->slab.axis, weight->slab.length);
        text_append(&text, "%s%s", weight->frozen ? " frozen" : "",
                    weight->no_decay ? " no_decay" : "");
    }
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++) {
        text_append(&text, "\n%s %d %d %d", unit_op_text(unit).text, unit->layer, unit->stream,
                    unit->weight_count ? unit->first_weight : 0);
        write_settings(unit, &text);
        for (int i = 0; i < unit_operand_count(unit); i++)
            text_append(&text, " %d", unit_operand(unit, i));
    }
    for (int i = 0; i < graph->constant_count; i++)
        text_append(&text, " %a", graph->constants[i]);
    if (graph->splits)
        text_append(&text, "\nsplits %d", graph->splits);
    uint64_t hash = text_hash(TEXT_HASH_START, text.chars);
    free(text.chars);
    return hash >> 1;
}
