#include "study/run/all.h"

#include "base/numbers.h"
#include "study/run/fit.h"
#include "study/run/measure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct contender {
    struct listed_plan listed;
    bool timed, failed;
    int runs; /* that it has */
};

/* Plans that are skipped for one reason. */
struct skip {
    char *reason, *code;
    int64_t first;
    int count;
};

struct campaign {
    struct runner *runner;
    struct run like; /* runs count only if they were made with this processor and these versions */
    struct contender *entries;
    struct skip *skips;
    int count, skip_count;
    int wanted, measured, failures;
    double length_s;
};

static bool is_asked_for(const struct run_request *request, const struct listed_plan *plan)
{
    bool as_candidate =
        plan->is_default || (plan->place && (!request->top || plan->place <= request->top));
    bool as_baseline = plan->is_baseline && !request->no_baselines;
    return (as_candidate || as_baseline) && (!request->nodes || plan->hosts == request->nodes);
}

struct listed_plan *run_all_select(const struct runner *runner, int *count)
{
    int listed = 0;
    struct listed_plan *plans = list_plans(runner->db, &listed);
    *count = 0;
    for (int i = 0; i < listed; i++) {
        if (!is_asked_for(runner->request, &plans[i]))
            continue;
        int equal = 0;
        while (equal < *count && plans[equal].first_equal != plans[i].first_equal)
            equal++;
        if (equal == *count)
            plans[(*count)++] = plans[i];
        else
            plans[equal].is_default |= plans[i].is_default;
    }
    return plans;
}

static void note_skip(struct campaign *campaign, int64_t plan_id, const struct error *why)
{
    const char *reason = strchr(why->message + strlen("plan "), ' ') + 1;
    int e = 0;
    while (e < campaign->skip_count && !text_equal(campaign->skips[e].reason, reason))
        e++;
    if (e == campaign->skip_count)
        *APPEND(campaign->skips, campaign->skip_count) = (struct skip){
            .reason = heap_string(reason), .code = heap_string(why->code), .first = plan_id};
    campaign->skips[e].count++;
}

static void explain_skips(const struct campaign *campaign)
{
    for (int e = 0; e < campaign->skip_count; e++) {
        const struct skip *skipped = &campaign->skips[e];
        char others[48] = "";
        if (skipped->count > 1)
            snprintf(others, sizeof others, " and %d more", skipped->count - 1);
        progress_advise(&campaign->runner->session->progress, skipped->code,
                        "Skipping plan %" PRId64 "%s: %s %s", skipped->first, others,
                        *others ? "each" : "it", skipped->reason);
    }
}

static bool can_measure(const struct runner *runner, const struct listed_plan *listed,
                        const struct plan *plan, struct error *reason)
{
    if (plan->oversubscribed && !runner->request->oversubscribe)
        return error_input_coded(reason, "plan_oversubscribed",
                                 "plan %" PRId64
                                 " has more threads than cores, so its time would mean nothing",
                                 plan->id);
    bool is_only_baseline = !listed->place && !listed->is_default;
    return fit_check(runner, plan, reason) &&
           (!is_only_baseline || benchmark_check_budget(runner, plan, reason));
}

static bool consider(struct campaign *campaign, const struct listed_plan *listed, struct error *err)
{
    struct runner *runner = campaign->runner;
    const struct run_request *request = runner->request;
    struct plan plan;
    struct error reason;
    bool ok = runner_load(runner, listed->id, &plan, err);
    if (ok && can_measure(runner, listed, &plan, &reason)) {
        struct contender *entry = APPEND(campaign->entries, campaign->count);
        *entry = (struct contender){
            .listed = *listed, .timed = !request->oversubscribe && !request->synchronous_sends};
        free(list_benchmarks(runner->db, plan.id, &campaign->like, entry->timed, &entry->runs));
        int missing = MAX(benchmark_turns(request, true) - entry->runs, 0);
        campaign->wanted += missing;
        campaign->length_s += missing * benchmark_length_s(&plan, request->training.steps);
    } else if (ok) {
        note_skip(campaign, plan.id, &reason);
    }
    plan_free(&plan);
    return ok && database_check(runner->db, err);
}

static bool prepare(struct campaign *campaign, struct error *err)
{
    struct runner *runner = campaign->runner;
    campaign->like.versions = job_versions();
    TEXT_SET(campaign->like.cpu_model, runner->here.machine.cpu_model);
    int count = 0;
    struct listed_plan *plans = run_all_select(runner, &count);
    bool ok = database_check(runner->db, err);
    for (int i = 0; ok && i < count; i++)
        ok = consider(campaign, &plans[i], err);
    free(plans);
    if (!ok)
        return false;
    explain_skips(campaign);
    if (!count)
        return error_input(err, "%s: it has no plan on %s", runner->session->database,
                           text_count(runner->request->nodes, "node", "nodes").text);
    if (!campaign->count)
        return error_input(err, "%s: none of its plans can be measured here",
                           runner->session->database);
    struct phrase plans_text = text_count(campaign->count, "plan", "distinct plans");
    if (campaign->wanted)
        progress_note(&runner->session->progress, "Measuring %s: %s to go, in about %s",
                      plans_text.text, text_count(campaign->wanted, "run", "runs").text,
                      text_seconds(campaign->length_s).text);
    else
        progress_advise(&runner->session->progress, "all_measured", "Nothing is left to measure");
    return true;
}

/* A plan that fails is given up, and the others carry on. False if none should. */
static bool take_turn(struct campaign *campaign, struct contender *entry, struct error *err)
{
    struct runner *runner = campaign->runner;
    struct progress *progress = &runner->session->progress;
    struct plan plan;
    struct run run = {0};
    bool ok = runner_load(runner, entry->listed.id, &plan, err);
    if (ok)
        progress_note(progress, "[%d/%d] plan %" PRId64 ", batch %d: %s",
                      campaign->measured + campaign->failures + 1, campaign->wanted, plan.id,
                      runner->search.recipe.batch, layout_text(&plan.layout).text);
    ok = ok && benchmark_measure(runner, &plan, runner->request->training.steps, &run, err);
    entry->runs += ok;
    campaign->measured += ok;
    entry->failed = !ok && err->status != STATUS_STOPPED && !benchmark_succeeded(&run);
    if (entry->failed) {
        progress_advise(progress, err->code, "Warning: plan %" PRId64 " failed: %s", plan.id,
                        err->message);
        campaign->wanted -= benchmark_turns(runner->request, true) - entry->runs - 1;
        campaign->failures++;
    }
    run_free(&run);
    plan_free(&plan);
    return ok || entry->failed;
}

static bool take_turns(struct campaign *campaign, struct error *err)
{
    for (int turn = 0; turn < benchmark_turns(campaign->runner->request, true); turn++)
        for (struct contender *entry = campaign->entries;
             entry < campaign->entries + campaign->count; entry++)
            if (entry->runs <= turn && !entry->failed && !take_turn(campaign, entry, err))
                return false;
    return true;
}

static bool compare(const struct runner *runner, struct error *err)
{
    struct database *db = runner_begin(runner, err);
    if (db)
        store_missing_comparisons(db);
    return database_finish(db, err);
}

static void load_median(const struct campaign *campaign, struct database *db, int64_t plan_id,
                        bool timed, struct measurement *into)
{
    int64_t *ids = list_benchmarks(db, plan_id, &campaign->like, timed, &into->repeats);
    if (into->repeats)
        load_run(db, ids[into->repeats / 2], &into->run);
    free(ids);
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE(((const struct contender *)a)->listed.id,
                   ((const struct contender *)b)->listed.id);
}

/* From the database as it is now, so that earlier commands' runs count too. */
static bool report(struct campaign *campaign, struct error *err)
{
    struct runner *runner = campaign->runner;
    struct database *db = database_open(runner->session->database, err);
    if (!db)
        return false;
    qsort(campaign->entries, (size_t)campaign->count, sizeof *campaign->entries, compare_entries);
    struct all_row *rows = NEW(struct all_row, campaign->count);
    bool ok = true;
    for (int i = 0; ok && i < campaign->count; i++) {
        const struct contender *entry = &campaign->entries[i];
        struct measurement one_core = {0};
        ok = runner_load(runner, entry->listed.id, &rows[i].own.plan, err);
        load_median(campaign, db, entry->listed.id, entry->timed, &rows[i].own);
        load_median(campaign, db, find_baseline(db, runner->search.id, BASELINE_ONE_CORE), true,
                    &one_core);
        rows[i].batch = runner->search.recipe.batch;
        rows[i].speedup = measurement_speedup(&rows[i].own, &one_core);
        rows[i].failed = entry->failed;
        run_free(&one_core.run);
    }
    ok = ok && database_check(db, err);
    if (ok)
        runner->observer.measured_all(runner->observer.context, rows, campaign->count);
    for (int i = 0; i < campaign->count; i++) {
        plan_free(&rows[i].own.plan);
        run_free(&rows[i].own.run);
    }
    free(rows);
    database_close(db);
    return ok;
}

static bool measure_and_report(struct campaign *campaign, struct error *err)
{
    struct error late;
    bool ok = take_turns(campaign, err);
    if (campaign->measured && (ok || err->status == STATUS_STOPPED))
        ok &= compare(campaign->runner, ok ? err : &late);
    ok &= report(campaign, ok ? err : &late);
    if (!ok && err->status == STATUS_STOPPED) {
        late = *err;
        error_set(err, STATUS_STOPPED, "%s after %d of %s; the same command carries on",
                  late.message, campaign->measured,
                  text_count(campaign->wanted, "run", "runs").text);
    }
    return ok && (!campaign->failures ||
                  error_failed(err, "%s failed, as reported above; the same command tries again",
                               text_count(campaign->failures, "plan", "plans").text));
}

bool run_all(struct runner *runner, struct error *err)
{
    struct campaign campaign = {.runner = runner};
    bool ok = prepare(&campaign, err) && measure_and_report(&campaign, err);
    for (int e = 0; e < campaign.skip_count; e++) {
        free(campaign.skips[e].reason);
        free(campaign.skips[e].code);
    }
    free(campaign.skips);
    free(campaign.entries);
    return ok;
}
