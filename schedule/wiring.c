#include "schedule/wiring.h"

#include <stdlib.h>

struct wiring wiring_empty(int chunk_count)
{
    struct wiring wiring = {.chunk_count = chunk_count};
    wiring.inputs = heap_zeroed((size_t)chunk_count, sizeof *wiring.inputs);
    wiring.outputs = heap_zeroed((size_t)chunk_count, sizeof *wiring.outputs);
    return wiring;
}

struct channel *wiring_connect(struct wiring *wiring, int from, int to, bool gradients)
{
    struct port *out = &wiring->outputs[from][gradients];
    struct port *in = &wiring->inputs[to][gradients];
    for (int i = 0; wiring->channels && i < out->count; i++)
        if (wiring->channels[out->channels[i]].to == to)
            return &wiring->channels[out->channels[i]];
    *APPEND(out->channels, out->count) = wiring->channel_count;
    *APPEND(in->channels, in->count) = wiring->channel_count;
    struct channel *channel = APPEND(wiring->channels, wiring->channel_count);
    *channel = (struct channel){.from = from, .to = to, .gradients = gradients};
    return channel;
}

static void add_tensor(struct channel *channel, const struct graph *graph, int tensor)
{
    if (channel->tensor_count && channel->tensors[channel->tensor_count - 1] == tensor)
        return;
    *APPEND(channel->tensors, channel->tensor_count) = tensor;
    channel->floats += shape_elements(graph_shape(graph, tensor));
    if (graph->tensors[tensor]->may_round)
        channel->roundable += shape_elements(graph_shape(graph, tensor));
}

struct wiring wiring_find(const struct graph *graph, const int *chunk_of, int chunk_count)
{
    struct wiring wiring = wiring_empty(chunk_count);
    for (int t = 0; t < graph->tensor_count; t++) {
        const struct tensor *tensor = graph->tensors[t];
        int writer = chunk_of[tensor->unit];
        for (int r = 0; r < tensor->reader_count; r++) {
            int reader = chunk_of[tensor->readers[r]];
            if (reader == writer)
                continue;
            add_tensor(wiring_connect(&wiring, writer, reader, false), graph, t);
            if (graph_passes_gradient(graph, t, tensor->readers[r]))
                add_tensor(wiring_connect(&wiring, reader, writer, true), graph, t);
        }
    }
    return wiring;
}

void wiring_free(struct wiring *wiring)
{
    for (int c = 0; c < wiring->channel_count; c++)
        free(wiring->channels[c].tensors);
    for (int c = 0; c < wiring->chunk_count; c++)
        for (int gradients = 0; gradients < 2; gradients++) {
            free(wiring->inputs[c][gradients].channels);
            free(wiring->outputs[c][gradients].channels);
        }
    free(wiring->channels);
    free(wiring->inputs);
    free(wiring->outputs);
    *wiring = (struct wiring){0};
}
