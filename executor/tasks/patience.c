#include "executor/tasks/patience.h"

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

bool patience_check(const char *monitor, const struct graph *graph, const struct feed *feed,
                    struct error *err)
{
    const char *name = bare_name(monitor);
    bool judges = has_accuracy(graph);
    if (!text_equal(name, "loss") && !(judges && text_equal(name, "accuracy")))
        return error_input(err,
                           "there is no figure '%s' to stop early on; there are loss%s, and "
                           "the same after val_",
                           monitor, judges ? " and accuracy" : "");
    return name == monitor || feed_samples(feed, SPLIT_VALIDATION) ||
           error_input_coded(err, "no_validation", "stopping early on %s needs a validation set",
                             monitor);
}

struct best_record patience_after(struct best_record record, const struct run_epoch *epoch)
{
    const char *name = bare_name(record.monitor);
    bool validates = name != record.monitor;
    bool rises = text_equal(name, "accuracy");
    double figure = rises       ? validates ? epoch->validation_accuracy : epoch->accuracy
                    : validates ? epoch->validation_loss
                                : epoch->loss;
    bool better = rises ? figure > record.figure : figure < record.figure;
    record.waited++;
    if (record.epoch ? better : !isnan(figure)) {
        record.figure = figure;
        record.epoch = epoch->epoch;
        record.waited = 0;
    }
    return record;
}
