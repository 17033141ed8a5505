#include "executor/feed.h"

#include "base/numbers.h"
#include "base/printable.h"
#include "base/process.h"
#include "base/random.h"
#include "executor/feed_ahead.h"
#include "executor/feed_crew.h"
#include "executor/feed_ports.h"
#include "graph/ops/end.h"
#include "kernels/threads.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* A larger array stays in a file, where the ranks of a host share the page cache's one copy. */
static const size_t held_bytes = 8 * MIB;

struct feed {
    const struct execution *execution;
    struct dataset *data;
    int input_count, group_size;
    bool shuffles, decodes;
    struct selection selection;
    struct ahead *ahead;
    struct stretch *next;                /* for each micro-batch */
    struct dataset_scratch **workspaces; /* for each thread */
    int threads;
    bool failed;
    struct error failure;
};

struct feed *feed_open(const struct execution *execution, const struct data_options *options,
                       enum data_use use, struct error *err)
{
    struct feed *feed = NEW(struct feed, 1);
    feed->execution = execution;
    struct dataset_request request = {
        .use = use, .seed = execution->seed, .held_bytes = held_bytes};
    struct data_port *ports = ports_describe(execution, &request);
    feed->input_count = request.input_count;
    request.ports = ports;
    if (options)
        request.options = *options;
    feed->data = options ? crew_open_dataset(execution, &request, err)
                         : dataset_synthetic(&request, execution->recipe->batch);
    free(ports);
    if (!feed->data) {
        free(feed);
        return NULL;
    }
    feed->group_size = graph_group_size(execution->graph);
    feed->shuffles = options && !options->no_shuffle;
    feed->decodes = dataset_decodes(feed->data);
    int micro_batches = execution->plan->layout.micro_batches;
    feed->next = NEW(struct stretch, micro_batches);
    feed->ahead = dataset_reads_files(feed->data) ? ahead_start(feed->data, micro_batches) : NULL;
    feed->threads = omp_get_max_threads();
    feed->workspaces = NEW(struct dataset_scratch *, feed->threads);
    for (int thread = 0; thread < feed->threads; thread++)
        feed->workspaces[thread] = dataset_scratch_create(feed->data);
    return feed;
}

void feed_close(struct feed *feed)
{
    if (!feed)
        return;
    ahead_stop(feed->ahead);
    free(feed->next);
    for (int thread = 0; thread < feed->threads; thread++)
        free(feed->workspaces[thread]);
    free(feed->workspaces);
    dataset_close(feed->data);
    free(feed);
}

int64_t feed_samples(const struct feed *feed, enum split split)
{
    return dataset_samples(feed->data, split);
}

enum split feed_scored_split(const struct feed *feed)
{
    if (feed_samples(feed, SPLIT_TEST))
        return SPLIT_TEST;
    return feed_samples(feed, SPLIT_VALIDATION) ? SPLIT_VALIDATION : SPLIT_TRAIN;
}

static struct stretch stretch_of(const struct feed *feed, const struct selection *selection,
                                 int first, int count)
{
    return (struct stretch){
        selection->split, selection->first + first, count, selection->training && feed->shuffles,
        random_key(feed->execution->seed, RANDOM_SHUFFLE, (uint64_t)selection->epoch)};
}

typedef bool reader(const struct dataset *dataset, struct dataset_scratch *scratch, int port,
                    const struct pick *pick, float *values, struct error *err);

int64_t feed_sample_at(const struct feed *feed, const struct selection *selection, int64_t index)
{
    struct stretch stretch = stretch_of(feed, selection, 0, selection->samples);
    return stretch_sample(&stretch, feed->data, index);
}

/* Few large samples are read in a part for each thread. */
static int count_parts(const struct feed *feed, int port, int samples, size_t floats)
{
    bool even = samples % feed->threads == 0 || samples >= 8 * feed->threads;
    return !even && threads_pay_off(floats) &&
                   dataset_divides(feed->data, port, feed->selection.split,
                                   feed->selection.training)
               ? feed->threads
               : 1;
}

/* Samples that cannot be read become zeros, which every kernel accepts, until feed_check. */
static void read_batch(const struct batch *batch, reader *read, int port, float *values,
                       size_t floats, bool decodes)
{
    struct feed *feed = batch->exchange.context;
    const struct selection *selection = &feed->selection;
    struct stretch stretch = stretch_of(feed, selection, batch->first, batch->samples);
    bool shared = decodes || threads_pay_off(floats * (size_t)batch->samples);
    int parts = read == dataset_read ? count_parts(feed, port, batch->samples, floats) : 1;
#pragma omp parallel for schedule(guided) if (shared)
    for (int task = 0; task < batch->samples * parts; task++) {
        int n = task / parts;
        struct pick pick = {.split = selection->split,
                            .sample = stretch_sample(&stretch, feed->data, n),
                            .augmented = selection->training,
                            .epoch = selection->epoch,
                            .part = task % parts,
                            .parts = parts};
        float *own = values + (size_t)n * floats;
        struct error err;
        if (read(feed->data, feed->workspaces[omp_get_thread_num()], port, &pick, own, &err))
            continue;
#pragma omp critical
        if (!feed->failed) {
            feed->failed = true;
            feed->failure = err;
        }
    }
    if (feed->failed)
        memset(values, 0, (size_t)batch->samples * floats * sizeof *values);
}

/* Of a sample, or 0 if the unit reads no data. An output with no loss has no targets to read. */
static size_t floats_read(const struct graph *graph, int u)
{
    const struct unit *unit = &graph->units[u];
    bool reads = unit->op->is_input || (unit_reads_data(unit) && unit_port(unit) != NO_PORT &&
                                        graph_port_target(graph, unit_port(unit)) == u);
    return reads ? unit_target_floats(unit) : 0;
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    const struct feed *feed = batch->exchange.context;
    size_t floats = unit_target_floats(unit);
    size_t own = unit->op->is_input ? ports_run(feed->execution, unit).count : floats;
    int port = ports_index(feed->input_count, unit);
    if (own < floats)
        memset(values, 0, (size_t)batch->samples * floats * sizeof *values);
    if (own)
        read_batch(batch, dataset_read, port, values, floats, feed->decodes && port == 0);
}

static size_t weigh(const struct batch *batch, const struct unit *loss, float *weights)
{
    const struct feed *feed = batch->exchange.context;
    size_t count = dataset_weight_count(feed->data, unit_port(loss), feed->selection.split,
                                        feed->selection.training);
    if (count)
        read_batch(batch, dataset_weigh, unit_port(loss), weights, count, false);
    return count;
}

/* Asks for this replica's part of the batch that is likely to follow. */
static void request_next(const struct feed *feed)
{
    const struct execution *execution = feed->execution;
    const struct layout *layout = &execution->plan->layout;
    struct selection next = feed->selection;
    int64_t samples = feed_samples(feed, next.split);
    next.first += next.samples;
    if (next.first >= samples && next.training) {
        next.first = 0;
        next.epoch++;
    }
    next.samples = (int)MIN(execution->recipe->batch, samples - next.first);
    int replica = layout_replica_of(layout, comm_rank(execution->world));
    for (int micro = 0; micro < layout->micro_batches; micro++) {
        struct span span = layout_span(layout, next.samples, feed->group_size, replica, micro);
        feed->next[micro] = stretch_of(feed, &next, span.first, span.samples);
    }
    ahead_request(feed->ahead, feed->next);
}

struct exchange feed_select(struct feed *feed, const struct selection *selection)
{
    feed->selection = *selection;
    if (feed->ahead)
        request_next(feed);
    return (struct exchange){.fetch = fetch, .weigh = weigh, .context = feed};
}

bool feed_check(struct feed *feed, struct error *err)
{
    feed->failed = feed->failed || !dataset_check_unchanged(feed->data, &feed->failure);
    if (feed->failed)
        *err = feed->failure;
    return !feed->failed;
}

static double time_sample(struct feed *feed, int64_t sample, float *values)
{
    const struct graph *graph = feed->execution->graph;
    const struct plan *plan = feed->execution->plan;
    int partition = layout_partition_of(&plan->layout, comm_rank(feed->execution->world));
    struct pick pick = {SPLIT_TRAIN, sample, true};
    struct error left_to_its_step;
    double start_s = process_now_s();
    for (int u = 0; u < graph->unit_count; u++)
        if (floats_read(graph, u) && plan_partition_of(plan, u) == partition &&
            (!graph->units[u].op->is_input || ports_run(feed->execution, &graph->units[u]).count))
            dataset_read(feed->data, feed->workspaces[0],
                         ports_index(feed->input_count, &graph->units[u]), &pick, values,
                         &left_to_its_step);
    return process_now_s() - start_s;
}

double feed_time_sample(struct feed *feed)
{
    const double most_s = 0.1;
    const struct graph *graph = feed->execution->graph;
    size_t floats = 0;
    for (int u = 0; u < graph->unit_count; u++)
        floats = MAX(floats, floats_read(graph, u));
    float *values = NEW(float, floats);
    struct stretch stretch =
        stretch_of(feed, &(struct selection){.split = SPLIT_TRAIN, .training = true}, 0, 0);
    double times_s[15];
    int most = (int)MIN(COUNT_OF(times_s), feed_samples(feed, SPLIT_TRAIN));
    int count = 0;
    for (double start_s = process_now_s(); count < most && process_now_s() < start_s + most_s;
         count++) {
        int64_t sample = stretch_sample(&stretch, feed->data, count);
        if (feed->ahead)
            dataset_warm(feed->data, SPLIT_TRAIN, sample);
        times_s[count] = time_sample(feed, sample, values);
    }
    free(values);
    return numbers_median(times_s, count);
}

uint64_t feed_digest(const struct feed *feed)
{
    return dataset_digest(feed->data);
}

char *feed_class_names(const struct feed *feed)
{
    const struct graph *graph = feed->execution->graph;
    /* One output stands for two classes. */
    int classes =
        MAX(shape_channels(unit_shape(&graph->units[graph_port_unit(graph, true, 0)])), 2);
    bool fits =
        dataset_class_name(feed->data, classes - 1) && !dataset_class_name(feed->data, classes);
    struct text names = {0};
    text_append(&names, "%s", "");
    for (int c = 0; fits && c < classes; c++) {
        char *name = printable_text(dataset_class_name(feed->data, c));
        text_append(&names, "%s\n", name);
        free(name);
    }
    return names.chars;
}

int feed_find_class(const struct feed *feed, const char *name)
{
    for (int c = 0; dataset_class_name(feed->data, c); c++)
        if (text_equal(dataset_class_name(feed->data, c), name))
            return c;
    return -1;
}

const char *feed_file_name(const struct feed *feed, enum split split, int64_t sample)
{
    return dataset_file_name(feed->data, split, sample);
}

void feed_announce(const struct feed *feed)
{
    struct text text = {0};
    char *rest = NULL;
    dataset_describe(feed->data, &text);
    for (char *line = strtok_r(text.chars, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        progress_advise(feed->execution->progress,
                        line == text.chars ? dataset_description_code(feed->data) : "", "%s", line);
    free(text.chars);
}
