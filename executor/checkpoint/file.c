#include "executor/checkpoint/file.h"

#include "base/activity.h"
#include "base/file.h"
#include "base/numbers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are written as they lie");

enum { FORMAT_VERSION = 1 };
static const char magic[] = "hpf checkpoint ";
static const size_t slice_bytes = MIB;

struct record_head {
    uint32_t name_bytes, array;
    uint64_t data_bytes;
};

struct checkpoint_record {
    struct record_head head;
    uint64_t name_hash;
    off_t data_at;
    bool is_free; /* it has a weight's values, and no weight has claimed it */
};

struct checkpoint_file {
    char *path, *draft;
    FILE *stream;
    const struct graph *graph;
    uint32_t sum; /* of the record that is being written */
    bool lacks_room;

    json_t *state;
    struct checkpoint_record *records; /* of the arrays */
    int record_count;
    int *record_of; /* each original weight's values */
    int matched_array;
};

static char *name_of(const struct graph *graph, int w)
{
    const struct weight *weight = &graph->weights[w];
    return text_format("%s/%s %s", graph->layers[weight->layer].name, weight->name,
                       shape_text(&weight->shape).text);
}

static size_t bytes_of(const struct graph *graph, int w)
{
    return shape_elements(&graph->weights[w].shape) * sizeof(float);
}

static bool write_failed(struct checkpoint_file *file, struct error *err)
{
    file->lacks_room = errno == ENOSPC || errno == EDQUOT;
    return error_failed(err, "cannot write %s: %s", file->path, strerror(errno));
}

static bool put(struct checkpoint_file *file, const void *data, size_t bytes)
{
    file->sum = (uint32_t)crc32_z(file->sum, data, bytes);
    return fwrite(data, 1, bytes, file->stream) == bytes;
}

static bool begin_record(struct checkpoint_file *file, const char *name, int array, size_t bytes)
{
    struct record_head head = {(uint32_t)strlen(name), (uint32_t)array, bytes};
    file->sum = 0;
    return put(file, &head, sizeof head) && put(file, name, head.name_bytes);
}

static bool end_record(struct checkpoint_file *file)
{
    return fwrite(&file->sum, sizeof file->sum, 1, file->stream) == 1;
}

struct checkpoint_file *checkpoint_file_create(const char *path, const struct graph *graph,
                                               const json_t *state, struct error *err)
{
    char *draft = file_create_beside(path, "draft", err);
    if (!draft)
        return NULL;
    struct checkpoint_file *file = NEW(struct checkpoint_file, 1);
    *file = (struct checkpoint_file){heap_string(path), draft, NULL, graph};
    size_t bytes = json_dumpb(state, NULL, 0, JSON_COMPACT);
    char *text = NEW(char, bytes);
    json_dumpb(state, text, bytes, JSON_COMPACT);
    file->stream = fopen(draft, "wbe");
    bool ok =
        (file->stream && fprintf(file->stream, "%s%d\n", magic, FORMAT_VERSION) > 0 &&
         begin_record(file, "state", 0, bytes) && put(file, text, bytes) && end_record(file)) ||
        write_failed(file, err);
    free(text);
    if (ok)
        return file;
    checkpoint_file_close(file);
    return NULL;
}

bool checkpoint_file_write(struct checkpoint_file *file, struct weight_slice slice,
                           const float *values, struct error *err)
{
    char *name = name_of(file->graph, slice.weight);
    size_t bytes = bytes_of(file->graph, slice.weight);
    bool is_last = (slice.first + slice.count) * sizeof(float) == bytes;
    bool ok = ((slice.first > 0 || begin_record(file, name, slice.array, bytes)) &&
               put(file, values, slice.count * sizeof(float)) && (!is_last || end_record(file))) ||
              write_failed(file, err);
    free(name);
    return ok;
}

bool checkpoint_file_publish(struct checkpoint_file *file, struct error *err)
{
    if (!begin_record(file, "end", 0, 0) || !end_record(file))
        return write_failed(file, err);
    /* NFS reports a full disk only now. */
    bool closed = fclose(file->stream) == 0;
    file->stream = NULL;
    return closed ? file_publish(file->draft, file->path, err) : write_failed(file, err);
}

bool checkpoint_file_lacks_room(const struct checkpoint_file *file)
{
    return file->lacks_room;
}

static bool cut_off(const struct checkpoint_file *file, struct error *err)
{
    return error_input(err, "%s", ferror(file->stream) ? strerror(errno) : "it is cut off");
}

/* Reads through the next record, and gives its name's hash and where its data lies. */
static bool check_record(struct checkpoint_file *file, char *slice,
                         struct checkpoint_record *record, struct error *err)
{
    struct record_head *head = &record->head;
    if (fread(head, sizeof *head, 1, file->stream) != 1)
        return cut_off(file, err);
    if (head->name_bytes >= slice_bytes)
        return error_input(err, "it is damaged");
    if (fread(slice, 1, head->name_bytes, file->stream) != head->name_bytes)
        return cut_off(file, err);
    slice[head->name_bytes] = '\0';
    record->name_hash = text_hash(TEXT_HASH_START, slice);
    record->data_at = ftello(file->stream);

    uLong sum = crc32_z(crc32_z(0, (Bytef *)head, sizeof *head), (Bytef *)slice, head->name_bytes);
    for (uint64_t at = 0; at < head->data_bytes; at += slice_bytes) {
        size_t size = MIN(slice_bytes, head->data_bytes - at);
        ACTIVITY("checking a checkpoint");
        if (fread(slice, 1, size, file->stream) != size)
            return cut_off(file, err);
        sum = crc32_z(sum, (Bytef *)slice, size);
    }
    uint32_t written = 0;
    if (fread(&written, sizeof written, 1, file->stream) != 1)
        return cut_off(file, err);
    return written == sum || error_input(err, "it is damaged, as a checksum shows");
}

static bool read_data(struct checkpoint_file *file, off_t at, void *data, size_t bytes,
                      struct error *err)
{
    return (fseeko(file->stream, at, SEEK_SET) == 0 &&
            fread(data, 1, bytes, file->stream) == bytes) ||
           cut_off(file, err);
}

static bool read_state(struct checkpoint_file *file, const struct checkpoint_record *record,
                       struct error *err)
{
    char *text = NEW(char, record->head.data_bytes);
    bool ok = read_data(file, record->data_at, text, record->head.data_bytes, err);
    file->state = json_loadb(text, record->head.data_bytes, 0, NULL);
    free(text);
    return ok && (json_is_object(file->state) || error_input(err, "its state is damaged"));
}

static bool check_records(struct checkpoint_file *file, struct error *err)
{
    char *slice = NEW(char, slice_bytes);
    struct checkpoint_record state = {0};
    struct checkpoint_record record = {0};
    bool ok = check_record(file, slice, &state, err);
    while (ok && (ok = check_record(file, slice, &record, err)) &&
           record.name_hash != text_hash(TEXT_HASH_START, "end"))
        *APPEND(file->records, file->record_count) = record;
    free(slice);
    return ok && read_state(file, &state, err);
}

static bool check_version(struct checkpoint_file *file, bool *damaged, struct error *err)
{
    char line[32];
    if (!fgets(line, sizeof line, file->stream))
        return cut_off(file, err);
    line[strcspn(line, "\n")] = '\0';
    int64_t version = 0;
    if (!text_starts_with(line, magic) || !text_parse_integer(line + strlen(magic), &version) ||
        version < 1)
        return error_input(err, "it does not begin as hpf's checkpoints do");
    if (version <= FORMAT_VERSION)
        return true;
    *damaged = false;
    return error_input(err, "it has format %lld, and this hpf reads up to %d; use a newer hpf",
                       (long long)version, FORMAT_VERSION);
}

struct checkpoint_file *checkpoint_file_open(const char *path, bool *damaged, struct error *err)
{
    struct checkpoint_file *file = NEW(struct checkpoint_file, 1);
    file->path = heap_string(path);
    file->stream = fopen(path, "rbe");
    *damaged = file->stream || errno == ENOENT;
    if (!file->stream)
        error_set(err, STATUS_BAD_INPUT, "%s", strerror(errno));
    else if (check_version(file, damaged, err) && check_records(file, err))
        return file;
    else if (ferror(file->stream))
        *damaged = false;
    error_prefix(err, "%s", path);
    checkpoint_file_close(file);
    return NULL;
}

const char *checkpoint_file_path(const struct checkpoint_file *file)
{
    return file->path;
}

const json_t *checkpoint_file_state(const struct checkpoint_file *file)
{
    return file->state;
}

/* Names can repeat in nested models, so the first record that is still free is the one. None before
 * `from` is free, which makes this quick where the order is the same. */
static int claim_record(struct checkpoint_file *file, int weight, int from)
{
    char *name = name_of(file->graph, weight);
    uint64_t hash = text_hash(TEXT_HASH_START, name);
    free(name);
    for (int r = from; r < file->record_count; r++) {
        struct checkpoint_record *record = &file->records[r];
        if (record->name_hash == hash && record->is_free) {
            record->is_free = false;
            return r;
        }
    }
    return -1;
}

static bool match_array(struct checkpoint_file *file, const struct graph *graph, int array,
                        struct error *err)
{
    file->matched_array = array;
    file->graph = graph;
    free(file->record_of);
    file->record_of = NEW(int, graph->weight_count);
    for (int r = 0; r < file->record_count; r++)
        file->records[r].is_free = file->records[r].head.array == (uint32_t)array;
    int from = 0;
    for (int w = 0; w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        if (weight->original != w)
            continue;
        file->record_of[w] = claim_record(file, w, from);
        if (file->record_of[w] < 0)
            return error_input(err, "%s is for another model: it has no %s of %s for layer '%s'",
                               file->path, weight->name, shape_text(&weight->shape).text,
                               graph->layers[weight->layer].name);
        while (from < file->record_count && !file->records[from].is_free)
            from++;
    }
    return from == file->record_count ||
           error_input(err, "%s is for another model, which has more weights", file->path);
}

bool checkpoint_file_match(struct checkpoint_file *file, const struct graph *graph,
                           struct error *err)
{
    return match_array(file, graph, 0, err);
}

bool checkpoint_file_match_best(struct checkpoint_file *file, const struct graph *graph,
                                struct error *err)
{
    return match_array(file, graph, CHECKPOINT_BEST_ARRAY, err);
}

bool checkpoint_file_read(struct checkpoint_file *file, struct weight_slice slice, float *values,
                          struct error *err)
{
    const struct graph *graph = file->graph;
    int r = file->record_of[slice.weight] + slice.array - file->matched_array;
    if (r >= file->record_count || file->records[r].head.array != (uint32_t)slice.array ||
        file->records[r].head.data_bytes != bytes_of(graph, slice.weight))
        return error_input(err, "%s lacks some of the state of layer '%s'", file->path,
                           graph->layers[graph->weights[slice.weight].layer].name);
    off_t at = file->records[r].data_at + (off_t)(slice.first * sizeof(float));
    return read_data(file, at, values, slice.count * sizeof(float), err) ||
           error_within(err, "%s", file->path);
}

void checkpoint_file_close(struct checkpoint_file *file)
{
    if (!file)
        return;
    if (file->stream)
        fclose(file->stream);
    if (file->draft)
        unlink(file->draft);
    json_decref(file->state);
    free(file->record_of);
    free(file->records);
    free(file->draft);
    free(file->path);
    free(file);
}
