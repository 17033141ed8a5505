#include "study/describe.h"

#include "base/numbers.h"
#include "machine/described.h"
#include "profiler/bandwidth.h"

#include <stdlib.h>

static struct file_path answer_path(const struct job *job)
{
    return file_within(job->folder, "machine");
}

bool describe_job(const struct job *job, const struct comm *team, const struct topology *topology,
                  struct progress *progress, struct error *err)
{
    struct profiling profiling = {.world = team, .topology = topology, .progress = progress};
    struct profile profile = {.machine = job->described};
    bool ok = profiler_time_memory(&profiling, &profile.machine, err) &&
              profiler_time_links(&profiling, &profile, err);
    if (ok && comm_rank(team) == 0) {
        char *text = described_write(&(struct described){
            .machine = profile.machine, .links = profile.links, .link_count = profile.link_count});
        ok = file_write(answer_path(job).text, text, err);
        free(text);
    }
    profile_free(&profile);
    return ok;
}

static char *measure_hosts(struct session *session, struct error *err)
{
    struct survey here;
    if (!session_survey(session, &here, err))
        return NULL;
    /* Two hosts show the network, and the others are alike. */
    struct job job = {
        .type = JOB_DESCRIBE, .ranks_per_host = here.machine.cores, .described = here.machine};
    if (session->world)
        job.ranks_per_host = MIN(job.ranks_per_host, here.ranks_per_host);
    job.ranks = job.ranks_per_host * MIN(here.hosts, 2);
    if (job.ranks == 1 && here.machine.cores > 1) {
        error_input(err, "one rank has no link to measure; launch one for each core, or start the "
                         "command without mpirun or srun");
        return NULL;
    }
    struct file_bytes file;
    if (!session_run(session, &job, err) || !file_read(answer_path(&job).text, MIB, &file, err))
        return NULL;
    if (here.hosts == 1)
        progress_note(&session->progress,
                      "Warning: one host shows no network, so the file serves only for one node");
    return file.data;
}

char *describe_hosts(struct session *session, const char *path, struct error *err)
{
    if (path && file_size(path) > 0) {
        error_input(err, "will not overwrite %s; remove it, or name another file", path);
        return NULL;
    }
    session->database = path ? path : "machine.json";
    char *text = !path || file_check_writable(path, err) ? measure_hosts(session, err) : NULL;
    if (!text || !path || file_write(path, text, err))
        return text;
    free(text);
    return NULL;
}
