/* A model's graph. One that rewrites have made is stored beside its source. */
#include "db/private.h"
#include "db/store.h"
#include "graph/ops/builder.h"
#include "graph/slices.h"

#include <stdlib.h>

static const struct column weight_columns[] = {
    COLUMN(struct weight, name),
    COLUMN(struct weight, layer),
    COLUMN(struct weight, original),
    COLUMN(struct weight, is_statistic),
    COLUMN(struct weight, frozen),
    COLUMN(struct weight, no_decay),
    COLUMN_AS("slab_axis", struct weight, slab.axis),
    COLUMN_AS("slab_length", struct weight, slab.length),
    COLUMN_AS("distribution", struct weight, initializer.distribution),
    COLUMN_AS("a", struct weight, initializer.parameters[0]),
    COLUMN_AS("b", struct weight, initializer.parameters[1]),
};
static const struct table weights =
    TABLE("weight", "model_id, position, shape, rules", weight_columns);

static const struct column unit_columns[] = {
    COLUMN(struct unit, layer),
    COLUMN_AS("residual", struct unit, epilogue.residual),
    COLUMN_AS("relu", struct unit, epilogue.relu),
    COLUMN(struct unit, first_weight),
    COLUMN(struct unit, weight_count),
    COLUMN(struct unit, frozen),
    COLUMN(struct unit, stream),
    COLUMN(struct unit, kind),
};
static const struct table units =
    TABLE("unit", "model_id, position, op, shape, settings, activation, measured_as", unit_columns);

/* The caller frees it. */
static char *text_of(const struct field *fields, const void *record)
{
    struct text text = {0};
    fields_write(fields, record, &text);
    char *trimmed = heap_string(text.chars ? text.chars + 1 : "");
    free(text.chars);
    return trimmed;
}

static void store_unit(struct database *db, int64_t id, int position, const struct unit *unit)
{
    char *settings = text_of(unit->op->fields, unit->settings);
    char *activation = text_of(activation_fields, &unit->epilogue.activation);
    rows_insert(db, &units, unit, "littttt", id, position, unit->op->name,
                shape_text(unit_shape(unit)).text, settings, activation, unit->measured_as);
    free(settings);
    free(activation);
    for (int i = 0; i < unit->input_count; i++)
        sql_run(db, "INSERT INTO unit_input VALUES (?, ?, ?, ?)", "liii", id, position, i,
                unit->inputs[i]);
}

static int64_t store_graph(struct database *db, const struct graph *graph, int64_t source_id)
{
    int64_t digest = (int64_t)graph_digest(graph);
    int64_t id = sql_run(db, "SELECT id FROM model WHERE digest = ?", "l", digest);
    if (id)
        return id;
    sql_run(db,
            "INSERT INTO model (digest, name, parameters, notes, source_id, rewrites, splits) "
            "VALUES (?, ?, ?, ?, nullif(?, 0), ?, ?)",
            "ltltlti", digest, graph->name, graph_parameters(graph_source(graph)), graph->notes,
            source_id, graph->rewrites, graph->splits);
    id = sqlite3_last_insert_rowid(db->handle);
    for (int l = 0; l < graph->layer_count; l++) {
        const struct layer *layer = &graph->layers[l];
        sql_run(db, "INSERT INTO layer VALUES (?, ?, ?, ?, ?, ?)", "littti", id, l, layer->name,
                layer->class_name, shape_text(&layer->shape).text, layer->unit);
    }
    for (int w = 0; w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        char *rules = text_of(weight_rule_fields, &weight->rules);
        rows_insert(db, &weights, weight, "litt", id, w, shape_text(&weight->shape).text, rules);
        free(rules);
    }
    for (int u = 0; u < graph->unit_count; u++)
        store_unit(db, id, u, &graph->units[u]);
    for (int i = 0; i < graph->constant_count; i++)
        sql_run(db, "INSERT INTO constant VALUES (?, ?, ?)", "lir", id, i,
                (double)graph->constants[i]);
    return id;
}

int64_t store_model(struct database *db, const struct graph *graph)
{
    return store_graph(db, graph, graph->source ? store_graph(db, graph->source, 0) : 0);
}

static char *text_or_null(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NULL
                                                           : heap_string(sql_text(row, column));
}

static bool is_index(int index, int count)
{
    return index >= 0 && index < count;
}

static void load_layers_and_values(struct database *db, int64_t id, struct graph *graph)
{
    sqlite3_stmt *rows = sql_start(
        db, "SELECT name, class, shape, unit FROM layer WHERE model_id = ? ORDER BY position", "l",
        id);
    while (sql_next(db, rows)) {
        graph_begin_layer(graph, sql_text(rows, 0), sql_text(rows, 1));
        struct layer *layer = &graph->layers[graph->layer_count - 1];
        layer->unit = sqlite3_column_int(rows, 3);
        sql_expect(db, shape_parse(sql_text(rows, 2), &layer->shape), "a layer's shape");
    }
    rows = rows_select(db, &weights, "WHERE model_id = ? ORDER BY position", "l", id);
    for (struct weight weight = {0}; rows_next(db, &weights, rows, &weight);) {
        weight.rules = (struct weight_rules){0};
        *APPEND(graph->weights, graph->weight_count) = weight;
        struct weight *added = &graph->weights[graph->weight_count - 1];
        sql_expect(db,
                   shape_parse(sql_text(rows, 2), &added->shape) &&
                       fields_parse(weight_rule_fields, sql_text(rows, 3), &added->rules) &&
                       is_index(weight.layer, graph->layer_count) &&
                       is_index(weight.original, graph->weight_count),
                   "a weight");
    }
    rows =
        sql_start(db, "SELECT value FROM constant WHERE model_id = ? ORDER BY position", "l", id);
    while (sql_next(db, rows))
        *APPEND(graph->constants, graph->constant_count) = (float)sql_real(rows, 0);
}

/* The op's rule checks it as it would a new one. */
static bool append_unit(struct graph *graph, struct unit *stored, sqlite3_stmt *row)
{
    struct epilogue *epilogue = &stored->epilogue;
    struct op_shapes found;
    struct error refusal;
    epilogue->activation = (struct activation_settings){0};
    if (!fields_parse(stored->op->fields, sql_text(row, 4), stored->settings) ||
        !fields_parse(activation_fields, sql_text(row, 5), &epilogue->activation) ||
        !is_index(epilogue->residual + 1, graph->tensor_count + 1) ||
        !is_index(stored->layer, graph->layer_count) ||
        !graph_append(graph, stored, &found, &refusal))
        return false;
    struct unit *unit = &graph->units[graph->unit_count - 1];
    unit->epilogue = *epilogue;
    unit->frozen = stored->frozen;
    unit->layer = stored->layer;
    unit->stream = stored->stream;
    unit->kind = stored->kind;
    unit->measured_as = text_or_null(row, 6);
    return graph_attach_weights(graph, stored->first_weight, stored->weight_count, &found,
                                &refusal) &&
           text_equal(shape_text(unit_shape(unit)).text, sql_text(row, 3));
}

static void load_units(struct database *db, int64_t id, struct graph *graph)
{
    sqlite3_stmt *rows = rows_select(db, &units, "WHERE model_id = ? ORDER BY position", "l", id);
    for (struct unit unit = {0}; rows_next(db, &units, rows, &unit);) {
        unit.op = op_find(sql_text(rows, 2));
        unit.settings = NEW(char, unit.op ? unit.op->settings_bytes : 0);
        sqlite3_stmt *inputs = sql_start(
            db, "SELECT source FROM unit_input WHERE model_id = ? AND unit = ? ORDER BY position",
            "li", id, graph->unit_count);
        for (unit.input_count = 0; sql_next(db, inputs);)
            *APPEND(unit.inputs, unit.input_count) = sqlite3_column_int(inputs, 0);
        sql_expect(db, unit.op && append_unit(graph, &unit, rows), "a unit");
        free(unit.settings);
        free(unit.inputs);
        unit.inputs = NULL;
    }
}

/* Returns the id of its source, or 0. */
static int64_t load_graph(struct database *db, int64_t id, struct graph *graph)
{
    *graph = (struct graph){0};
    sqlite3_stmt *row = sql_start(
        db, "SELECT name, digest, notes, source_id, rewrites, splits FROM model WHERE id = ?", "l",
        id);
    if (!sql_expect(db, sql_next(db, row), "a model is missing"))
        return 0;
    graph->name = heap_string(sql_text(row, 0));
    graph->notes = text_or_null(row, 2);
    graph->rewrites = text_or_null(row, 4);
    graph->splits = sqlite3_column_int(row, 5);
    uint64_t digest = (uint64_t)sqlite3_column_int64(row, 1);
    int64_t source_id = sqlite3_column_int64(row, 3);
    load_layers_and_values(db, id, graph);
    load_units(db, id, graph);
    /* The digest of a graph from format 1 is only its name. */
    if (graph->unit_count && graph->units->measured_as)
        graph->stored_digest = digest;
    sql_expect(db, graph_digest(graph) == digest, "the model's rows have changed");
    return source_id;
}

/* Plans choose their kernels by the stored kinds, so those derived again must be the same. */
static void finish_graph(struct database *db, const struct recipe *recipe, struct graph *graph)
{
    struct unit *stored = COPY(graph->units, graph->unit_count);
    graph->precision = recipe->precision;
    slices_find(graph, &recipe->optimizer);
    if (graph->source)
        graph->source->precision = recipe->precision;
    graph_finish(graph, recipe->norm_group);
    for (int u = 0; u < graph->unit_count; u++)
        sql_expect(db, graph->units[u].kind == stored[u].kind, "a unit's kind");
    free(stored);
}

void load_model(struct database *db, int64_t id, const struct recipe *recipe, struct graph *graph)
{
    int64_t source_id = load_graph(db, id, graph);
    if (source_id)
        load_graph(db, source_id, graph->source = NEW(struct graph, 1));
    if (sql_healthy(db))
        finish_graph(db, recipe, graph);
}
