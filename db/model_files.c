#include "db/model_files.h"

#include "base/numbers.h"
#include "db/private.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* SQLite reads a value whole, so this bounds the memory that reading takes. */
static const size_t part_bytes = MIB;
_Static_assert(WEIGHT_SLICE_FLOATS * sizeof(float) % MIB == 0, "a slice is stored as whole parts");

static void insert_with_blob(struct database *db, sqlite3_stmt *statement, const void *data,
                             size_t bytes)
{
    if (statement)
        sqlite3_bind_blob64(statement, sqlite3_bind_parameter_count(statement), bytes ? data : "",
                            bytes, SQLITE_STATIC);
    sql_result(db, statement);
}

enum { CONFIG = -1, RATES = -2 }; /* in the place of a weight's number */

static void store_sum(struct database *db, int64_t id, int weight, uLong crc)
{
    sql_run(db, "INSERT INTO model_file_sum VALUES (?, ?, ?)", "lil", id, weight, (int64_t)crc);
}

/* Ranks read these tables as they lie, and format 1 has neither checksums nor class names. */
static bool is_format_1(struct database *db)
{
    return sql_run(db, "PRAGMA user_version", "") == 1;
}

static bool matches_sum(struct database *db, int64_t id, int number, uLong crc)
{
    return is_format_1(db) ||
           !sql_run(db, "SELECT crc != ? FROM model_file_sum WHERE file_id = ? AND weight = ?",
                    "lli", (int64_t)crc, id, number);
}

static int number_of(const struct graph *graph, struct weight_slice slice)
{
    return slice.array * graph->weight_count + slice.weight;
}

/* A pass over the file's arrays, which stores them under `id`, or with 0 adds them to the hash. */
struct array_visit {
    struct database *db;
    int64_t id;
    uint64_t hash;
    uLong crc; /* of the array so far */
};

/* A run of an array of `floats`, which begins where a part does. */
static void visit_run(struct array_visit *visit, int number, struct weight_slice run, size_t floats,
                      const float *values)
{
    size_t first = run.first * sizeof *values;
    size_t bytes = run.count * sizeof *values;
    if (!visit->id) {
        visit->hash = text_hash_bytes(visit->hash, values, bytes);
        return;
    }
    for (size_t at = 0; at < bytes; at += part_bytes)
        insert_with_blob(visit->db,
                         sql_start(visit->db, "INSERT INTO model_file_weight VALUES (?, ?, ?, ?)",
                                   "lii", visit->id, number, (int)((first + at) / part_bytes)),
                         (const char *)values + at, MIN(part_bytes, bytes - at));
    visit->crc = crc32_z(first ? visit->crc : 0, (const Bytef *)values, bytes);
    if (run.first + run.count == floats)
        store_sum(visit->db, visit->id, number, visit->crc);
}

static void visit_array(struct array_visit *visit, const struct graph *graph,
                        struct weights_file *file, int weight, int array)
{
    struct weight_slice slice = weight_slice_first(graph, weight, array);
    float *values = NEW(float, slice.count);
    for (; slice.count && sql_healthy(visit->db); slice = weight_slice_next(graph, slice))
        if (file->calls->read(file, slice, values, &visit->db->failure))
            visit_run(visit, number_of(graph, slice), slice, weight_values(graph, weight).count,
                      values);
    free(values);
}

static void visit_arrays(struct array_visit *visit, const struct graph *graph,
                         const struct model *model, struct weights_file *file)
{
    const struct rate_schedule *schedule = &model->optimizer.schedule;
    size_t rates = (size_t)schedule->table_steps;
    if (schedule->table)
        visit_run(visit, RATES, (struct weight_slice){.count = rates}, rates, schedule->table);
    bool *optimized = graph_optimized_weights(graph);
    int states = file && file->state.steps ? optimizer_state_count(&file->state.optimizer) : 0;
    for (int w = 0; file && w < graph->weight_count; w++)
        for (int a = 0; graph->weights[w].original == w && a <= states * optimized[w]; a++)
            visit_array(visit, graph, file, w, a);
    free(optimized);
}

int64_t store_model_file(struct database *db, const struct graph *graph, const struct model *model,
                         struct weights_file *weights)
{
    const struct file_bytes *config = &model->config;
    const char *names = weights ? weights->class_names : "";
    int64_t steps = weights ? weights->state.steps : 0;
    struct text optimizer = {0};
    if (steps)
        optimizer_write(&weights->state.optimizer, &optimizer);
    const char *settings = steps ? optimizer.chars + 1 : "";
    struct array_visit visit = {
        .db = db,
        .hash =
            text_hash_bytes(graph_digest(graph), config->data ? config->data : "", config->size)};
    visit_arrays(&visit, graph, model, weights);
    uint64_t hash = text_hash_bytes(visit.hash, names, strlen(names));
    if (steps)
        hash = text_hash_bytes(text_hash(hash, settings), &steps, sizeof steps);
    int64_t digest = (int64_t)(hash >> 1);
    visit.id = sql_run(db, "SELECT id FROM model_file WHERE digest = ?", "l", digest);
    if (!visit.id) {
        insert_with_blob(db,
                         sql_start(db,
                                   "INSERT INTO model_file (digest, class_names, optimizer, steps, "
                                   "config) VALUES (?, ?, ?, ?, ?)",
                                   "lttl", digest, names, settings, steps),
                         config->data, config->size);
        visit.id = sqlite3_last_insert_rowid(db->handle);
        store_sum(db, visit.id, CONFIG, crc32_z(0, (const Bytef *)config->data, config->size));
        visit_arrays(&visit, graph, model, weights);
    }
    free(optimizer.chars);
    return visit.id;
}

/* Reads a run of an array of `floats`, and with its last run checks the whole. */
static bool read_run(const struct stored_model *model, int number, struct weight_slice run,
                     size_t floats, float *values)
{
    struct database *db = model->source;
    size_t first = run.first * sizeof *values;
    size_t bytes = run.count * sizeof *values;
    sqlite3_stmt *rows = sql_start(db,
                                   "SELECT bytes FROM model_file_weight WHERE file_id = ? AND "
                                   "weight = ? AND part BETWEEN ? AND ? ORDER BY part",
                                   "liii", model->id, number, (int)(first / part_bytes),
                                   (int)((first + bytes - 1) / part_bytes));
    size_t filled = 0;
    for (size_t skipped = first % part_bytes; sql_next(db, rows); skipped = 0) {
        const char *part = sqlite3_column_blob(rows, 0);
        size_t size = (size_t)sqlite3_column_bytes(rows, 0);
        size_t taken = size > skipped ? MIN(size - skipped, bytes - filled) : 0;
        if (taken)
            memcpy((char *)values + filled, part + skipped, taken);
        filled += taken;
    }
    sqlite3_db_release_memory(db->handle);
    *model->crc = (uint32_t)crc32_z(first ? *model->crc : 0, (const Bytef *)values, filled);
    return filled == bytes &&
           (run.first + run.count < floats || matches_sum(db, model->id, number, *model->crc));
}

static bool read_weight(const struct stored_model *model, struct weight_slice slice, float *values,
                        struct error *err)
{
    size_t floats = weight_values(model->graph, slice.weight).count;
    sql_expect(model->source,
               read_run(model, number_of(model->graph, slice), slice, floats, values),
               "a weight's values do not match their checksum");
    return database_check(model->source, err);
}

bool load_rates(const struct stored_model *model, size_t count, float *rates, struct error *err)
{
    sql_expect(model->source,
               read_run(model, RATES, (struct weight_slice){.count = count}, count, rates),
               "the learning rates do not match their checksum");
    return database_check(model->source, err);
}

void load_model_file(struct database *db, int64_t id, const struct graph *graph,
                     struct stored_model *model)
{
    *model = (struct stored_model){.source = db, .graph = graph, .id = id, .crc = NEW(uint32_t, 1)};
    sqlite3_stmt *row =
        sql_start(db,
                  is_format_1(db)
                      ? "SELECT config, '', '', 0 FROM model_file WHERE id = ?"
                      : "SELECT config, class_names, optimizer, steps FROM model_file WHERE id = ?",
                  "l", id);
    if (!sql_expect(db, sql_next(db, row), "a model's file is missing"))
        return;
    const void *config = sqlite3_column_blob(row, 0);
    model->config.size = (size_t)sqlite3_column_bytes(row, 0);
    model->config.data = NEW(char, model->config.size + 1);
    if (config)
        memcpy(model->config.data, config, model->config.size);
    model->class_names = heap_string(sql_text(row, 1));
    model->state.steps = sqlite3_column_int64(row, 3);
    sql_expect(
        db, optimizer_parse(sql_text(row, 2), &model->state.optimizer) && model->state.steps >= 0,
        "a saved optimizer");
    sqlite3_reset(row);
    uLong crc = crc32_z(0, (const Bytef *)model->config.data, model->config.size);
    sql_expect(db, matches_sum(db, id, CONFIG, crc),
               "a model's config does not match its checksum");
    if (sql_run(db, "SELECT 1 FROM model_file_weight WHERE file_id = ? AND weight >= 0", "l", id))
        model->read_weight = read_weight;
}

void stored_model_free(struct stored_model *model)
{
    free(model->config.data);
    free(model->class_names);
    free(model->crc);
}
