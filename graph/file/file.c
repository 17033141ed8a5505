/*     "hpf model 1", a line of JSON, the constants, any table of rates, and then each original
 *     weight's arrays
 *
 * Each of those is little-endian floats, followed by their CRC-32. */
#include "graph/file/file.h"

#include "graph/file/header.h"
#include "graph/ops/end.h"
#include "graph/rewrites/rewrite.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "floats are stored as they lie");

#define MARK "hpf model "
enum { VERSION = 1 };

struct hpf_file {
    struct weights_file common;
    struct file_header header;
    char *path, *draft;
    FILE *stream;
    off_t *starts; /* of each of the header's weights, and then the file's end */
    int *saved_as; /* for each of the caller's weights, the header's */
    float *rates;  /* the table that was read, or NULL */
    uLong crc;     /* of the array so far */
};

static off_t array_bytes(size_t floats)
{
    return (off_t)(floats * sizeof(float) + sizeof(uint32_t));
}

/* The stream stands after the header. */
static void lay_out(struct hpf_file *file)
{
    const struct file_header *header = &file->header;
    const struct graph *graph = &header->graph;
    const struct optimizer *optimizer = &header->state.optimizer;
    bool *optimized = graph_optimized_weights(graph);
    file->starts = NEW(off_t, graph->weight_count + 1);
    file->starts[0] = ftello(file->stream) + array_bytes((size_t)graph->constant_count);
    if (optimizer->schedule.table_steps)
        file->starts[0] += array_bytes((size_t)optimizer->schedule.table_steps);
    for (int w = 0; w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        int arrays = header->has_values && weight->original == w;
        arrays +=
            arrays && header->state.steps && optimized[w] ? optimizer_state_count(optimizer) : 0;
        file->starts[w + 1] =
            file->starts[w] + arrays * array_bytes(shape_elements(&weight->shape));
    }
    free(optimized);
}

/* Reads or writes a run of an array of `floats`, and after the last one its checksum. */
static bool move_run(struct hpf_file *file, struct weight_slice run, size_t floats, void *values)
{
    bool writes = file->draft != NULL;
    if (run.count && (writes ? fwrite(values, sizeof(float), run.count, file->stream)
                             : fread(values, sizeof(float), run.count, file->stream)) != run.count)
        return false;
    file->crc = crc32_z(run.first ? file->crc : 0, values, run.count * sizeof(float));
    uint32_t crc = (uint32_t)file->crc;
    return run.first + run.count < floats ||
           (writes ? fwrite(&crc, sizeof crc, 1, file->stream)
                   : fread(&crc, sizeof crc, 1, file->stream) && crc == file->crc);
}

static bool move_constants(struct hpf_file *file)
{
    size_t count = (size_t)file->header.graph.constant_count;
    return move_run(file, (struct weight_slice){.count = count}, count,
                    file->header.graph.constants);
}

static bool move_rates(struct hpf_file *file)
{
    const struct rate_schedule *schedule = &file->header.state.optimizer.schedule;
    size_t count = (size_t)schedule->table_steps;
    return !count ||
           move_run(file, (struct weight_slice){.count = count}, count, (void *)schedule->table);
}

static bool read_rates(struct hpf_file *file, struct error *err)
{
    struct rate_schedule *schedule = &file->header.state.optimizer.schedule;
    if (schedule->table_steps)
        schedule->table = file->rates = NEW(float, schedule->table_steps);
    if (!move_rates(file))
        return error_input(err, "its learning rates do not match their checksum");
    for (int i = 0; i < schedule->table_steps; i++)
        if (!isfinite(file->rates[i]) || file->rates[i] < 0)
            return error_input(err, "its learning rate %d is negative or not finite", i);
    return true;
}

static bool move_slice(struct hpf_file *file, struct weight_slice slice, void *values)
{
    int w = file->saved_as[slice.weight];
    size_t floats = shape_elements(&file->header.graph.weights[w].shape);
    off_t at = file->starts[w] + slice.array * array_bytes(floats);
    return at < file->starts[w + 1] &&
           fseeko(file->stream, at + (off_t)(slice.first * sizeof(float)), SEEK_SET) == 0 &&
           move_run(file, slice, floats, values);
}

static bool read_slice(struct weights_file *common, struct weight_slice slice, float *values,
                       struct error *err)
{
    struct hpf_file *file = (struct hpf_file *)common;
    const struct graph *graph = &file->header.graph;
    const struct weight *weight = &graph->weights[file->saved_as[slice.weight]];
    /* A weight that was frozen has yet to gather any state. */
    if (slice.array && file->starts[weight->original + 1] - file->starts[weight->original] ==
                           array_bytes(shape_elements(&weight->shape))) {
        memset(values, 0, slice.count * sizeof *values);
        return true;
    }
    return move_slice(file, slice, values) ||
           error_input(err, "%s: the %s of layer '%s' %s", file->path, weight->name,
                       graph->layers[weight->layer].name,
                       ferror(file->stream) ? "cannot be read" : "does not match its checksum");
}

static bool refuse_write(const struct hpf_file *file, struct error *err)
{
    return error_failed(err, "cannot write %s: %s", file->path, strerror(errno));
}

static bool write_slice(struct weights_file *common, struct weight_slice slice, const float *values,
                        struct error *err)
{
    struct hpf_file *file = (struct hpf_file *)common;
    return move_slice(file, slice, (void *)values) || refuse_write(file, err);
}

static bool publish(struct weights_file *common, struct error *err)
{
    struct hpf_file *file = (struct hpf_file *)common;
    return (fflush(file->stream) == 0 || refuse_write(file, err)) &&
           file_publish(file->draft, file->path, err);
}

static bool would_be_replaced(const struct weights_file *common, const char *path)
{
    return file_is_same(((const struct hpf_file *)common)->path, path);
}

static void close_file(struct weights_file *common)
{
    struct hpf_file *file = (struct hpf_file *)common;
    if (file->stream)
        fclose(file->stream);
    if (file->draft)
        unlink(file->draft);
    graph_free(&file->header.graph);
    void *owned[] = {file->header.class_names, file->path,  file->draft, file->starts,
                     file->saved_as,           file->rates, file};
    for (int i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
}

static struct hpf_file *new_file(const char *path, const struct graph *graph)
{
    static const struct weights_file_calls calls = {.read = read_slice,
                                                    .write = write_slice,
                                                    .publish = publish,
                                                    .would_be_replaced = would_be_replaced,
                                                    .close = close_file};
    struct hpf_file *file = NEW(struct hpf_file, 1);
    file->common = (struct weights_file){.calls = &calls, .graph = graph};
    file->path = heap_string(path);
    return file;
}

static struct weights_file *hand_over(struct hpf_file *file, bool ok)
{
    file->common.class_names = file->header.class_names;
    file->common.state = file->header.state;
    if (!ok)
        close_file(&file->common);
    return ok ? &file->common : NULL;
}

bool hpf_file_is(const char *path)
{
    char start[sizeof MARK] = "";
    return file_size(path) > 0 && file_read_start(path, start, strlen(MARK)) &&
           text_equal(start, MARK);
}

/* Jansson's source of text, which ends with the line. */
struct header_line {
    FILE *stream;
    size_t bytes;
    bool ended;
};

static size_t read_line(void *buffer, size_t room, void *data)
{
    struct header_line *line = data;
    if (line->ended || line->bytes > HEADER_MAX_BYTES || !fgets(buffer, (int)room, line->stream))
        return 0;
    line->bytes += strlen(buffer);
    line->ended = text_ends_with(buffer, "\n");
    return strlen(buffer);
}

static bool read_header(struct hpf_file *file, struct error *err)
{
    char first[32] = "";
    char *end = first;
    if (!fgets(first, sizeof first, file->stream) || !text_starts_with(first, MARK))
        return error_input(err, "this is not a .hpf file");
    long version = strtol(first + strlen(MARK), &end, 10);
    if (version > VERSION)
        return error_input(err,
                           "its format is version %ld, and this hpf reads up to version %d; "
                           "use a newer hpf",
                           version, VERSION);
    if (version < 1 || *end != '\n')
        return error_input(err, "its first line is damaged, as by a copy in text mode");
    struct header_line line = {.stream = file->stream};
    json_error_t why;
    json_t *json = json_load_callback(read_line, &line, JSON_REJECT_DUPLICATES, &why);
    bool ok = line.bytes > HEADER_MAX_BYTES
                  ? error_input(err, "its header may have %d MiB at most", HEADER_MAX_BYTES >> 20)
              : json ? header_read(json, file_size(file->path) / sizeof(float), &file->header, err)
                     : error_input(err, "its second line is not JSON: %s", why.text);
    json_decref(json);
    return ok;
}

static bool read_file(struct hpf_file *file, struct error *err)
{
    file->stream = fopen(file->path, "rbe");
    if (!file->stream)
        return error_input(err, "%s", strerror(errno));
    if (!read_header(file, err))
        return false;
    lay_out(file);
    off_t bytes = file->starts[file->header.graph.weight_count];
    if (bytes != (off_t)file_size(file->path))
        return error_input(err, "it has %zu bytes, and its header calls for %jd; it may be cut off",
                           file_size(file->path), (intmax_t)bytes);
    return (move_constants(file) ||
            error_input(err, "its constants do not match their checksum")) &&
           read_rates(file, err);
}

bool hpf_file_read_model(const char *path, struct model *model, struct error *err)
{
    struct hpf_file *file = new_file(path, NULL);
    bool ok = read_file(file, err) || error_within(err, "%s", path);
    if (ok) {
        *model = (struct model){.graph = file->header.graph,
                                .optimizer = file->header.state.optimizer,
                                .rates = file->rates,
                                .layer_count = file->header.graph.layer_count,
                                .has_weights = file->header.has_values};
        file->header.graph = (struct graph){0};
        file->rates = NULL;
        graph_name_losses(&model->graph, model->loss, sizeof model->loss);
    }
    close_file(&file->common);
    return ok;
}

struct weights_file *hpf_file_open(const char *path, const struct graph *graph, struct error *err)
{
    struct hpf_file *file = new_file(path, graph);
    file->saved_as = NEW(int, graph->weight_count);
    bool ok = read_file(file, err) &&
              (file->header.has_values || error_input(err, "it holds a model without weights")) &&
              header_match_weights(&file->header, graph, file->saved_as, err);
    return hand_over(file, ok || error_within(err, "%s", path));
}

struct weights_file *hpf_file_create(const char *path, const struct graph *graph,
                                     const char *class_names, const struct optimizer_state *state,
                                     struct error *err)
{
    struct hpf_file *file = new_file(path, graph);
    file->header = (struct file_header){.graph = graph_unfused(graph_source(graph)),
                                        .state = *state,
                                        .class_names = heap_string(class_names),
                                        .has_values = true};
    file->header.graph.precision = graph->precision;
    file->saved_as = NEW(int, graph->weight_count);
    for (int w = 0; w < graph->weight_count; w++)
        file->saved_as[w] = w;
    file->draft = file_create_beside(path, "draft", err);
    if (!file->draft)
        return hand_over(file, false);
    file->stream = fopen(file->draft, "wbe");
    json_t *json = header_write(&file->header);
    bool ok = file->stream && fprintf(file->stream, MARK "%d\n", VERSION) > 0 &&
              json_dumpf(json, file->stream, JSON_COMPACT) == 0 && fputc('\n', file->stream) != EOF;
    json_decref(json);
    if (ok)
        lay_out(file);
    return hand_over(file,
                     (ok && move_constants(file) && move_rates(file)) || refuse_write(file, err));
}
