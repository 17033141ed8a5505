/* Brings a model's outputs to rank 0. */
#include "executor/private.h"

#include "base/activity.h"
#include "base/numbers.h"
#include "graph/ops/end.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct model_output {
    int partition;
    size_t floats; /* of a sample */
    float *own;    /* this replica's share of a batch, on the ranks that compute it */
    size_t filled; /* of its floats */
};

struct predicting {
    struct stage *stage;
    struct exchange feed;
    struct model_output *outputs;
    int output_count;

    /* On rank 0. */
    struct predictions_sink sink;
    float *foreign; /* one micro-batch */
    bool ok;
};

static struct span span_of(const struct stage *stage, int samples, int replica, int micro)
{
    return layout_span(&stage->execution.plan->layout, samples, stage->group_size, replica, micro);
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    const struct predicting *predicting = batch->exchange.context;
    struct batch fed = *batch;
    fed.exchange = predicting->feed;
    fed.exchange.fetch(&fed, unit, values);
}

static void emit(const struct batch *batch, const struct unit *loss, const float *values)
{
    const struct predicting *predicting = batch->exchange.context;
    struct model_output *output = &predicting->outputs[unit_port(loss)];
    size_t floats = (size_t)batch->samples * output->floats;
    memcpy(output->own + output->filled, values, floats * sizeof(float));
    output->filled += floats;
}

static void find_outputs(struct predicting *predicting)
{
    const struct stage *stage = predicting->stage;
    const struct execution *execution = &stage->execution;
    const struct graph *graph = execution->graph;
    const struct plan *plan = execution->plan;
    size_t micro_samples = (size_t)span_of(stage, execution->recipe->batch, 0, 0).samples;
    size_t share = micro_samples * (size_t)plan->layout.micro_batches;
    size_t widest = 0;
    for (int u; (u = graph_port_unit(graph, true, predicting->output_count)) != NO_UNIT;) {
        struct model_output *output = APPEND(predicting->outputs, predicting->output_count);
        output->partition = plan_partition_of(plan, u);
        output->floats = shape_elements(unit_shape(&graph->units[u]));
        if (output->partition == stage->partition)
            output->own = heap_zeroed(share * output->floats, sizeof(float));
        widest = MAX(widest, output->floats);
    }
    if (comm_rank(execution->world) == 0)
        predicting->foreign = heap_zeroed(micro_samples * widest, sizeof(float));
}

/* Goes through the pools and their spans, so the samples stay in order. */
static void collect(struct predicting *predicting, int port, int samples, struct error *err)
{
    const struct stage *stage = predicting->stage;
    const struct layout *layout = &stage->execution.plan->layout;
    const struct comm *world = stage->execution.world;
    struct model_output *output = &predicting->outputs[port];
    int sharers = layout_norm_replicas(layout);
    float *own = output->own;
    output->filled = 0;
    for (int i = 0; i < layout->replicas * layout->micro_batches; i++) {
        int pool = i / sharers;
        int replica = pool / layout->micro_batches * sharers + i % sharers;
        int owner = layout_rank(layout, output->partition, replica * layout_splits(layout));
        struct span span = span_of(stage, samples, replica, pool % layout->micro_batches);
        size_t bytes = (size_t)span.samples * output->floats * sizeof(float);
        float *values = predicting->foreign;
        ACTIVITY("collecting predictions");
        if (owner == comm_rank(world)) {
            values = own;
            own += (size_t)span.samples * output->floats;
        }
        if (owner != 0 && comm_rank(world) == owner)
            comm_send(world, 0, values, bytes);
        if (owner != 0 && comm_rank(world) == 0)
            comm_receive(world, owner, values, bytes);
        if (comm_rank(world) == 0 && predicting->ok)
            predicting->ok =
                predicting->sink.write(predicting->sink.context, port, values, span.samples, err);
    }
}

static bool predict_batches(struct predicting *predicting, struct trainer *trainer,
                            enum split split, struct error *err)
{
    const struct stage *stage = &trainer->stage;
    const struct execution *execution = &stage->execution;
    int batch = execution->recipe->batch;
    int64_t samples = feed_samples(trainer->feed, split);
    struct step_result result = {0};
    for (int64_t first = 0; first < samples; first += batch) {
        if (result.stop) {
            error_set(err, STATUS_STOPPED, "stopped after %" PRId64 " of %" PRId64 " samples",
                      first, samples);
            return false;
        }
        struct selection selection = {
            .split = split, .first = first, .samples = (int)MIN(batch, samples - first)};
        predicting->feed = feed_select(trainer->feed, &selection);
        struct step_spec spec = {.exchange = {.fetch = fetch, .emit = emit, .context = predicting},
                                 .samples = selection.samples};
        if (!trainer_run_batch(trainer, spec, &result, err))
            return false;
        for (int port = 0; port < predicting->output_count; port++)
            collect(predicting, port, selection.samples, err);
        if (!comm_agree(execution->world, predicting->ok, err))
            return false;
        trainer_emit_step(trainer);
        progress_update(execution->progress, "%" PRId64 "/%" PRId64 " samples",
                        first + selection.samples, samples);
    }
    return true;
}

bool trainer_predict(struct trainer *trainer, enum split split, struct predictions_sink sink,
                     struct error *err)
{
    struct predicting predicting = {.stage = &trainer->stage, .sink = sink, .ok = true};
    find_outputs(&predicting);
    bool ok = predict_batches(&predicting, trainer, split, err);
    for (int port = 0; port < predicting.output_count; port++)
        free(predicting.outputs[port].own);
    free(predicting.outputs);
    free(predicting.foreign);
    return ok;
}
