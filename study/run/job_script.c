#include "study/run/job_script.h"

#include "base/numbers.h"
#include "base/shell.h"
#include "launch/batch.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Predictions err, machines are shared, and ranks take time to start and to read their data. */
static const double slack = 1.5;
static const double start_s = 120;

bool job_script_estimate(struct job_script *script, struct runner *runner,
                         struct run_request request, int64_t plan_id, struct error *err)
{
    const struct run_request *given = runner->request;
    script->measures = !*request.training.data.path;
    /* This is a login node. The job checks the samples. */
    request.training.data.only_headers = true;
    runner->request = &request;
    bool ok = (script->measures ? estimate_benchmark : estimate_training)(runner, plan_id,
                                                                          &script->needs, err);
    runner->request = given;
    return ok;
}

static struct phrase job_name(const struct graph *graph, const char *label)
{
    struct phrase name;
    snprintf(name.text, sizeof name.text, "hpf-%.32s-%s", graph->name, label);
    char *model = name.text + strlen("hpf-");
    for (int i = 0; graph->name[i] && i < 32; i++)
        model[i] = isalnum((unsigned char)model[i]) ? model[i] : '_';
    return name;
}

static void append_command(struct text *text, const struct job_script *script)
{
    char *folder = file_resolve(".");
    char *program = file_resolve("/proc/self/exe");
    text_append(text, "cd ");
    shell_quote(text, folder);
    text_append(text,
                " || exit\n# exec lets the signal reach hpf-run, which launches the ranks.\nexec ");
    shell_quote(text, program);
    text_append(text, "%s\n", script->arguments.chars);
    free(program);
    free(folder);
}

/* One that the user has edited is never replaced. The caller frees the name. */
static char *choose_name(const struct runner *runner, const char *label, const char *content)
{
    char *stem = runner_stem(runner->session->database);
    char *name = text_format("%s-%s.sbatch", stem, label);
    for (int number = 2; file_exists(name); number++) {
        struct file_bytes old;
        struct error ignored;
        bool same = file_read(name, MIB, &old, &ignored) && text_equal(old.data, content);
        free(old.data);
        if (same)
            break;
        free(name);
        name = text_format("%s-%s-%d.sbatch", stem, label, number);
    }
    free(stem);
    return name;
}

/* With room for the command, mpirun and the data, as far as the hosts are known to have it. */
static size_t memory_to_ask(const struct runner *runner, const struct estimate *needs)
{
    size_t ample_bytes = (size_t)(slack * (double)needs->host_bytes) + GIB;
    return MAX(MIN(ample_bytes, runner->search.machine.memory_bytes), needs->host_bytes);
}

bool job_script_write(const struct runner *runner, const struct job_script *script,
                      struct written_script *written, struct error *err)
{
    const struct estimate *needs = &script->needs;
    double limit_s = script->limit_s > 0 ? script->limit_s : INFINITY;
    struct phrase title = job_name(&runner->graph, script->label);
    struct batch_job job = {.name = title.text,
                            .hosts = needs->hosts,
                            .cores_per_host =
                                MIN(needs->cores_per_host, runner->search.machine.cores),
                            .host_bytes = memory_to_ask(runner, needs),
                            .exclusive = script->measures,
                            .work_s = fmin(start_s + slack * needs->length_s, limit_s),
                            .notice_s = needs->notice_s};
    struct text text = {0};
    text_append(&text, "#!/bin/sh\n");
    *written = (struct written_script){.cores = job.hosts * job.cores_per_host,
                                       .wall_s = batch_slurm.write_directives(&job, &text)};
    text_append(&text,
                "# The work is predicted to take %s. A job that runs out of time ends with status "
                "75.\n",
                text_seconds(needs->length_s).text);
    append_command(&text, script);
    char *name = choose_name(runner, script->label, text.chars);
    TEXT_SET(written->path, name);
    bool ok = file_write(name, text.chars, err);
    if (ok)
        progress_note(
            &runner->session->progress,
            "Wrote a job of %s on %s of %s, for work predicted to take %s",
            text_seconds(written->wall_s).text, text_count(written->cores, "core", "cores").text,
            text_count(job.hosts, "node", "nodes").text, text_seconds(needs->length_s).text);
    free(name);
    free(text.chars);
    return ok;
}

/* Of all that decides what is learned. It names folders that exist, so a setting adds nothing at
 * its default. */
static unsigned digest_of(const struct run_request *request)
{
    const struct training *training = &request->training;
    const struct data_options *data = &training->data;
    struct text text = {0};
    text_append(&text, "%s\n%s\n%" PRId64 " %d %d %d %d %a", training->weights, data->path,
                request->seed, data->no_shuffle, data->scale - data->no_scale, data->flip,
                data->shift, data->validation_split);
    if (*data->class_weights)
        text_append(&text, "\nclasses %s", data->class_weights);
    if (training->fresh_optimizer)
        text_append(&text, "\nfresh");
    if (training->patience)
        text_append(&text, "\nmonitor %s", training->monitor);
    uint64_t hash = text_hash(TEXT_HASH_START, text.chars);
    free(text.chars);
    return (unsigned)(hash ^ hash >> 32);
}

char *job_script_checkpoints(const struct job_script *script, const char *database,
                             const struct run_request *request)
{
    char *stem = runner_stem(database);
    char *folder = text_format("%s-%s-%08x.checkpoints", stem, script->label, digest_of(request));
    free(stem);
    return folder;
}
