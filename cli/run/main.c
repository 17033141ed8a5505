/* hpf-run: trains a stored plan on data, or benchmarks it without. */
#include "base/shell.h"
#include "cli/command.h"
#include "cli/run/report.h"
#include "cli/run/sbatch.h"
#include "study/run/all.h"
#include "study/run/benchmark.h"
#include "study/run/merge.h"
#include "study/run/train.h"

#include <stdlib.h>

static bool run_plans(struct runner *runner, const struct run_options *options, struct error *err)
{
    const struct training *training = &options->request.training;
    int64_t plan_id = 0;
    if (!runner_open(runner, options->request.dry_run || options->sbatch, err) ||
        !find_plan(runner->db, options->plan, &plan_id, err) ||
        !runner_select(runner, plan_id, err))
        return false;
    if (options->sbatch)
        return sbatch_write(runner, options, plan_id, err);
    if (options->rerun)
        return run_rerun(runner, options->rerun, err);
    if (options->request.dry_run)
        return run_train(runner, plan_id, err);
    if (!runner_survey(runner, err))
        return false;
    if (options->request.all)
        return run_all(runner, err);
    return *training->data.path ? run_train(runner, plan_id, err)
                                : run_benchmark(runner, plan_id, err);
}

static bool merge(const struct runner *runner, const struct run_options *options, struct error *err)
{
    int named = options->merge.count;
    int count = named + options->more_operands.count;
    const char **paths = NEW(const char *, count);
    for (int i = 0; i < count; i++)
        paths[i] = i < named ? options->merge.items[i] : options->more_operands.items[i - named];
    struct merge_counts *merged = NEW(struct merge_counts, count);
    bool ok = run_merge(runner, paths, count, merged, err);
    for (int i = 0; ok && i < count; i++)
        report_merge(paths[i], options->database, &merged[i], options->json);
    free(merged);
    free(paths);
    return ok;
}

static bool run(struct session *session, int argc, char **argv, struct error *err)
{
    struct run_options options;
    if (!run_options_parse(argc, argv, &options, err))
        return false;
    if (!options.database)
        return true;
    session->database = options.database;
    if (!options.sbatch)
        session_set_limits(session, &options.limits);
    struct runner runner = {.session = session,
                            .request = &options.request,
                            .observer = report_observer(&options.json)};
    bool ok =
        (options.merge.count ? merge(&runner, &options, err) : run_plans(&runner, &options, err));
    if (*runner.stopped_in) {
        struct text folder = {0};
        shell_quote(&folder, runner.stopped_in);
        error_append(err, "; to go on, run it again with --checkpoint %s --resume", folder.chars);
        free(folder.chars);
    }
    runner_free(&runner);
    return ok;
}

int main(int argc, char **argv)
{
    return command_main("hpf-run", run, argc, argv);
}
