/* The trainer's values by name. */
#include "executor/private.h"

#include "schedule/run_events.h"

#include <math.h>

static void note(struct trainer *trainer, struct run_metric like, const char *name, double value)
{
    TEXT_SET(like.name, name);
    like.value = value;
    run_metrics_set(&trainer->metrics, &trainer->metric_count, like);
}

void trainer_note_scores(struct trainer *trainer, int epoch, enum split split, struct score score)
{
    if (!feed_samples(trainer->feed, split))
        return;
    struct run_metric like = {.epoch = epoch};
    TEXT_SET(like.split, split_names[split]);
    note(trainer, like, "loss", score.loss);
    if (!isnan(score.accuracy))
        note(trainer, like, "accuracy", score.accuracy);
    meter_read(trainer->meter, epoch && split == SPLIT_TRAIN ? TALLY_EPOCH : TALLY_EVALUATION, like,
               &trainer->metrics, &trainer->metric_count);
}

void trainer_emit_metrics(const struct trainer *trainer, int epoch)
{
    int first = trainer->metric_count;
    while (first > 0 && trainer->metrics[first - 1].epoch == epoch)
        first--;
    while (first < trainer->metric_count)
        run_emit_metric(trainer->stage.execution.events, &trainer->metrics[first++]);
}

bool trainer_report_scores(struct trainer *trainer, enum split split, struct score *score,
                           struct error *err)
{
    if (!trainer_evaluate(trainer, split, score, err))
        return false;
    trainer_note_scores(trainer, 0, split, *score);
    trainer_emit_metrics(trainer, 0);
    return true;
}

const struct run_metric *trainer_get_metrics(const struct trainer *trainer, int *count)
{
    *count = trainer->metric_count;
    return trainer->metrics;
}

json_t *trainer_save_metrics(const struct trainer *trainer)
{
    json_t *values = json_array();
    for (int m = 0; m < trainer->metric_count; m++)
        if (trainer->metrics[m].epoch <= trainer->state.epoch)
            json_array_append_new(values, event_members(run_metric_fields, &trainer->metrics[m]));
    return json_pack("{so so}", "values", values, "sums", meter_save(trainer->meter));
}

void trainer_restore_metrics(struct trainer *trainer, const json_t *saved)
{
    const json_t *values = json_object_get(saved, "values");
    for (size_t i = 0; i < json_array_size(values); i++) {
        struct run_metric metric = {0};
        event_read_members(json_array_get(values, i), run_metric_fields, &metric);
        run_metrics_set(&trainer->metrics, &trainer->metric_count, metric);
        run_emit_metric(trainer->stage.execution.events, &metric);
    }
    if (trainer->state.position > 0)
        meter_restore(trainer->meter, json_object_get(saved, "sums"));
}
