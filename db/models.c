/* A model's graph. */
#include "db/private.h"
#include "db/store.h"

#include <stdlib.h>

static const struct column weight_columns[] = {
    COLUMN(struct weight, name),
    COLUMN(struct weight, store_key),
    COLUMN(struct weight, layer),
    COLUMN(struct weight, original),
    COLUMN(struct weight, is_statistic),
    COLUMN_AS("distribution", struct weight, initializer.distribution),
    COLUMN_AS("a", struct weight, initializer.a),
    COLUMN_AS("b", struct weight, initializer.b),
};
static const struct table weights =
    TABLE("weight", "model_id, position, shape, rules", weight_columns);

static const struct column unit_columns[] = {
    COLUMN(struct unit, layer),        COLUMN(struct unit, residual),     COLUMN(struct unit, relu),
    COLUMN(struct unit, first_weight), COLUMN(struct unit, weight_count), COLUMN(struct unit, kind),
};
static const struct table units =
    TABLE("unit", "model_id, position, op, shape, settings", unit_columns);

static int64_t digest_of(const struct graph *graph)
{
    return (int64_t)(graph_digest(graph) >> 1);
}

static void store_weight(struct database *db, int64_t id, int position, const struct weight *weight)
{
    struct text rules = {0};
    weight_rules_write(&weight->rules, &rules);
    rows_insert(db, &weights, weight, "litt", id, position, shape_text(&weight->shape).text,
                rules.chars ? rules.chars + 1 : "");
    free(rules.chars);
}

static void store_unit(struct database *db, int64_t id, int position, const struct unit *unit)
{
    struct text settings = {0};
    settings_write(&unit->settings, &settings);
    rows_insert(db, &units, unit, "littt", id, position, unit->op->name,
                shape_text(&unit->shape).text, settings.chars ? settings.chars + 1 : "");
    free(settings.chars);
    for (int i = 0; i < unit->input_count; i++)
        sql_run(db, "INSERT INTO unit_input VALUES (?, ?, ?, ?)", "liii", id, position, i,
                unit->inputs[i]);
}

int64_t store_model(struct database *db, const struct graph *graph)
{
    int64_t digest = digest_of(graph);
    int64_t id = sql_run(db, "SELECT id FROM model WHERE digest = ?", "l", digest);
    if (id)
        return id;
    sql_run(db, "INSERT INTO model (digest, name, parameters) VALUES (?, ?, ?)", "ltl", digest,
            graph->name, graph_parameters(graph));
    id = sqlite3_last_insert_rowid(db->handle);
    for (int l = 0; l < graph->layer_count; l++) {
        const struct layer *layer = &graph->layers[l];
        sql_run(db, "INSERT INTO layer VALUES (?, ?, ?, ?, ?, ?, ?)", "litttti", id, l, layer->name,
                layer->class_name, layer->store_key, shape_text(&layer->shape).text, layer->unit);
    }
    for (int w = 0; w < graph->weight_count; w++)
        store_weight(db, id, w, &graph->weights[w]);
    for (int u = 0; u < graph->unit_count; u++)
        store_unit(db, id, u, &graph->units[u]);
    for (int i = 0; i < graph->constant_count; i++)
        sql_run(db, "INSERT INTO constant VALUES (?, ?, ?)", "lir", id, i,
                (double)graph->constants[i]);
    return id;
}

static void load_layers(struct database *db, int64_t id, struct graph *graph)
{
    sqlite3_stmt *rows = sql_start(db,
                                   "SELECT name, class, store_key, shape, unit FROM layer "
                                   "WHERE model_id = ? ORDER BY position",
                                   "l", id);
    while (sql_next(db, rows)) {
        struct layer *layer = APPEND(graph->layers, graph->layer_count);
        layer->name = heap_string(sql_text(rows, 0));
        layer->class_name = heap_string(sql_text(rows, 1));
        layer->store_key = heap_string(sql_text(rows, 2));
        layer->unit = sqlite3_column_int(rows, 4);
        sql_expect(db, shape_parse(sql_text(rows, 3), &layer->shape), "a layer's shape");
    }
    rows = rows_select(db, &weights, "WHERE model_id = ? ORDER BY position", "l", id);
    for (struct weight weight = {0}; rows_next(db, &weights, rows, &weight);) {
        sql_expect(db,
                   shape_parse(sql_text(rows, 2), &weight.shape) &&
                       weight_rules_parse(sql_text(rows, 3), &weight.rules),
                   "a weight");
        *APPEND(graph->weights, graph->weight_count) = weight;
    }
}

/* The digest covers the rest of a unit. */
static bool is_within(const struct unit *unit, const struct graph *graph)
{
    return unit->residual >= NO_UNIT && unit->residual < graph->unit_count &&
           unit->first_weight >= 0 && unit->weight_count >= 0 &&
           unit->weight_count <= graph->weight_count - unit->first_weight;
}

static void load_units(struct database *db, int64_t id, struct graph *graph)
{
    sqlite3_stmt *rows = rows_select(db, &units, "WHERE model_id = ? ORDER BY position", "l", id);
    for (struct unit unit = {0}; rows_next(db, &units, rows, &unit);) {
        unit.op = op_find(sql_text(rows, 2));
        bool ok = unit.op && shape_parse(sql_text(rows, 3), &unit.shape) &&
                  settings_parse(sql_text(rows, 4), &unit.settings) && is_within(&unit, graph);
        if (sql_expect(db, ok, "a unit"))
            *APPEND(graph->units, graph->unit_count) = unit;
    }
    rows = sql_start(
        db, "SELECT unit, source FROM unit_input WHERE model_id = ? ORDER BY unit, position", "l",
        id);
    while (sql_next(db, rows)) {
        int u = sqlite3_column_int(rows, 0);
        int source = sqlite3_column_int(rows, 1);
        if (sql_expect(db, source >= 0 && source < u && u < graph->unit_count, "a unit's input"))
            *APPEND(graph->units[u].inputs, graph->units[u].input_count) = source;
    }
    rows =
        sql_start(db, "SELECT value FROM constant WHERE model_id = ? ORDER BY position", "l", id);
    while (sql_next(db, rows))
        *APPEND(graph->constants, graph->constant_count) = (float)sql_real(rows, 0);
}

/* Plans choose their kernels by the stored kinds, so those derived again must be the same. */
static void finish_graph(struct database *db, int norm_group, struct graph *graph)
{
    struct unit *stored = COPY(graph->units, graph->unit_count);
    graph_finish(graph, norm_group);
    for (int u = 0; u < graph->unit_count; u++)
        sql_expect(db, graph->units[u].kind == stored[u].kind, "a unit's kind");
    free(stored);
}

void load_model(struct database *db, int64_t id, int norm_group, struct graph *graph)
{
    *graph = (struct graph){0};
    sqlite3_stmt *row = sql_start(db, "SELECT name, digest FROM model WHERE id = ?", "l", id);
    if (!sql_expect(db, sql_next(db, row), "a model is missing"))
        return;
    graph->name = heap_string(sql_text(row, 0));
    int64_t digest = sqlite3_column_int64(row, 1);
    load_layers(db, id, graph);
    load_units(db, id, graph);
    if (sql_expect(db, digest_of(graph) == digest, "the model's rows have changed"))
        finish_graph(db, norm_group, graph);
}
