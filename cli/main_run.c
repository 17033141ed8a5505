/* hpf-run: trains a stored plan on data, or benchmarks it without. */
#include "base/file.h"
#include "cli/data_options.h"
#include "cli/run_train.h"

#include <stdlib.h>

#define AT(member) offsetof(struct run_options, member)

static const struct option_spec option_specs[] = {
    {"seed", "N", "of initial weights, shuffling and dropout (0)", OPTION_NUMBER, AT(seed)},
    {"plan", "ID", "another plan (the latest search's best)", OPTION_COUNT, AT(plan)},
    {"top", "K", "measure the K best; the winner becomes the default", OPTION_COUNT, AT(top)},
    {"no-baselines", NULL, "benchmark the plan alone", OPTION_FLAG, AT(no_baselines)},
    {"baseline-budget", "SECONDS", "skip a baseline predicted to take longer (300)", OPTION_REAL,
     AT(baseline_budget_s)},
    {"hostfile", "FILE", "hosts, in Open MPI's format (the one tuned with)", OPTION_TEXT,
     AT(hostfile)},
    {"oversubscribe", NULL, "run on hosts that are too small, as no measure of speed", OPTION_FLAG,
     AT(oversubscribe)},
    {"synchronous-sends", NULL, "let no send finish before its receive, for tests", OPTION_FLAG,
     AT(synchronous_sends)},
    {"json", NULL, "print a JSON object for each plan", OPTION_FLAG, AT(json)},
};

static const struct option_group options_group = {"Running", option_specs, COUNT_OF(option_specs)};
static const struct usage_text usage = {
    "hpf-run",
    "PLAN.db",
    "Train a plan from hpf-tune on data, or measure its speed against baselines.",
    {{&data_option_group, AT(training.data)}, {&training_options, AT(training)}, {&options_group}}};

static bool check_options(const struct run_options *options, struct error *err)
{
    if (*options->training.data.path && options->top)
        return error_input(err,
                           "--top benchmarks, so it takes no --data; run it first, and then train");
    return run_train_check(&options->training, err);
}

static bool run_plan(struct runner *runner, struct error *err)
{
    struct session *session = runner->session;
    struct search *search = &runner->search;
    int64_t plan_id = 0;
    if (!find_plan(runner->db, runner->options->plan, &plan_id, err))
        return false;
    load_search(runner->db, find_search_of(runner->db, plan_id), search);
    load_model(runner->db, search->model_id, search->recipe.norm_group, &runner->graph);
    if (!database_check(runner->db, err) || !file_check_writable(session->database, err))
        return false;

    session->hostfile = runner->options->hostfile;
    if (!session->hostfile && !session->world && !getenv("SLURM_JOB_ID") &&
        file_exists(search->hostfile))
        session->hostfile = search->hostfile;
    if (!session_survey(session, &runner->here, err))
        return false;
    if (!*search->machine.name &&
        !text_equal(search->machine.cpu_model, runner->here.machine.cpu_model))
        progress_note(&session->progress,
                      "Warning: the plan was tuned on %s, and this is %s; tune again "
                      "here for the best speed",
                      search->machine.cpu_model, runner->here.machine.cpu_model);
    return *runner->options->training.data.path ? run_train(runner, plan_id, err)
                                                : run_benchmark(runner, plan_id, err);
}

static bool run(struct session *session, int argc, char **argv, struct error *err)
{
    struct run_options options = {.training = TRAINING_DEFAULTS, .baseline_budget_s = 300};
    if (!options_parse(&usage, argc, argv, &options, &session->database, err))
        return false;
    if (!session->database)
        return true;
    struct runner runner = {.session = session, .options = &options};
    runner.db = check_options(&options, err) ? database_open(session->database, true, err) : NULL;
    bool ok = runner.db && run_plan(&runner, err);
    database_close(runner.db);
    graph_free(&runner.graph);
    free(runner.search.links);
    return ok;
}

int main(int argc, char **argv)
{
    return session_main(usage.program, run, argc, argv);
}
