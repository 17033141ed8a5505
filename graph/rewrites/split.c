#include "graph/ops/end.h"
#include "graph/ops/noise.h"
#include "graph/rewrites/private.h"
#include "graph/rewrites/splitter.h"

#include <stdlib.h>

#define WINDOWS "conv grouped_conv depthwise_conv max_pool average_pool"

/* The first that applies is taken. */
static const struct {
    const char *ops; /* NULL for any */
    split_rule *apply;
} rules[] = {
    {"input", split_input},
    {WINDOWS, split_window},
    {"transposed_conv", split_transposed},
    {"pad crop", split_margins},
    {"resize", split_resize},
    {"average_pool", split_mean},
    {"sum", split_sum},
    {"group_norm", split_group_norm},
    {"batch_norm depthwise_conv", split_channels},
    {NULL, split_local},
    {"dense conv", split_product},
    {"embedding", split_embedding},
    {"attention", split_attention},
};

/* A term of the loss that every rank computes must count once. */
static void add_gathered(const struct splitter *splitter)
{
    const struct unit *unit = splitter->unit;
    int *inputs = NEW(int, unit->input_count);
    for (int i = 0; i < unit->input_count; i++)
        inputs[i] = splitter_whole(splitter, unit->inputs[i]);
    void *settings = heap_copy(unit->settings, unit->op->settings_bytes, 1);
    if (unit->op->is_loss)
        ((struct loss_settings *)settings)->weight /= splitter->spec.splits;
    if (unit->op->adds_to_loss) {
        ((struct penalty_settings *)settings)->l1 /= splitter->spec.splits;
        ((struct penalty_settings *)settings)->l2 /= splitter->spec.splits;
    }
    splitter_keep_whole(splitter, splitter_copy(splitter, inputs, settings));
    free(settings);
    free(inputs);
}

static void add_unit(const struct splitter *splitter)
{
    const struct unit *unit = splitter->unit;
    struct graph *graph = splitter->graph;
    int first = graph->unit_count;
    bool done = unit_is(unit, "identity");
    for (int i = 0; !done && i < COUNT_OF(rules); i++)
        done = (!rules[i].ops || text_has_word(rules[i].ops, unit->op->name)) &&
               rules[i].apply(splitter);
    if (!done)
        add_gathered(splitter);
    for (int u = first; u < graph->unit_count; u++) {
        graph->units[u].layer = unit->layer;
        graph->units[u].stream = unit->stream;
    }
}

static void survey_tensors(const struct splitter *splitter)
{
    const struct graph *source = splitter->source;
    for (int t = 0; t < source->tensor_count; t++)
        splitter->holdings[t] =
            (struct holding){.whole = NO_TENSOR, .slab = NO_TENSOR, .only_in_slabs = true};
    for (int u = source->unit_count - 1; u >= 0; u--) {
        const struct unit *unit = &source->units[u];
        if (unit_is(unit, "identity"))
            continue;
        bool takes_slabs = split_keeps_rows(source, unit);
        for (int i = 0; i < unit->output_count; i++)
            takes_slabs &= splitter->holdings[unit->first_output + i].only_in_slabs;
        takes_slabs |=
            split_rows_of(source, unit, splitter->spec.splits) >= splitter->spec.least_rows;
        for (int i = 0; i < unit->input_count; i++) {
            struct holding *holding = splitter_holding(splitter, unit->inputs[i]);
            holding->reads++;
            holding->only_in_slabs &= takes_slabs;
        }
    }
}

static void name_layers(const struct splitter *splitter)
{
    struct graph *graph = splitter->graph;
    for (struct layer *layer = graph->layers; layer < graph->layers + graph->layer_count; layer++) {
        if (layer->unit == NO_UNIT)
            continue;
        const struct holding *holding =
            splitter_holding(splitter, splitter->source->units[layer->unit].first_output);
        layer->unit =
            graph->tensors[holding->slab == NO_TENSOR ? holding->whole : holding->slab]->unit;
    }
}

static struct graph split_units(const struct graph *source, struct split_spec spec)
{
    struct graph graph = graph_copy_without_units(source);
    struct splitter splitter = {.source = source,
                                .graph = &graph,
                                .spec = spec,
                                .holdings = NEW(struct holding, source->tensor_count),
                                .is_tied = NEW(bool, source->weight_count)};
    for (int w = 0; w < source->weight_count; w++)
        if (source->weights[w].original != w)
            splitter.is_tied[w] = splitter.is_tied[source->weights[w].original] = true;
    survey_tensors(&splitter);
    for (int u = 0; u < source->unit_count && !graph.failure; u++) {
        splitter.unit = &source->units[u];
        add_unit(&splitter);
    }
    if (!graph.failure)
        name_layers(&splitter);
    graph.splits = spec.splits;
    free(splitter.holdings);
    free(splitter.is_tied);
    return graph;
}

struct graph graph_split_samples(const struct graph *whole, struct split_spec spec)
{
    /* Padding that a window has taken over needs no exchange of its own. */
    struct graph padded = rewrite_copy(graph_source(whole), "padding");
    padded.precision = whole->precision;
    struct graph split = split_units(&padded, spec);
    graph_free(&padded);
    if (split.failure)
        return split;
    struct graph fused = rewrite_copy(&split, whole->rewrites ? whole->rewrites : "");
    graph_free(&split);
    struct graph source = graph_copy(graph_source(whole));
    fused.source = COPY(&source, 1);
    return fused;
}

bool graph_splits_weights(const struct graph *graph)
{
    for (int w = 0; w < graph->weight_count; w++)
        if (graph->weights[w].slab.length)
            return true;
    return false;
}
