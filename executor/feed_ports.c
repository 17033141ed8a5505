#include "executor/feed_ports.h"

#include "base/numbers.h"
#include "graph/ops/end.h"

#include <string.h>

/* Where the model does not tell, few values along the first axis and many along the others do. */
static bool has_channels_first(const struct unit *input, const struct shape *shape)
{
    if (*unit_input(input)->channels)
        return text_equal(unit_input(input)->channels, "first");
    return shape->rank == 3 && shape->dims[0] <= 4 && shape->dims[1] > 4 && shape->dims[2] > 4;
}

static struct data_port port_of(const struct graph *graph, int index)
{
    const struct unit *unit = &graph->units[index];
    const struct loss_settings *loss = unit_loss(unit);
    struct shape whole = unit->op->is_input ? shape_of(unit_input(unit)->shape) : *unit_shape(unit);
    const struct shape *shape = &whole;
    struct data_port port = {.dims = {shape->rank},
                             .is_target = !unit->op->is_input,
                             .unscaled = unit_input(unit)->unscaled,
                             .vocabulary = unit_input(unit)->vocabulary,
                             .takes_classes = loss->takes_classes,
                             .classifies = loss->classifies,
                             .probabilities = strstr(loss->function, "crossentropy") != NULL,
                             .ignores = loss->ignores,
                             .ignored_class = loss->ignored_class};
    for (int i = 0; i < shape->rank; i++)
        port.dims.at[i] = shape->dims[i];
    port.channels_first = !port.is_target && has_channels_first(unit, shape);
    return port;
}

struct data_run ports_run(const struct execution *execution, const struct unit *input)
{
    struct shape whole = shape_of(unit_input(input)->shape);
    size_t floats = unit_target_floats(input);
    int split = layout_split_of(&execution->plan->layout, comm_rank(execution->world));
    size_t first =
        MIN(unit_input(input)->slab_count ? floats * (size_t)split : 0, shape_elements(&whole));
    return (struct data_run){first, MIN(floats, shape_elements(&whole) - first)};
}

int ports_index(int input_count, const struct unit *unit)
{
    return unit_port(unit) + (unit->op->is_input ? 0 : input_count);
}

static struct data_port target_port_of(const struct graph *graph, int output)
{
    int u = graph_port_target(graph, output);
    struct data_port port = port_of(graph, u == NO_UNIT ? graph_port_unit(graph, true, output) : u);
    port.unused = u == NO_UNIT;
    return port;
}

static struct data_port weight_port_of(const struct graph *graph, int output)
{
    int u = graph_port_loss(graph, output);
    struct data_port port = {.is_target = true, .is_weight = true, .unused = u == NO_UNIT};
    if (u != NO_UNIT) {
        port.dims = port_of(graph, u).dims;
        if (unit_is_output(&graph->units[u]) && port.dims.rank)
            port.dims.at[--port.dims.rank] = 0;
    }
    return port;
}

struct data_port *ports_describe(const struct execution *execution, struct dataset_request *request)
{
    const struct graph *graph = execution->graph;
    const struct plan *plan = execution->plan;
    int inputs = request->input_count = graph_port_count(graph, false);
    int outputs = request->weight_count = graph_port_count(graph, true);
    request->port_count = inputs + 2 * outputs;
    struct data_port *ports = NEW(struct data_port, request->port_count);
    for (int p = 0; p < inputs; p++)
        ports[p] = port_of(graph, graph_port_unit(graph, false, p));
    for (int p = 0; p < outputs; p++) {
        ports[inputs + p] = target_port_of(graph, p);
        ports[inputs + outputs + p] = weight_port_of(graph, p);
    }
    int partition = layout_partition_of(&plan->layout, comm_rank(execution->world));
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        if (!unit_reads_data(unit) || unit_port(unit) == NO_PORT ||
            plan_partition_of(plan, u) != partition)
            continue;
        struct data_port *port = &ports[ports_index(inputs, unit)];
        if (unit->op->is_input)
            port->run = ports_run(execution, unit);
        port->needed = !unit->op->is_input || port->run.count;
        if (unit->op->is_loss)
            ports[ports_index(inputs, unit) + outputs].needed = true;
    }
    return ports;
}
