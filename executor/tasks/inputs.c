#include "executor/tasks/inputs.h"

#include "executor/meter.h"
#include "executor/outputs/outputs.h"
#include "executor/weights_files.h"

#include <stdlib.h>

static bool open_weights(struct task_inputs *inputs, struct task_sources sources, struct error *err)
{
    struct weights_origin *origin = &inputs->origin;
    return weights_origin_open(origin, sources.weights, err) &&
           (!*sources.save || !origin->file ||
            !origin->file->calls->would_be_replaced(origin->file, sources.save) ||
            error_input_coded(err, "replaces_weights",
                              "will not overwrite %s, which has the initial weights",
                              sources.save));
}

bool inputs_check_inference(const struct graph *graph, struct error *err)
{
    bool *measured = NEW(bool, graph->weight_count);
    const struct unit *reader = NULL;
    for (int pass = 0; pass < 2; pass++)
        for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count;
             unit++) {
            if (!unit->op->uses_groups || !unit->weight_count)
                continue;
            int variance = graph->weights[unit->first_weight + unit->weight_count - 1].original;
            bool always = unit->statistics.always && !unit->frozen;
            measured[variance] |= always;
            reader = measured[variance] && !always ? unit : reader;
        }
    free(measured);
    return !reader ||
           error_input(err,
                       "layer '%s' is called both with and without training=True, so Keras's "
                       "evaluation would change the moving statistics that it reads; hpf can train "
                       "this model, but not validate, evaluate or predict",
                       graph->layers[reader->layer].name);
}

bool inputs_open(struct task_inputs *inputs, struct task_sources sources, struct error *err)
{
    const struct execution *execution = inputs->execution;
    const struct comm *world = execution->world;
    bool leads = comm_rank(world) == 0;
    inputs->origin = (struct weights_origin){.execution = execution};
    /* The trainer would refuse unsuitable metrics too, but only after the data has been read. */
    struct meter *meter = meter_create(execution, err);
    if (!meter)
        return false;
    meter_destroy(meter);
    bool writable = !leads || !*sources.save ||
                    outputs_check_save(execution, sources.save, sources.data->path, err);
    if (!comm_agree(world, writable, err))
        return false;
    inputs->feed = feed_open(execution, sources.data, sources.use, err);
    if (!inputs->feed)
        return false;
    bool infers = sources.use != USE_TRAIN || feed_samples(inputs->feed, SPLIT_VALIDATION) ||
                  feed_samples(inputs->feed, SPLIT_TEST);
    if (infers && !inputs_check_inference(graph_source(execution->graph), err))
        return false;
    feed_announce(inputs->feed);
    return comm_agree(world, !leads || open_weights(inputs, sources, err), err);
}

void inputs_close(struct task_inputs *inputs)
{
    weights_origin_close(&inputs->origin);
    feed_close(inputs->feed);
}

/* Of an optimizer's state that comes with the weights, if the plan's optimizer can go on with it.
 */
static int64_t steps_of_saved_state(const struct task_inputs *inputs)
{
    struct optimizer_state saved = weights_origin_state(&inputs->origin);
    if (!saved.steps || inputs->fresh_optimizer || comm_rank(inputs->execution->world) != 0)
        return 0;
    bool fits = optimizer_shares_state(&inputs->execution->recipe->optimizer, &saved.optimizer);
    if (fits)
        progress_note(inputs->execution->progress, "Optimizer: goes on after %s",
                      text_count(saved.steps, "saved step", "saved steps").text);
    else
        progress_note(inputs->execution->progress, "Optimizer: starts afresh, since the saved "
                                                   "state is of another one, or of other layers");
    return fits ? saved.steps : 0;
}

bool inputs_give_weights(const struct task_inputs *inputs, struct trainer *trainer, bool with_state,
                         struct error *err)
{
    bool drawn = weights_origin_is_drawn(&inputs->origin);
    comm_broadcast(inputs->execution->world, &drawn, sizeof drawn);
    if (drawn) {
        trainer_initialize_weights(trainer);
        return true;
    }
    struct weights_source source = weights_origin_source(&inputs->origin);
    struct trainer_state state = *trainer_get_state(trainer);
    int64_t steps = steps_of_saved_state(inputs);
    comm_broadcast(inputs->execution->world, &steps, sizeof steps);
    state.earlier_steps += steps;
    trainer_set_state(trainer, &state);
    source.with_state = with_state || steps > 0;
    return trainer_set_weights(trainer, &source, err);
}

struct execution inputs_on_one_rank(const struct execution *execution, struct whole_plan *whole)
{
    *whole = (struct whole_plan){.chunk = {.unit_count = execution->graph->unit_count}};
    whole->plan = (struct plan){
        .layout = {.partitions = 1, .replicas = 1, .micro_batches = 1, .threads = 1, .hosts = 1},
        .chunks = &whole->chunk,
        .schedule = {
            .partitions = 1, .chunks = 1, .micro_batches = 1, .partition_of = &whole->partition}};
    struct execution alone = *execution;
    alone.plan = &whole->plan;
    return alone;
}
