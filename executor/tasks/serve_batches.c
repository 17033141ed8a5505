/* The order "run": some consecutive batches of a data set, to train on, to score or to predict. */
#include "executor/tasks/serving.h"

#include "executor/capture.h"
#include "graph/ops/end.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct batches {
    char mode[16];
    int feed, split;
    int64_t first, epoch;
    char data[PATH_MAX];    /* to open as that feed first, or empty */
    char outputs[PATH_MAX]; /* the file to write them to, or empty */
    bool with_targets;
    int *sizes, count;

    struct capture capture;
    int steps;
    int64_t samples;
    double seconds;
    struct totals sums;
    json_t *output_losses; /* of each step in turn, if there are several outputs */
    int output_count;
};

static const struct field order_fields[] = {
    FIELD(struct batches, mode),
    FIELD(struct batches, feed),
    FIELD(struct batches, split),
    FIELD(struct batches, first),
    FIELD(struct batches, epoch),
    FIELD(struct batches, data),
    FIELD(struct batches, outputs),
    FIELD(struct batches, with_targets),
    {0},
};

static const struct field answer_fields[] = {
    FIELD(struct batches, steps),
    FIELD(struct batches, samples),
    FIELD(struct batches, seconds),
    FIELD_AS("loss", struct batches, sums.loss),
    FIELD_AS("correct", struct batches, sums.correct),
    FIELD_AS("judged", struct batches, sums.judged),
    {0},
};

/* It is read like the run's own, but whole and in order. */
static bool open_feed(struct serving *task, const struct batches *batches, struct error *err)
{
    struct data_options options = task->training.data;
    TEXT_SET(options.path, serving_path(task, batches->data).text);
    options.no_shuffle = true;
    options.validation_split = 0;
    options.split = 0;
    feed_close(task->feeds[batches->feed]);
    task->feeds[batches->feed] = feed_open(task->fitting.execution, &options, task->use, err);
    return task->feeds[batches->feed] != NULL;
}

static bool read_order(struct serving *task, const json_t *order, struct batches *batches,
                       struct error *err)
{
    event_read_members(order, order_fields, batches);
    const json_t *sizes = json_object_get(order, "sizes");
    int64_t end = batches->first;
    bool sound = batches->first >= 0 && batches->feed >= (*batches->data != '\0') &&
                 batches->feed < SERVED_FEEDS && batches->split >= 0 &&
                 batches->split < SPLIT_COUNT &&
                 (task->use != USE_PREDICT || text_equal(batches->mode, "predict")) &&
                 (task->use == USE_TRAIN || !text_equal(batches->mode, "train"));
    for (size_t i = 0; sound && i < json_array_size(sizes); i++) {
        int *size = APPEND(batches->sizes, batches->count);
        sound = json_whole(json_array_get(sizes, i), 1, size) &&
                *size <= task->fitting.execution->recipe->batch;
        end += *size;
    }
    if (sound && *batches->data && !open_feed(task, batches, err))
        return false;
    const struct feed *feed = sound ? task->feeds[batches->feed] : NULL;
    return (feed && end <= feed_samples(feed, (enum split)batches->split)) ||
           error_failed(err, "the caller ordered batches that the plan or the data does not have");
}

static bool prepare_sizes(struct serving *task, const struct batches *batches, struct error *err)
{
    struct fitting *fitting = &task->fitting;
    struct file_path path = serving_path(task, "resizing.hpf");
    fitting->unsound =
        !trainer_prepare_sizes(fitting->trainer, batches->sizes, batches->count, path.text,
                               weights_origin_source(&fitting->inputs.origin), err);
    return !fitting->unsound;
}

static struct selection selection_at(const struct batches *batches, int64_t done, int samples)
{
    return (struct selection){.split = (enum split)batches->split,
                              .first = batches->first + done,
                              .samples = samples,
                              .training = text_equal(batches->mode, "train"),
                              .epoch = batches->epoch};
}

static bool run_batch(struct serving *task, struct batches *batches, struct error *err)
{
    struct fitting *fitting = &task->fitting;
    struct trainer_batch batch = {
        .feed = task->feeds[batches->feed],
        .selection = selection_at(batches, batches->samples, batches->sizes[batches->steps]),
        .capture = *batches->outputs ? &batches->capture : NULL};
    struct trainer_requests requests = {.checkpoint = batch.selection.training &&
                                                      fitting_checkpoint_is_due(fitting)};
    struct step_report report;
    if (!trainer_run(fitting->trainer, &batch, requests, &report, err))
        return false;
    batches->steps++;
    batches->samples += report.samples;
    batches->seconds += report.seconds;
    totals_add(&batches->sums, report.totals);
    for (int port = 0; batches->output_count > 1 && port < batches->output_count; port++)
        json_array_append_new(batches->output_losses, event_real(report.output_losses[port]));
    if (batch.selection.training && !fitting_note_step(fitting, &report, err))
        return false;
    if (report.requests.stop)
        error_set(err, STATUS_STOPPED, "stopped before its caller had finished");
    return !report.requests.stop;
}

/* The file has each sample's number as an int64, and then the floats of the arrays. */
static bool write_outputs(const struct serving *task, const struct batches *batches,
                          const struct captured *arrays, struct error *err)
{
    struct file_path path = serving_path(task, batches->outputs);
    FILE *file = fopen(path.text, "we");
    struct selection selection = selection_at(batches, 0, 0);
    bool ok = file != NULL;
    for (int64_t n = 0; ok && n < batches->samples; n++) {
        int64_t sample = feed_sample_at(task->feeds[batches->feed], &selection, n);
        ok = fwrite(&sample, sizeof sample, 1, file) == 1;
    }
    for (int a = 0; ok && a < batches->output_count * CAPTURE_KINDS; a++) {
        size_t floats = arrays[a].floats * (size_t)batches->samples;
        ok = !floats || fwrite(arrays[a].values, sizeof(float), floats, file) == floats;
    }
    ok = (!file || fclose(file) == 0) && ok;
    return ok || error_failed(err, "cannot write %s: %s", path.text, strerror(errno));
}

static bool hand_over(const struct serving *task, struct batches *batches, json_t *answer,
                      struct error *err)
{
    const struct comm *world = task->orders.world;
    int count = batches->output_count * CAPTURE_KINDS;
    struct captured *arrays = NEW(struct captured, count);
    capture_gather(&batches->capture, world, arrays);
    bool ok =
        comm_agree(world, comm_rank(world) != 0 || write_outputs(task, batches, arrays, err), err);
    json_t *floats = json_array();
    for (int a = 0; a < count; a++) {
        json_array_append_new(floats, json_integer((json_int_t)arrays[a].floats));
        free(arrays[a].values);
    }
    json_object_set_new(answer, "floats", floats);
    free(arrays);
    return ok;
}

static void report_sums(const struct batches *batches, json_t *answer)
{
    json_object_update_new(answer, event_members(answer_fields, batches));
    json_object_set(answer, "output_losses", batches->output_losses);
}

bool serving_run(struct serving *task, const json_t *order, json_t *answer, struct error *err)
{
    const struct graph *graph = task->fitting.execution->graph;
    struct batches batches = {.output_count = graph_port_count(graph, true)};
    batches.output_losses = json_array();
    bool ok = read_order(task, order, &batches, err) && prepare_sizes(task, &batches, err);
    batches.capture = (struct capture){.graph = graph,
                                       .predicts = text_equal(batches.mode, "predict"),
                                       .with_targets = batches.with_targets};
    while (ok && batches.steps < batches.count)
        ok = run_batch(task, &batches, err);
    struct error later;
    bool handed = !*batches.outputs || hand_over(task, &batches, answer, ok ? err : &later);
    if (handed && batches.steps)
        report_sums(&batches, answer);
    free(batches.sizes);
    json_decref(batches.output_losses);
    return ok && handed;
}
