#include "executor/capture.h"

#include "base/activity.h"
#include "base/heap.h"
#include "graph/ops/end.h"

#include <stdlib.h>
#include <string.h>

/* Its floats follow it. */
struct piece {
    size_t array, first, samples, floats;
};

static void keep(const struct batch *batch, const struct unit *unit, enum capture_kind kind,
                 const float *values, size_t floats)
{
    if (batch->split)
        return; /* the first split has the same */
    struct capture *capture = batch->exchange.context;
    struct piece piece = {.array = (size_t)unit_port(unit) * CAPTURE_KINDS + kind,
                          .first = (size_t)(capture->first + batch->first),
                          .samples = (size_t)batch->samples,
                          .floats = floats};
    size_t bytes = piece.samples * floats * sizeof(float);
    size_t end = capture->size + sizeof piece + bytes;
    if (end > capture->room) {
        capture->room = end + capture->size;
        capture->pieces = heap_resize(capture->pieces, capture->room, 1);
    }
    memcpy(capture->pieces + capture->size, &piece, sizeof piece);
    memcpy(capture->pieces + end - bytes, values, bytes);
    capture->size = end;
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    const struct capture *capture = batch->exchange.context;
    struct batch fed = *batch;
    fed.exchange = capture->feed;
    fed.exchange.fetch(&fed, unit, values);
    if (capture->with_targets && !unit->op->is_input)
        keep(batch, unit, CAPTURE_TARGETS, values, unit_target_floats(unit));
}

static size_t weigh(const struct batch *batch, const struct unit *loss, float *weights)
{
    const struct capture *capture = batch->exchange.context;
    struct batch fed = *batch;
    fed.exchange = capture->feed;
    size_t floats = fed.exchange.weigh ? fed.exchange.weigh(&fed, loss, weights) : 0;
    if (capture->with_targets && floats)
        keep(batch, loss, CAPTURE_WEIGHTS, weights, floats);
    return floats;
}

static void emit(const struct batch *batch, const struct unit *output, const float *values)
{
    keep(batch, output, CAPTURE_VALUES, values, shape_elements(unit_shape(output)));
}

static void observe(const struct batch *batch, const struct unit *output, const float *values,
                    const float *mask)
{
    const struct capture *capture = batch->exchange.context;
    emit(batch, output, values);
    if (mask)
        keep(batch, output, CAPTURE_MASK, mask,
             shape_elements(graph_shape(capture->graph, output->inputs[1])));
}

struct exchange capture_batch(struct capture *capture, struct exchange feed, int samples)
{
    capture->feed = feed;
    capture->first = capture->samples;
    capture->samples += samples;
    return (struct exchange){.fetch = fetch,
                             .weigh = weigh,
                             .emit = capture->predicts ? emit : NULL,
                             .observe = observe,
                             .context = capture};
}

static void place_pieces(const struct capture *capture, struct captured *arrays)
{
    for (size_t at = 0; at < capture->size;) {
        struct piece piece;
        memcpy(&piece, capture->pieces + at, sizeof piece);
        struct captured *array = &arrays[piece.array];
        if (!array->values)
            *array =
                (struct captured){.floats = piece.floats,
                                  .values = NEW(float, (size_t)capture->samples *piece.floats)};
        size_t bytes = piece.samples * piece.floats * sizeof(float);
        memcpy(array->values + piece.first * piece.floats, capture->pieces + at + sizeof piece,
               bytes);
        at += sizeof piece + bytes;
    }
}

void capture_gather(struct capture *capture, const struct comm *world, struct captured *arrays)
{
    ACTIVITY("collecting predictions");
    size_t *sizes = comm_gather(world, &capture->size, sizeof *sizes);
    bool leads = comm_rank(world) == 0;
    if (leads)
        place_pieces(capture, arrays);
    else if (capture->size)
        comm_send(world, 0, capture->pieces, capture->size);
    for (int rank = 1; leads && rank < comm_size(world); rank++) {
        if (!sizes[rank])
            continue;
        capture->size = sizes[rank];
        capture->pieces = heap_resize(capture->pieces, capture->size, 1);
        comm_receive(world, rank, capture->pieces, capture->size);
        place_pieces(capture, arrays);
    }
    free(sizes);
    free(capture->pieces);
    *capture = (struct capture){0};
}
