#include "executor/tasks/patience.h"

#include "executor/meter.h"
#include "graph/ops/end.h"

#include <math.h>
#include <string.h>

/* The name without its set, for which Keras's prefix and that of hpf's reports both stand. */
static const char *bare_name(const char *monitor)
{
    static const char *const prefixes[] = {"val_", "validation_"};
    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(monitor, prefixes[i]))
            return monitor + strlen(prefixes[i]);
    return monitor;
}

static bool has_accuracy(const struct graph *graph)
{
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++) {
        const struct loss_settings *loss = unit->settings;
        if (unit->op->is_loss && (loss->classifies || loss->judged))
            return true;
    }
    return false;
}

bool patience_check(const char *monitor, const struct execution *execution, const struct feed *feed,
                    struct error *err)
{
    const char *name = bare_name(monitor);
    bool judges = has_accuracy(execution->graph);
    bool rises = false;
    if (!text_equal(name, "loss") && !(judges && text_equal(name, "accuracy")) &&
        !meter_knows(execution, name, &rises))
        return error_input(err,
                           "there is no figure '%s' to stop early on; there are loss%s and the "
                           "run's metrics, and the same after val_",
                           monitor, judges ? ", accuracy" : "");
    return name == monitor || feed_samples(feed, SPLIT_VALIDATION) ||
           error_input_coded(err, "no_validation", "stopping early on %s needs a validation set",
                             monitor);
}

struct best_record patience_after(struct best_record record, const struct execution *execution,
                                  const struct trainer *trainer, int epoch)
{
    const char *name = bare_name(record.monitor);
    const char *split = split_names[name == record.monitor ? SPLIT_TRAIN : SPLIT_VALIDATION];
    bool rises = text_equal(name, "accuracy");
    meter_knows(execution, name, &rises);
    int count = 0;
    const struct run_metric *metrics = trainer_get_metrics(trainer, &count);
    double figure = NAN;
    for (const struct run_metric *m = metrics; m < metrics + count; m++)
        if (m->epoch == epoch && text_equal(m->split, split) && text_equal(m->name, name))
            figure = m->value;
    bool better = rises ? figure > record.figure : figure < record.figure;
    record.waited++;
    if (record.epoch ? better : !isnan(figure)) {
        record.figure = figure;
        record.epoch = epoch;
        record.waited = 0;
    }
    return record;
}
