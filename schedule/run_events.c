#include "schedule/run_events.h"

#include "base/numbers.h"

#include <math.h>

#define RUN(member) FIELD(struct run, member)

static const struct field begin_fields[] = {
    RUN(token),   RUN(plan_id), RUN(plan_token), RUN(created),           RUN(kind),
    RUN(command), RUN(data),    RUN(seed),       RUN(synchronous_sends), {0},
};
static const struct field hosts_fields[] = {
    RUN(cpu_model),
    RUN(oversubscribed),
    FIELD_AS("hpf_version", struct run, versions.hpf),
    FIELD_AS("onednn_version", struct run, versions.onednn),
    FIELD_AS("mpi_version", struct run, versions.mpi),
    FIELD_AS("simd", struct run, versions.simd),
    {0},
};
static const struct field start_fields[] = {
    RUN(resumed_at), RUN(total_steps), FIELD_AS("resumed_at", struct run, steps), {0}};
static const struct field reading_fields[] = {RUN(reading_s), {0}};
static const struct field step_fields[] = {RUN(steps), RUN(loss), RUN(first_step_s), {0}};
static const struct field path_fields[] = {RUN(checkpoint), RUN(output), {0}};
static const struct field score_fields[] = {RUN(test_loss), RUN(test_accuracy), {0}};
static const struct field timing_fields[] = {RUN(steps),       RUN(loss),         RUN(step_s),
                                             RUN(step_spread), RUN(images_per_s), {0}};
static const struct field adjustment_fields[] = {RUN(disturbed), RUN(adjusted_step_s), {0}};

static const struct field rank_fields[] = {
    FIELD(struct run_rank, partition), FIELD(struct run_rank, replica),
    FIELD(struct run_rank, host),      FIELD(struct run_rank, peak_bytes),
    FIELD(struct run_rank, probe_s),   {0},
};

const struct field run_epoch_fields[] = {
    FIELD(struct run_epoch, epoch),
    FIELD(struct run_epoch, steps),
    FIELD(struct run_epoch, seconds),
    FIELD(struct run_epoch, loss),
    FIELD(struct run_epoch, accuracy),
    FIELD(struct run_epoch, validation_loss),
    FIELD(struct run_epoch, validation_accuracy),
    FIELD(struct run_epoch, test_loss),
    FIELD(struct run_epoch, test_accuracy),
    {0},
};

const struct field run_metric_fields[] = {FIELD(struct run_metric, epoch),
                                          FIELD(struct run_metric, split),
                                          FIELD(struct run_metric, name),
                                          FIELD(struct run_metric, value),
                                          {0}};

json_t *run_epochs_json(const struct run_epoch *epochs, int count)
{
    json_t *list = json_array();
    for (int e = 0; e < count; e++)
        json_array_append_new(list, event_members(run_epoch_fields, &epochs[e]));
    return list;
}

void run_emit_begin(struct events events, const struct run *run)
{
    events_emit(events, "begin", event_members(begin_fields, run));
}

void run_emit_hosts(struct events events, const struct run *run)
{
    events_emit(events, "hosts", event_members(hosts_fields, run));
}

void run_emit_timing(struct events events, const struct run *run)
{
    json_t *members = event_members(timing_fields, run);
    json_t *times_s = json_array();
    for (int i = 0; i < run->time_count; i++)
        json_array_append_new(times_s, event_real(run->times_s[i]));
    json_object_set_new(members, "times_s", times_s);
    events_emit(events, "timing", members);
}

void run_emit_adjustment(struct events events, const struct run *run)
{
    events_emit(events, "adjustment", event_members(adjustment_fields, run));
}

void run_emit_reading(struct events events, double reading_s)
{
    events_emit(events, "reading",
                event_members(reading_fields, &(struct run){.reading_s = reading_s}));
}

void run_emit_start(struct events events, int64_t resumed_at, int64_t total_steps)
{
    struct run run = {.resumed_at = resumed_at, .steps = resumed_at, .total_steps = total_steps};
    events_emit(events, "start", event_members(start_fields, &run));
}

void run_emit_epoch(struct events events, const struct run_epoch *epoch)
{
    events_emit(events, "epoch", event_members(run_epoch_fields, epoch));
}

void run_emit_metric(struct events events, const struct run_metric *metric)
{
    events_emit(events, "metric", event_members(run_metric_fields, metric));
}

void run_emit_score(struct events events, double loss, double accuracy)
{
    struct run run = {.test_loss = loss, .test_accuracy = accuracy};
    events_emit(events, "score", event_members(score_fields, &run));
}

void run_emit_trace(struct events events, const struct action_list *actions)
{
    json_t *times_s = json_array();
    for (int i = 0; i < actions->count; i++)
        json_array_append_new(
            times_s, json_pack("[ff]", actions->actions[i].start_s, actions->actions[i].end_s));
    events_emit(events, "trace", json_pack("{so}", "times_s", times_s));
}

void run_emit_rank(struct events events, const struct run_rank *rank)
{
    json_t *members = event_members(rank_fields, rank);
    json_object_set_new(members, "cpus", json_string(rank->cpus));
    events_emit(events, "rank", members);
}

void run_emit_path(struct events events, const char *name, const char *path)
{
    events_emit(events, name, json_pack("{so}", name, event_text(path)));
}

static const struct field best_fields[] = {FIELD(struct run, best_epoch), {0}};

struct folding {
    struct run *run;
    struct work_end ending;
};

static void fold_start(struct run *run, const json_t *event)
{
    (void)event;
    run->started = true;
}

static void fold_score(struct run *run, const json_t *event)
{
    (void)event;
    run->tested = true;
}

static void fold_epoch(struct run *run, const json_t *event)
{
    struct run_epoch epoch = {0};
    event_read_members(event, run_epoch_fields, &epoch);
    *APPEND(run->epochs, run->epoch_count) = epoch;
    /* The loss that is known is then no longer the last step's. */
    if (epoch.steps > run->steps) {
        run->steps = epoch.steps;
        run->loss = NAN;
    }
}

static void fold_metric(struct run *run, const json_t *event)
{
    struct run_metric metric = {.value = NAN};
    event_read_members(event, run_metric_fields, &metric);
    run_metrics_set(&run->metrics, &run->metric_count, metric);
}

static void fold_timing(struct run *run, const json_t *event)
{
    const json_t *times_s = json_object_get(event, "times_s");
    for (size_t i = 0; i < json_array_size(times_s); i++)
        *APPEND(run->times_s, run->time_count) = json_number_value(json_array_get(times_s, i));
}

static void fold_trace(struct run *run, const json_t *event)
{
    const json_t *times_s = json_object_get(event, "times_s");
    struct action_list list = {0};
    for (size_t i = 0; i < json_array_size(times_s); i++) {
        const json_t *pair = json_array_get(times_s, i);
        *APPEND(list.actions, list.count) =
            (struct action){.start_s = json_number_value(json_array_get(pair, 0)),
                            .end_s = json_number_value(json_array_get(pair, 1))};
    }
    *APPEND(run->trace, run->trace_count) = list;
}

static void fold_rank(struct run *run, const json_t *event)
{
    struct run_rank rank = {.cpus = heap_string(json_text(event, "cpus", ""))};
    event_read_members(event, rank_fields, &rank);
    *APPEND(run->ranks, run->rank_count) = rank;
    run->peak_bytes = MAX(run->peak_bytes, rank.peak_bytes);
}

static const struct event_rule {
    const char *name;
    const struct field *fields;                         /* of the run, which it sets; or NULL */
    void (*fold)(struct run *run, const json_t *event); /* for anything else; or NULL */
} rules[] = {
    {"begin", begin_fields},
    {"hosts", hosts_fields},
    {"reading", reading_fields},
    {"start", start_fields, fold_start},
    {"step", step_fields},
    {"epoch", NULL, fold_epoch},
    {"metric", NULL, fold_metric},
    {"checkpoint", path_fields},
    {"output", path_fields},
    {"score", score_fields, fold_score},
    {"best", best_fields},
    {"timing", timing_fields, fold_timing},
    {"trace", NULL, fold_trace},
    {"rank", NULL, fold_rank},
    {"adjustment", adjustment_fields},
};

static void fold_event(void *context, const json_t *event)
{
    struct folding *folding = context;
    for (const struct event_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->fields && event_is(event, rule->name))
            event_read_members(event, rule->fields, folding->run);
        if (rule->fold && event_is(event, rule->name))
            rule->fold(folding->run, event);
    }
    work_end_fold(&folding->ending, event);
}

bool run_fold(const char *path, struct run *run, struct error *err)
{
    *run = (struct run){.loss = NAN};
    struct folding folding = {.run = run};
    if (!events_read(path, (struct events){.take = fold_event, .context = &folding}, err))
        return false;
    const struct error *error = &folding.ending.error;
    if (error->status == STATUS_STOPPED)
        run->status = RUN_STOPPED;
    else if (error->status != STATUS_OK)
        run_fail(run, error->message);
    else if (folding.ending.ended)
        run->status = RUN_DONE;
    return run->token || error_input(err, "%s does not hold the events of a run", path);
}
