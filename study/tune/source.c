/* Planning from the costs in another database, which nothing can be added to. */
#include "db/profiles.h"
#include "db/store.h"
#include "graph/rewrites/rewrite.h"
#include "graph/slices.h"
#include "planner/split_costs.h"
#include "study/tune/tuning.h"

#include <stdlib.h>
#include <string.h>

/* How far the source's costs go for one form of the graph. */
struct coverage {
    struct graph_form form;
    bool complete;
    bool other_group; /* some batch norm has the costs of another norm group */
    int missing_kinds, first_missing;
    struct phrase other_update; /* the name of any that was timed */
    bool has_update;
};

static bool has_costs(const struct profile *profile, int kind)
{
    for (int i = 0; i < profile->cost_count; i++)
        if (profile->costs[i].kind == kind)
            return true;
    return false;
}

/* A release may copy values by other ops than the one that measured. Returns whether a batch norm
 * had no costs of its own. */
static bool load_costs(const struct tuning *tuning, struct database *db, struct profile *profile)
{
    const struct graph *graph = tuning->graph;
    bool other_group = false;
    load_profile(db, tuning->profile.id, graph, profile);
    for (int kind = 0; kind < graph->kind_count; kind++) {
        const struct unit *unit = &graph->units[graph->kinds[kind].first_unit];
        other_group |= unit->op->uses_groups && !unit->frozen && !has_costs(profile, kind);
    }
    load_similar_costs(db, graph, profile);
    for (int kind = 0; kind < graph->kind_count; kind++)
        if (text_has_word("slice split", graph->units[graph->kinds[kind].first_unit].op->name) &&
            !has_costs(profile, kind))
            split_costs_add_copying(profile, graph, kind);
    return other_group;
}

static struct coverage try_form(struct tuning *tuning, struct database *db, struct graph_form form)
{
    struct graph *graph = tuning->graph;
    const struct optimizer *optimizer = &tuning->request->model->optimizer;
    struct profile profile;
    int norm_group = graph->norm_group;
    graph_rewrite(graph, form.rewrites);
    slices_find(graph, optimizer);
    graph->precision = form.precision;
    graph_finish(graph, norm_group);

    struct coverage found = {.form = form, .other_group = load_costs(tuning, db, &profile)};
    struct phrase update = profile_update_name(optimizer);
    for (int i = 0; i < profile.cost_count; i++) {
        const struct unit_cost *cost = &profile.costs[i];
        struct profile_point point = {.threads = cost->threads, .samples = cost->samples};
        bool own = text_equal(cost->kernel, update.text);
        found.has_update |= own && unit_trains(&graph->units[graph->kinds[cost->kind].first_unit]);
        if (cost->phase == PHASE_UPDATE && !own)
            TEXT_SET(found.other_update.text, cost->kernel);
        found.complete |=
            own && cost->kind == 0 && profile_covers(&profile, graph, optimizer, point);
    }
    for (int kind = 0; kind < graph->kind_count; kind++)
        if (!has_costs(&profile, kind) && found.missing_kinds++ == 0)
            found.first_missing = kind;
    profile_free(&profile);
    return found;
}

/* The wanted form, then with the rewrites of each that was measured, and last with its precision
 * too, which serves only to name the cause. The graph is left in the closest. */
static struct coverage find_closest(struct tuning *tuning, struct database *db,
                                    struct graph_form wanted)
{
    int count = 0;
    struct graph_form *measured = list_graph_forms(db, tuning->profile.id, &count);
    struct coverage best = try_form(tuning, db, wanted);
    for (int i = 0; i < 2 * count && !best.complete; i++) {
        struct graph_form form = measured[i % count];
        form.precision = i < count ? wanted.precision : form.precision;
        struct coverage found = try_form(tuning, db, form);
        if (found.missing_kinds < best.missing_kinds ||
            (found.complete && form.precision == wanted.precision))
            best = found;
    }
    free(measured);
    return best.complete ? best : try_form(tuning, db, best.form);
}

/* Of profile_update_name's. The caller frees it. */
static char *describe_update(const char *name)
{
    int length = (int)strcspn(name, "/");
    long arrays = name[length] ? strtol(name + length + 1, NULL, 10) : 0;
    return text_format("%.*s with %s of state%s", length, name,
                       text_count(arrays, "array", "arrays").text,
                       strchr(name, '+') ? " and clipping by norm" : "");
}

/* The graph is in the coverage's form. */
static bool refuse(const struct tuning *tuning, const struct coverage *closest,
                   enum precision precision, struct error *err)
{
    const struct graph *graph = tuning->graph;
    const struct kind *kind = &graph->kinds[closest->first_missing];
    char *own = describe_update(profile_update_name(&tuning->request->model->optimizer).text);
    char *other = describe_update(closest->other_update.text);
    if (closest->missing_kinds)
        error_set_coded(err, STATUS_BAD_INPUT, "no_costs",
                        "it has no costs for %d of this model's %d kinds of unit; the first is "
                        "that of layer '%s' (%s)",
                        closest->missing_kinds, graph->kind_count,
                        graph_unit_name(graph, kind->first_unit), kind->signature);
    else if (closest->form.precision != precision)
        error_set_coded(err, STATUS_BAD_INPUT, "no_costs",
                        "it has no costs for this model in %s, only in %s",
                        precision_names[precision], precision_names[closest->form.precision]);
    else if (!closest->has_update && *closest->other_update.text)
        error_set_coded(err, STATUS_BAD_INPUT, "no_costs",
                        "it has no costs for this model's optimizer, which is %s, but for %s", own,
                        other);
    else
        error_set_coded(err, STATUS_BAD_INPUT, "no_costs",
                        "it has no costs for the whole model at any one size, as when its "
                        "measuring was interrupted");
    free(own);
    free(other);
    return error_within(err, "%s", tuning->request->from);
}

static void tell_of_form(const struct tuning *tuning, struct graph_form wanted,
                         const struct coverage *found)
{
    struct progress *progress = &tuning->session->progress;
    const char *path = tuning->request->from;
    if (!text_equal(found->form.rewrites, wanted.rewrites))
        progress_note(progress,
                      "Layers are fused as when %s was measured; a plan from new costs may be "
                      "faster",
                      path);
    if (found->other_group)
        progress_note(progress, "Batch norm's costs in %s are for groups of another size", path);
}

bool tune_match_source(struct tuning *tuning, int norm_group, struct error *err)
{
    struct database *db = database_open_costs(tuning->request->from, err);
    if (!db)
        return false;
    struct graph_form wanted = {.precision = tuning->graph->precision};
    TEXT_SET(wanted.rewrites, tuning->graph->rewrites);
    graph_finish(tuning->graph, norm_group);
    struct coverage closest = find_closest(tuning, db, wanted);
    bool ok = database_check(db, err) &&
              ((closest.complete && closest.form.precision == wanted.precision) ||
               refuse(tuning, &closest, wanted.precision, err));
    database_close(db);
    if (ok)
        tell_of_form(tuning, wanted, &closest);
    return ok;
}

bool tune_load_source(struct tuning *tuning, struct error *err)
{
    struct database *db = database_open_costs(tuning->request->from, err);
    if (!db)
        return false;
    load_costs(tuning, db, &tuning->profile);
    bool ok = database_check(db, err);
    database_close(db);
    return ok && tune_settle_profile(tuning, err);
}
