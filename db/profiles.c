/* A machine's measured costs. */
#include "db/profiles.h"

#include "base/json.h"
#include "db/machines.h"
#include "db/private.h"
#include "db/store.h"
#include "graph/rewrites/rewrite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct column profile_columns[] = {
    COLUMN(struct profile, id),           VERSION_COLUMNS(struct profile),
    COLUMN(struct profile, probe_s),      COLUMN(struct profile, round_spread),
    COLUMN(struct profile, rank_spread),  COLUMN(struct profile, process_bytes),
    COLUMN(struct profile, spoiled_at),   COLUMN(struct profile, haste),
    COLUMN(struct profile, conversion_s),
};
static const struct table profiles = TABLE("profile", "machine_id", profile_columns);

static const struct column cost_columns[] = {
    ENUM_COLUMN("phase", struct unit_cost, phase, phase_names),
    COLUMN(struct unit_cost, kernel),
    COLUMN(struct unit_cost, threads),
    COLUMN(struct unit_cost, samples),
    COLUMN(struct unit_cost, seconds),
    COLUMN(struct unit_cost, split_s),
    COLUMN(struct unit_cost, accumulate_s),
    COLUMN(struct unit_cost, each_step_s),
    COLUMN(struct unit_cost, spread),
    COLUMN_AS("saved_bytes", struct unit_cost, needs.saved_bytes),
    COLUMN_AS("cache_bytes", struct unit_cost, needs.cache_bytes),
    COLUMN_AS("scratch_bytes", struct unit_cost, needs.scratch_bytes),
    COLUMN(struct unit_cost, implementation),
};
static const struct table costs = TABLE("unit_cost", "profile_id, signature", cost_columns);

static const struct column allreduce_columns[] = {
    COLUMN(struct allreduce_cost, algorithm), COLUMN(struct allreduce_cost, hosts),
    COLUMN(struct allreduce_cost, ranks),     COLUMN(struct allreduce_cost, bytes),
    COLUMN(struct allreduce_cost, seconds),
};
static const struct table allreduces = TABLE("allreduce_cost", "profile_id", allreduce_columns);

void store_profile(struct database *db, const struct graph *graph, const struct profile *profile)
{
    int64_t machine_id =
        sql_run(db, "SELECT machine_id FROM profile WHERE id = ?", "l", profile->id);
    if (!machine_id) {
        machine_id = machine_insert(db, &profile->machine);
        rows_insert(db, &profiles, profile, "l", machine_id);
    }
    sql_run(db,
            "UPDATE profile SET probe_s = ?, round_spread = ?, rank_spread = ?, process_bytes = ?, "
            "spoiled_at = ?, conversion_s = ? WHERE id = ?",
            "rrrllrl", profile->probe_s, profile->round_spread, profile->rank_spread,
            (int64_t)profile->process_bytes, profile->spoiled_at, profile->conversion_s,
            profile->id);
    machine_insert_links(db, machine_id, profile->links, profile->link_count);
    for (int i = 0; i < profile->allreduce_count; i++)
        rows_insert(db, &allreduces, &profile->allreduces[i], "l", profile->id);
    for (int i = 0; i < profile->cost_count; i++)
        rows_insert(db, &costs, &profile->costs[i], "lt", profile->id,
                    graph->kinds[profile->costs[i].kind].signature);
}

/* The name under which a kind's costs are looked for. If `loosely`, it leaves out what hardly
 * changes the time. The caller frees it. */
static char *key_of(const char *signature, bool loosely)
{
    static const char slight[] = "name metrics judged channels unscaled group synchronized always "
                                 "keeps_aspect shared_batch";
    if (!loosely)
        return heap_string(signature);
    struct text key = {0};
    char *words = heap_string(signature);
    for (char *rest = words; rest;) {
        char *word = strsep(&rest, " ");
        struct phrase setting;
        snprintf(setting.text, sizeof setting.text, "%.*s", (int)strcspn(word, "="), word);
        if (text_ends_with(word, ":add") || text_ends_with(word, ":set"))
            *strrchr(word, ':') = '\0';
        if (!text_has_word(slight, setting.text))
            text_append(&key, " %s", word);
    }
    free(words);
    return key.chars ? key.chars : heap_string("");
}

/* Format 1 spelled signatures otherwise. The graphs that it stored with a profile have both
 * spellings, and this maps the keys of the new ones to those of the old. */
static json_t *format_1_keys(struct database *db, int64_t profile_id, int norm_group, bool loosely)
{
    json_t *spellings = json_object();
    sqlite3_stmt *models =
        sql_start(db,
                  "SELECT DISTINCT model_id FROM search JOIN unit USING (model_id) "
                  "WHERE profile_id = ? AND position = 0 AND measured_as NOT NULL",
                  "l", profile_id);
    while (sql_next(db, models)) {
        struct graph old;
        load_model(db, sqlite3_column_int64(models, 0), &(struct recipe){.norm_group = norm_group},
                   &old);
        struct graph renewed = graph_copy(&old);
        for (int u = 0; u < renewed.unit_count; u++) {
            free(renewed.units[u].measured_as);
            renewed.units[u].measured_as = NULL;
        }
        graph_finish(&renewed, norm_group);
        for (int u = 0; sql_healthy(db) && u < old.unit_count; u++) {
            char *today = key_of(renewed.kinds[renewed.units[u].kind].signature, loosely);
            char *then = key_of(old.kinds[old.units[u].kind].signature, loosely);
            json_object_set_new(spellings, today, json_string(then));
            free(today);
            free(then);
        }
        graph_free(&renewed);
        graph_free(&old);
    }
    return spellings;
}

static int compare_costs(const void *a, const void *b)
{
    const struct unit_cost *first = a;
    const struct unit_cost *second = b;
    int order = first->kind - second->kind;
    order = order ? order : strcmp(phase_names[first->phase], phase_names[second->phase]);
    order = order ? order : first->threads - second->threads;
    order = order ? order : first->samples - second->samples;
    return order ? order : strcmp(first->kernel, second->kernel);
}

/* Adds those of the kinds that have none yet. The rows lie in the order in which jobs add them, so
 * all are read once, and then sorted. */
static void load_costs(struct database *db, const struct graph *graph, struct profile *profile,
                       bool loosely)
{
    json_t *spellings = format_1_keys(db, profile->id, graph->norm_group, loosely);
    struct names last_kinds = {0};
    int *earlier_kinds = NEW(int, graph->kind_count); /* that have the same key */
    bool *timed = NEW(bool, graph->kind_count);
    for (int i = 0; i < profile->cost_count; i++)
        timed[profile->costs[i].kind] = true;
    for (int kind = 0; kind < graph->kind_count; kind++) {
        if (timed[kind])
            continue;
        char *key = key_of(graph->kinds[kind].signature, loosely);
        earlier_kinds[kind] = names_find(&last_kinds, json_text(spellings, key, key));
        names_set(&last_kinds, json_text(spellings, key, key), kind);
        free(key);
    }
    sqlite3_stmt *rows = rows_select(db, &costs, "WHERE profile_id = ?", "l", profile->id);
    for (struct unit_cost cost = {0}; graph->kind_count && rows_next(db, &costs, rows, &cost);) {
        char *key = key_of(sql_text(rows, 1), loosely);
        for (cost.kind = names_find(&last_kinds, key); cost.kind >= 0;
             cost.kind = earlier_kinds[cost.kind])
            *APPEND(profile->costs, profile->cost_count) = cost;
        free(key);
    }
    free(timed);
    if (profile->costs)
        qsort(profile->costs, (size_t)profile->cost_count, sizeof *profile->costs, compare_costs);
    free(earlier_kinds);
    names_free(&last_kinds);
    json_decref(spellings);
}

void load_similar_costs(struct database *db, const struct graph *graph, struct profile *profile)
{
    load_costs(db, graph, profile, true);
}

void load_profile(struct database *db, int64_t id, const struct graph *graph,
                  struct profile *profile)
{
    *profile = (struct profile){0};
    sqlite3_stmt *rows = rows_select(db, &profiles, "WHERE id = ?", "l", id);
    if (!sql_expect(db, rows_next(db, &profiles, rows, profile), "a profile is missing"))
        return;
    int64_t machine_id = sqlite3_column_int64(rows, 0);
    machine_select(db, machine_id, &profile->machine);
    profile->links = machine_select_links(db, machine_id, &profile->link_count);
    load_costs(db, graph, profile, false);
    rows = rows_select(db, &allreduces, "WHERE profile_id = ?", "l", id);
    for (struct allreduce_cost cost = {0}; rows_next(db, &allreduces, rows, &cost);)
        if (sql_expect(db,
                       cost.hosts > 0 && cost.ranks >= cost.hosts && cost.ranks > 1 &&
                           cost.seconds > 0,
                       "an allreduce's time"))
            *APPEND(profile->allreduces, profile->allreduce_count) = cost;
}

struct graph_form *list_graph_forms(struct database *db, int64_t profile_id, int *count)
{
    sqlite3_stmt *rows =
        sql_start(db,
                  "SELECT coalesce(rewrites, ?) AS names, precision = ? "
                  "FROM search JOIN model ON model.id = model_id WHERE profile_id = ? "
                  "GROUP BY names, precision ORDER BY max(search.id) DESC",
                  "ttl", first_rewrites, precision_names[PRECISION_BF16], profile_id);
    struct graph_form *forms = NULL;
    for (*count = 0; sql_next(db, rows);) {
        struct graph_form *form = APPEND(forms, *count);
        TEXT_SET(form->rewrites, sql_text(rows, 0));
        form->precision = sqlite3_column_int(rows, 1) ? PRECISION_BF16 : PRECISION_FLOAT32;
    }
    return forms;
}

static bool same_versions(const struct versions *a, const struct versions *b)
{
    return text_equal(a->hpf, b->hpf) && text_equal(a->onednn, b->onednn) &&
           text_equal(a->mpi, b->mpi) && text_equal(a->simd, b->simd);
}

int64_t find_profile(struct database *db, const struct machine *machine,
                     const struct versions *versions)
{
    sqlite3_stmt *rows =
        rows_select(db, &profiles,
                    "WHERE ? OR id IN (SELECT profile_id FROM search) "
                    "ORDER BY (SELECT network != 'none' FROM machine WHERE id = machine_id) DESC, "
                    "  (SELECT cores FROM machine WHERE id = machine_id) DESC, "
                    "  (SELECT max(search.id) FROM search WHERE profile_id = profile.id) DESC",
                    "i", machine != NULL);
    for (struct profile profile = {0}; rows_next(db, &profiles, rows, &profile);) {
        machine_select(db, sqlite3_column_int64(rows, 0), &profile.machine);
        if (!machine ||
            (machine_matches(machine, &profile.machine) && !profile_has_expired(&profile) &&
             same_versions(versions, &profile.versions)))
            return profile.id;
    }
    return 0;
}
