/* hpf-run: trains a stored plan on data, or benchmarks it without. */
#include "base/file.h"
#include "cli/options.h"
#include "cli/run.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AT(member) offsetof(struct run_options, member)

static const struct option_spec option_specs[] = {
    {"data", "PATH", "train on an .npz file or IDX files (else: benchmark)", OPTION_TEXT, AT(data)},
    {"epochs", "N", "passes over the data (1)", OPTION_COUNT, AT(epochs)},
    {"steps", "N", "stop after so many steps, or time so many", OPTION_COUNT, AT(steps)},
    {"seed", "N", "of initial weights, shuffling and dropout (0)", OPTION_NUMBER, AT(seed)},
    {"no-shuffle", NULL, "take the samples in order", OPTION_FLAG, AT(no_shuffle)},
    {"no-scale", NULL, "do not divide bytes by 255", OPTION_FLAG, AT(no_scale)},
    {"weights", "FILE", "start from a Keras .weights.h5 file", OPTION_TEXT, AT(weights)},
    {"save", "FILE", "the trained .weights.h5 (a new file by the database)", OPTION_TEXT, AT(save)},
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

static const struct usage_text usage = {
    "hpf-run", "PLAN.db",
    "Train a plan from hpf-tune on data, or measure its speed against baselines.", option_specs,
    COUNT_OF(option_specs)};

static const char weights_ending[] = ".weights.h5";

static bool check_options(const struct run_options *options, struct error *err)
{
    if (options->data && options->top)
        return error_input(err,
                           "--top benchmarks, so it takes no --data; run it first, and then train");
    if (!options->data && (options->save || options->epochs))
        return error_input(err, "--%s needs --data; without data hpf-run only benchmarks",
                           options->save ? "save" : "epochs");
    if (options->save && !text_ends_with(options->save, weights_ending))
        return error_input(err, "--save %s: the name must end in %s, as Keras requires",
                           options->save, weights_ending);
    if (options->data && !file_is_folder(options->data) && !file_check_readable(options->data, err))
        return false;
    return (!options->weights || file_check_readable(options->weights, err)) &&
           (!options->save || file_check_writable(options->save, err));
}

/* Claims a new name by creating the file, so that two runs at once cannot pick the same. */
static char *claim_weights_file(const char *database)
{
    int stem = (int)strlen(database) - (text_ends_with(database, ".db") ? 3 : 0);
    for (int number = 1;; number++) {
        char *name = text_format("%.*s-%d%s", stem, database, number, weights_ending);
        int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0666);
        if (file >= 0)
            close(file);
        if (file >= 0 || !file_exists(name))
            return name;
        free(name);
    }
}

static bool train(struct runner *runner, int64_t plan_id, struct error *err)
{
    const struct run_options *options = runner->options;
    struct measurement trained = {0};
    load_plan(runner->db, plan_id, &runner->graph, &trained.plan);
    bool ok = database_check(runner->db, err) && runner_check_fit(runner, &trained.plan, err);
    if (ok) {
        char *save = options->save ? heap_string(options->save)
                                   : claim_weights_file(runner->session->database);
        ok = runner_execute(runner, &trained.plan, save, &trained.run, err);
        if (!ok && !options->save && file_size(save) == 0)
            unlink(save);
        if (ok && !runner_record(runner, &trained.run, err))
            ok = error_within(err, "the weights are in %s", save);
        if (ok)
            report_training(&trained, save, options->json);
        free(save);
    }
    plan_free(&trained.plan);
    run_free(&trained.run);
    return ok;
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
    return runner->options->data ? train(runner, plan_id, err)
                                 : run_benchmark(runner, plan_id, err);
}

static bool run(struct session *session, int argc, char **argv, struct error *err)
{
    struct run_options options = {.baseline_budget_s = 300};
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
