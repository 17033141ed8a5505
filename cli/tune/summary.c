#include "cli/tune/summary.h"

#include "cli/report.h"

#include <stdlib.h>

static void print_table(const struct model *model)
{
    const struct graph *graph = &model->graph;
    size_t *parameters = NEW(size_t, graph->layer_count);
    for (int w = 0; w < graph->weight_count; w++)
        if (graph->weights[w].original == w)
            parameters[graph->weights[w].layer] += shape_elements(&graph->weights[w].shape);
    struct text_table table = {0};
    table_heading(&table, "layer|class|output|parameters|runs in unit");
    for (int l = 0; l < graph->layer_count; l++) {
        const struct layer *layer = &graph->layers[l];
        table_add(&table, "%s", layer->name);
        table_add(&table, "%s", layer->class_name);
        table_add(&table, "%s", shape_text(&layer->shape).text);
        table_add(&table, "%zu", parameters[l]);
        if (layer->unit == NO_UNIT)
            table_add(&table, "unused");
        else
            table_add(&table, "%d: %s", layer->unit, unit_op_text(&graph->units[layer->unit]).text);
    }
    report_table(&table, "lllrl");
    printf("%s, %s\n", text_count(model->layer_count, "layer", "layers").text,
           text_count(graph_parameters(graph), "parameter", "parameters").text);
    free(parameters);
}

void summary_print(const struct model *model, bool json)
{
    if (json)
        report_json(json_pack("{ss si sI}", "model", model->graph.name, "layers",
                              model->layer_count, "parameters",
                              (json_int_t)graph_parameters(&model->graph)));
    else
        print_table(model);
}
