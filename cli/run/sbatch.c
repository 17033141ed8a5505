#include "cli/run/sbatch.h"

#include "base/shell.h"
#include "cli/report.h"
#include "db/runs.h"
#include "study/run/job_script.h"

#include <inttypes.h>
#include <stdlib.h>

/* The script runs the user's command without --sbatch, after the script's own arguments. */
static bool write_script(const struct runner *runner, const struct run_options *options,
                         struct job_script *script, struct error *err)
{
    char **argv = options->argv;
    for (int i = 1; i < options->argc; i++) {
        /* Options may be abbreviated. */
        if (text_starts_with(argv[i], "--sb") && text_starts_with("--sbatch", argv[i]))
            continue;
        text_append(&script->arguments, " ");
        shell_quote(&script->arguments, argv[i]);
    }
    script->limit_s = options->limits.time_s;
    struct written_script written;
    if (!job_script_write(runner, script, &written, err))
        return false;
    if (options->json)
        report_json(json_pack("{so si si sf sI}", "script", report_path_json(written.path), "hosts",
                              script->needs.hosts, "cores", written.cores, "predicted_s",
                              script->needs.length_s, "wall_time_s", (json_int_t)written.wall_s));
    else
        printf("%s\n", written.path);
    return true;
}

static bool write_study(struct runner *runner, const struct run_options *options, struct error *err)
{
    int count = 0;
    int *sizes = estimate_all_sizes(runner, &count);
    bool ok = database_check(runner->db, err) &&
              (count || error_input(err, "%s: it has no plan on so many nodes", options->database));
    for (int s = 0; ok && s < count; s++) {
        struct job_script script = {.measures = true};
        snprintf(script.label, sizeof script.label, "nodes%d", sizes[s]);
        if (!options->request.nodes)
            text_append(&script.arguments, " --nodes %d", sizes[s]);
        ok = estimate_all(runner, sizes[s], &script.needs, err) &&
             (!script.needs.hosts || write_script(runner, options, &script, err));
        free(script.arguments.chars);
    }
    free(sizes);
    return ok;
}

/* The script resumes, so that it can be submitted again until the training is done. */
static void add_resuming(struct job_script *script, const char *database,
                         struct run_request *request)
{
    struct training *training = &request->training;
    if (!*training->checkpoint) {
        char *folder = job_script_checkpoints(script, database, request);
        char *absolute = file_absolute(folder);
        TEXT_SET(training->checkpoint, absolute);
        free(absolute);
        text_append(&script->arguments, " --checkpoint ");
        shell_quote(&script->arguments, folder);
        free(folder);
    }
    if (!training->resume)
        text_append(&script->arguments, " --resume");
    training->resume = true;
}

bool sbatch_write(struct runner *runner, const struct run_options *options, int64_t plan_id,
                  struct error *err)
{
    if (options->request.all)
        return write_study(runner, options, err);
    if (options->rerun)
        plan_id = find_plan_of_run(runner->db, options->rerun);
    if (!plan_id)
        return error_input(err, "%s: it has no run %d", options->database, options->rerun);
    struct job_script script = {0};
    snprintf(script.label, sizeof script.label, "plan%" PRId64, plan_id);
    /* The default may be another plan by the time that the job starts. */
    if (!options->plan && !options->rerun)
        text_append(&script.arguments, " --plan %" PRId64, plan_id);

    struct run_request in_job = options->request;
    in_job.no_baselines |= options->rerun != 0;
    if (*in_job.training.data.path && run_request_trains(&in_job))
        add_resuming(&script, options->database, &in_job);
    bool ok = job_script_estimate(&script, runner, in_job, plan_id, err) &&
              write_script(runner, options, &script, err);
    free(script.arguments.chars);
    return ok;
}
