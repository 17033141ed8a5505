/* hpf-run: trains a stored plan on data, or benchmarks it without. */
#include "cli/run/all.h"
#include "cli/run/benchmark.h"
#include "cli/run/data_options.h"
#include "cli/run/merge.h"
#include "cli/run/sbatch.h"
#include "cli/run/train.h"

#define AT(member) offsetof(struct run_options, member)

static const struct option_spec benchmark_specs[] = {
    {"top", "K", "measure the K best; the winner becomes the default", OPTION_COUNT, AT(top)},
    {"all", NULL, "measure each plan that fits, until it has its repeats", OPTION_FLAG, AT(all)},
    {"nodes", "N", "with --all, only the plans for so many hosts", OPTION_COUNT, AT(nodes)},
    {"repeats", "N", "runs of each plan, in turns (1; 3 with --all or --top)", OPTION_COUNT,
     AT(repeats)},
    {"repeat", "RUN", "measure a stored run again, and show the difference", OPTION_COUNT,
     AT(repeat)},
    {"no-baselines", NULL, "benchmark the plan alone", OPTION_FLAG, AT(no_baselines)},
    {"baseline-budget", "T", "skip a baseline predicted to take longer (5m)", OPTION_SECONDS,
     AT(baseline_budget_s)},
};

static const struct option_spec running_specs[] = {
    {"plan", "ID", "another plan (the latest search's best)", OPTION_COUNT, AT(plan)},
    {"seed", "N", "of initial weights, shuffling and dropout (0)", OPTION_NUMBER, AT(seed)},
    {"hostfile", "FILE", "hosts, in Open MPI's format (the one tuned with)", OPTION_TEXT,
     AT(hostfile)},
    {"sbatch", NULL, "write a Slurm script that does the rest of this command", OPTION_FLAG,
     AT(sbatch)},
    {"merge", "OTHER.db...", "add other databases or files of results, and run nothing",
     OPTION_TEXTS, AT(merge)},
    {"lock-timeout", "T", "wait so long for another writer of the database (1m)", OPTION_SECONDS,
     AT(lock_patience_s)},
    {"oversubscribe", NULL, "run on hosts that are too small, as no measure of speed", OPTION_FLAG,
     AT(oversubscribe)},
    {"synchronous-sends", NULL, "let no send finish before its receive, for tests", OPTION_FLAG,
     AT(synchronous_sends)},
    {"json", NULL, "print a JSON object for each plan", OPTION_FLAG, AT(json)},
};

static const struct option_group benchmark_options = {"Benchmarks", benchmark_specs,
                                                      COUNT_OF(benchmark_specs)};
static const struct option_group running_options = {"Running", running_specs,
                                                    COUNT_OF(running_specs)};
static const struct usage_text usage = {
    "hpf-run",
    "PLAN.db",
    "Train a plan from hpf-tune on data, or measure its speed against baselines.",
    {{&data_option_group, AT(training.data)},
     {&training_options, AT(training)},
     {&benchmark_options},
     {&running_options},
     {&session_options, AT(limits)}},
    AT(more_operands),
    session_print_libraries};

static bool check_options(const struct run_options *options, struct error *err)
{
    bool has_data = *options->training.data.path;
    bool chooses = options->plan || options->top || options->all;
    bool rehearses = options->training.dry_run;
    const struct {
        bool applies;
        const char *message;
    } mistakes[] = {
        {has_data && options->top,
         "--top benchmarks, so it takes no --data; run it first, and then train"},
        {has_data && options->all, "--all benchmarks, so it takes no --data"},
        {has_data && (options->repeat || options->repeats),
         "--repeat and --repeats are for benchmarks, so they take no --data"},
        {options->all && options->plan, "--all measures every plan, so it takes no --plan"},
        {options->repeat && chooses,
         "--repeat takes its plan from the run; for several runs of each plan, pass --repeats"},
        {options->nodes && !options->all,
         "--nodes picks among the plans of --all; hpf-tune --nodes makes a plan for so many"},
        {rehearses && (options->all || options->repeat),
         "--dry-run checks one plan, so it takes neither --all nor --repeat"},
        {options->sbatch && rehearses, "--sbatch makes the checks of --dry-run by itself"},
        {options->sbatch && options->hostfile,
         "--sbatch takes no --hostfile, since Slurm picks the hosts"},
        {options->merge.count &&
             (has_data || chooses || options->repeat || options->sbatch || rehearses),
         "--merge only merges; run plans with another command"},
    };
    if (options->more_operands.count && !options->merge.count)
        return error_input(err, "'%s' is one %s too many", options->more_operands.items[0],
                           usage.operand);
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        if (mistakes[i].applies)
            return error_input(err, "%s", mistakes[i].message);
    return run_train_check(&options->training, err);
}

static bool open_database(struct runner *runner, struct error *err)
{
    struct session *session = runner->session;
    runner->db = database_open(session->database, true, err);
    if (!runner->db || !file_check_writable(session->database, err))
        return false;
    bool only_looks = runner->options->training.dry_run || runner->options->sbatch;
    if (!only_looks && workspace_recover(session->database, &session->progress) > 0) {
        database_close(runner->db);
        runner->db = database_open(session->database, false, err);
    }
    return runner->db != NULL;
}

static bool run_plans(struct runner *runner, int argc, char **argv, struct error *err)
{
    const struct run_options *options = runner->options;
    int64_t plan_id = 0;
    if (!find_plan(runner->db, options->plan, &plan_id, err) ||
        !runner_select(runner, plan_id, err))
        return false;
    if (options->sbatch)
        return run_sbatch(runner, plan_id, argc, argv, err);
    if (options->repeat)
        return run_repeat(runner, err);
    if (options->training.dry_run)
        return run_train(runner, plan_id, err);
    if (!runner_survey(runner, err))
        return false;
    if (options->all)
        return run_all(runner, err);
    return *options->training.data.path ? run_train(runner, plan_id, err)
                                        : run_benchmark(runner, plan_id, err);
}

static bool run(struct session *session, int argc, char **argv, struct error *err)
{
    struct run_options options = {.training = TRAINING_DEFAULTS,
                                  .limits = SESSION_LIMITS,
                                  .baseline_budget_s = 300,
                                  .lock_patience_s = DATABASE_PATIENCE_S};
    if (!options_parse(&usage, argc, argv, &options, &session->database, err))
        return false;
    if (!session->database)
        return true;
    if (!check_options(&options, err))
        return false;
    if (!options.sbatch)
        session_set_limits(session, &options.limits);
    struct runner runner = {.session = session, .options = &options};
    bool ok = options.merge.count
                  ? run_merge(&runner, err)
                  : open_database(&runner, err) && run_plans(&runner, argc, argv, err);
    runner_free(&runner);
    return ok;
}

int main(int argc, char **argv)
{
    return session_main(usage.program, run, argc, argv);
}
