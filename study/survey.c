/* Which hosts and cores a command can use. */
#include "base/numbers.h"
#include "launch/batch.h"
#include "launch/launch.h"
#include "launch/slurm.h"
#include "launch/temporary.h"
#include "study/session.h"

#include <stdlib.h>

static bool survey_ranks(struct session *session, struct survey *survey, struct error *err)
{
    if (!session_run_survey(session, survey, err)) {
        if (!session->hostfile || err->status != STATUS_FAILED || !temporary_try_room(err))
            return false;
        struct error reason = *err;
        return error_input(err,
                           "cannot use the hosts in %s: %s. Each line is NAME "
                           "slots=CORES, and each host must have hpf and this folder at the same "
                           "paths, and be reachable without a password",
                           session->hostfile, reason.message);
    }
    if (survey->uses_tcp && text_equal(survey->machine.network, "infiniband")) {
        progress_note(&session->progress,
                      "Warning: these hosts have InfiniBand, but Open MPI is using TCP, at %s/s; "
                      "load one that was built with UCX, and set OMPI_MCA_pml=ucx",
                      text_bytes(survey->machine.network_bytes_per_s).text);
    }
    /* A host file's slots count cores. Open MPI 5 ignores those of the host that it runs on. */
    if (!session->world && session->hostfile)
        survey->ranks_per_host =
            MIN(survey->ranks_per_host, allocation_least_slots(session->hostfile));
    if (!session->world && (session->hostfile || !batch_current()))
        machine_limit_cores(&survey->machine, survey->ranks_per_host);
    return true;
}

static struct survey survey_this_host(const struct session *session)
{
    struct machine machine = topology_describe(session->topology);
    return (struct survey){.machine = machine,
                           .hosts = 1,
                           .ranks_per_host = machine.cores,
                           .cores_per_rank = machine.cores};
}

/* Whether or not this process may use them all. */
static int threads_per_core(void)
{
    char mask[4096] = "";
    file_first_line("/sys/devices/system/cpu/cpu0/topology/thread_siblings", mask, sizeof mask);
    int threads = 0;
    for (char *word = mask; *word; word += *word != '\0')
        threads += __builtin_popcountl(strtoul(word, &word, 16));
    return MAX(threads, 1);
}

static const char *explain_shortfall(const struct session *session, const struct survey *survey)
{
    const struct allocation *job = &session->allocation;
    if (session->world)
        return "the ranks were launched on no more; start the command without mpirun or srun";
    if (slurm_step() == STEP_ONE_TASK)
        return "a step of one task has no more; start the command without srun";
    if (survey->hosts < job->count)
        return "mpirun finds no other host; load an Open MPI that was built for this batch system";
    if ((int64_t)allocation_least_cpus(job) * job->count < allocation_cpus(job))
        return "hosts are taken to be alike; ask for as many CPUs on each";
    return "its processes are bound to no more, or the hosts have no more";
}

static void warn_of_shortfall(struct session *session, const struct survey *survey)
{
    const struct allocation *job = &session->allocation;
    int64_t cores = (int64_t)survey->hosts * survey->machine.cores;
    if (survey->hosts >= job->count && cores * threads_per_core() >= allocation_cpus(job))
        return;
    progress_note(
        &session->progress,
        "Warning: the %s job has %s on %s, and hpf can use only %s on %s, since %s",
        batch_current()->name, text_count(allocation_cpus(job), "CPU", "CPUs").text,
        text_count(job->count, "host", "hosts").text, text_count(cores, "core", "cores").text,
        text_count(survey->hosts, "host", "hosts").text, explain_shortfall(session, survey));
}

/* Ranks that the user launched need no list of hosts, which PBS keeps on only one of them. */
static bool read_allocation(struct session *session, struct error *err)
{
    const struct batch_system *batch = batch_current();
    allocation_free(&session->allocation);
    if (!batch || session->hostfile || batch->read_allocation(&session->allocation, err))
        return true;
    allocation_free(&session->allocation);
    return session->world != NULL;
}

bool session_survey(struct session *session, struct survey *survey, struct error *err)
{
    const struct allocation *job = &session->allocation;
    if (session->hostfile && session->world)
        return error_input(err, "a host file cannot add to the ranks that mpirun or srun launched; "
                                "start the command without them");
    if ((session->hostfile && !file_check_readable(session->hostfile, err)) ||
        !read_allocation(session, err))
        return false;
    if (!session->world && !launch_may_span_hosts(session->hostfile, job))
        *survey = survey_this_host(session);
    else if (!survey_ranks(session, survey, err))
        return false;
    if (!session->world && allocation_has_names(job))
        machine_limit_cores(&survey->machine, allocation_least_cpus(job));
    survey->cores_per_rank = MIN(survey->cores_per_rank, survey->machine.cores);
    warn_of_shortfall(session, survey);
    return true;
}
