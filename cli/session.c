#include "cli/session.h"

#include "base/file.h"
#include "base/numbers.h"
#include "cli/launch.h"
#include "cli/options.h"

#include <errno.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void out_of_memory(void)
{
    fputs("hpf: out of memory\n", stderr);
    _exit(STATUS_FAILED);
}

/* Job scripts often set these. OpenMP has then bound this thread to one core before main, which
 * would hide the others. So the mask is put back, and the program starts again without them. */
static void undo_openmp_settings(char **argv)
{
    static const char *const names[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                        "OMP_THREAD_LIMIT"};
    bool any = false;
    for (int i = 0; i < COUNT_OF(names); i++) {
        any |= getenv(names[i]) != NULL;
        unsetenv(names[i]);
    }
    if (!any)
        return;
    cpu_set_t mask = topology_current_mask();
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cpus[CPU_SETSIZE];
        omp_get_place_proc_ids(place, cpus);
        for (int i = 0; i < omp_get_place_num_procs(place); i++)
            CPU_SET((size_t)cpus[i], &mask);
    }
    sched_setaffinity(0, sizeof mask, &mask);
    execv("/proc/self/exe", argv);
}

static void share_and_execute(const struct session *session, struct job *job)
{
    comm_rest(session->world);
    comm_broadcast(session->world, job, sizeof *job);
    if (job->type != JOB_QUIT)
        job_execute(job, session->world, session->topology);
}

/* A rank that hpf launched. The launcher reports the job's error, so mpirun has none to add. */
static bool work(const struct session *session, const char *path, struct error *err)
{
    bool leads = comm_rank(session->world) == 0;
    struct job job = {JOB_QUIT};
    if (!comm_agree(session->world, !leads || launch_read_job(path, &job, err), err))
        return !leads;
    share_and_execute(session, &job);
    return !leads || launch_write_job(path, &job, err);
}

/* A rank that the user launched. Only rank 0 has a result. */
static bool serve(struct session *session, command_function *command, int argc, char **argv,
                  struct error *err)
{
    struct job job = {JOB_QUIT};
    bool ok = comm_rank(session->world) != 0 || command(session, argc, argv, err);
    do
        share_and_execute(session, &job);
    while (job.type != JOB_QUIT);
    return ok;
}

int session_main(const char *program, command_function *command, int argc, char **argv)
{
    undo_openmp_settings(argv);
    heap_on_exhaustion(out_of_memory);
    struct error err = {0};
    struct session session = {.progress = {.stream = stderr, .columns = progress_columns(stderr)}};
    options_command_line(argc, argv, session.command, sizeof session.command);
    cpu_set_t mask = topology_current_mask();
    session.topology = topology_load(&mask, &err);
    if (!session.topology)
        return command_finish(program, false, &err);

    bool ok = false;
    if (comm_was_launched()) {
        session.world = comm_start();
        bool is_worker = argc == 3 && text_equal(argv[1], LAUNCH_WORKER_OPTION);
        ok = is_worker ? work(&session, argv[2], &err) : serve(&session, command, argc, argv, &err);
    } else if (getenv("SLURM_PROCID") && !text_equal(getenv("SLURM_PROCID"), "0")) {
        error_set(&err, STATUS_BAD_INPUT,
                  "srun started this task without MPI; pass --mpi=pmix, or run "
                  "the command without srun");
    } else {
        ok = command(&session, argc, argv, &err);
    }
    /* All output comes first: once a rank has exited with an error, mpirun kills the others. */
    int status = command_finish(program, ok, &err);
    if (session.world)
        comm_stop(session.world);
    topology_free(session.topology);
    return status;
}

bool session_run(struct session *session, struct job *job, struct error *err)
{
    progress_clear(&session->progress);
    job->columns = session->progress.columns;
    if (session->world)
        share_and_execute(session, job);
    else if (!launch_job(job, session->hostfile, session->database, err))
        return false;
    if (job->error.status != STATUS_OK)
        *err = job->error;
    return job->error.status == STATUS_OK;
}

bool session_survey(struct session *session, struct survey *survey, struct error *err)
{
    if (session->hostfile && session->world)
        return error_input(err, "--hostfile cannot add to the ranks that mpirun or srun launched; "
                                "start the command without them");
    if (session->hostfile && !file_check_readable(session->hostfile, err))
        return false;
    if (!session->world && !launch_may_span_hosts(session->hostfile)) {
        struct machine machine = topology_describe(session->topology);
        *survey = (struct survey){machine, 1, machine.cores, machine.cores};
        return true;
    }
    struct job job = {.type = JOB_SURVEY};
    if (!session_run(session, &job, err))
        return session->hostfile
                   ? error_within(err, "cannot use the hosts in %s", session->hostfile)
                   : false;
    *survey = job.survey;
    /* A host file's slots count cores. Slurm's count tasks, which may have several. */
    if (!session->world && (session->hostfile || !getenv("SLURM_JOB_ID")))
        machine_limit_cores(&survey->machine, survey->ranks_per_host);
    survey->cores_per_rank = MIN(survey->cores_per_rank, survey->machine.cores);
    return true;
}

bool session_give_database(const struct session *session, struct job *job, bool copy,
                           struct error *err)
{
    char *created = file_create_beside(session->database, "results", err);
    if (!created)
        return false;
    char *path = file_resolve(created);
    TEXT_SET(job->database, path);
    free(path);
    free(created);
    return !copy || file_copy(session->database, job->database, err);
}
