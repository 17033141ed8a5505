#include "executor/feed.h"

#include "base/random.h"

#include <inttypes.h>
#include <stdlib.h>

struct feed {
    const struct execution *execution;
    struct dataset *data;
    struct selection selection;
    bool shuffles;
};

static struct dataset_request request_of(const struct execution *execution)
{
    const struct graph *graph = execution->graph;
    const struct plan *plan = execution->plan;
    int partition = layout_partition_of(&plan->layout, comm_rank(execution->world));
    int *chunk_of = plan_chunk_map(plan, graph->unit_count);
    struct dataset_request request = {0};
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        struct sample_shape shape = {unit->shape.rank, unit->shape.dims};
        bool mine = plan->schedule.partition_of[chunk_of[u]] == partition;
        if (unit->op->is_input) {
            request.input = shape;
            request.needs_inputs |= mine;
        } else if (unit->op->is_loss) {
            request.output = shape;
            request.one_hot = !unit->settings.loss.takes_classes;
            request.needs_targets |= mine;
        }
    }
    free(chunk_of);
    return request;
}

struct feed *feed_open(const struct execution *execution, const struct data_options *options,
                       bool predicts, struct error *err)
{
    struct feed *feed = NEW(struct feed, 1);
    struct dataset_request request = request_of(execution);
    request.needs_targets &= !predicts;
    request.scaling = options && options->no_scale ? SCALE_BYTES_NEVER : SCALE_BYTES_AUTO;
    feed->execution = execution;
    feed->shuffles = options && !options->no_shuffle;
    feed->data = options ? dataset_open(options->path, &request, err)
                         : dataset_synthetic(&request, execution->recipe->batch);
    if (comm_agree(execution->world, feed->data != NULL, err))
        return feed;
    feed_close(feed);
    return NULL;
}

void feed_close(struct feed *feed)
{
    if (feed)
        dataset_close(feed->data);
    free(feed);
}

int64_t feed_samples(const struct feed *feed, enum split split)
{
    return split == SPLIT_VALIDATION ? 0 : dataset_samples(feed->data, split);
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    const struct feed *feed = batch->exchange.context;
    const struct selection *selection = &feed->selection;
    bool targets = unit->op->is_loss;
    size_t floats = targets ? unit_target_floats(unit) : shape_elements(&unit->shape);
    uint64_t key = random_key(batch->seed, RANDOM_SHUFFLE, (uint64_t)selection->epoch);
    for (int n = 0; n < batch->samples; n++, values += floats) {
        int64_t sample = selection->first + batch->first + n;
        if (selection->training && feed->shuffles)
            sample = random_permuted(key, sample, feed_samples(feed, selection->split));
        (targets ? dataset_target : dataset_input)(feed->data, selection->split, sample, values);
    }
}

struct exchange feed_select(struct feed *feed, const struct selection *selection)
{
    feed->selection = *selection;
    return (struct exchange){fetch, NULL, feed};
}

bool feed_check(const struct feed *feed, struct error *err)
{
    (void)feed, (void)err;
    return true;
}

void feed_announce(const struct feed *feed)
{
    progress_note(
        feed->execution->progress, "Data: %" PRId64 " training and %" PRId64 " test samples%s",
        feed_samples(feed, SPLIT_TRAIN), feed_samples(feed, SPLIT_TEST),
        dataset_scales_bytes(feed->data) ? "; its bytes are divided by 255 (--no-scale keeps them)"
                                         : "");
}
