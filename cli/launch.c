#include "cli/launch.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_FOUND = 127 };
static const int stopping_signals[] = {SIGINT, SIGTERM, SIGHUP};

static volatile sig_atomic_t child, caught;

bool launch_may_span_hosts(const char *hostfile)
{
    static const char *const hints[] = {"SLURM_JOB_ID",
                                        "PBS_NODEFILE",
                                        "LSB_HOSTS",
                                        "PE_HOSTFILE",
                                        "OMPI_MCA_orte_default_hostfile",
                                        "OMPI_MCA_orte_default_dash_host",
                                        "PRTE_MCA_prte_default_hostfile"};
    bool any = hostfile != NULL;
    for (int i = 0; i < COUNT_OF(hints); i++)
        any |= getenv(hints[i]) != NULL;
    return any;
}

bool launch_read_job(const char *path, struct job *job, struct error *err)
{
    FILE *file = fopen(path, "rb");
    bool ok = file && fread(job, sizeof *job, 1, file) == 1;
    if (file)
        fclose(file);
    return ok ||
           error_failed(err, "cannot read %s; the database's folder must be shared by all hosts",
                        path);
}

bool launch_write_job(const char *path, const struct job *job, struct error *err)
{
    /* In place, so that the answer needs no more room on a full disk than the request took. */
    FILE *file = fopen(path, "r+b");
    bool ok = file && fwrite(job, sizeof *job, 1, file) == 1;
    if (file && fclose(file) != 0)
        ok = false;
    return ok || error_failed(err, "cannot write %s: %s", path, strerror(errno));
}

struct words {
    char **items;
    int count;
};

static void add(struct words *words, const char *first, char *second)
{
    *APPEND(words->items, words->count) = heap_string(first);
    if (second)
        *APPEND(words->items, words->count) = second;
}

static struct words command_for(const struct job *job, const char *hostfile, const char *job_path)
{
    struct words words = {0};
    add(&words, "mpirun", NULL);
    if (geteuid() == 0)
        add(&words, "--allow-run-as-root", NULL);
    /* Ranks bind themselves: mpirun's binding escapes taskset, and puts all threads on one core. */
    add(&words, "--bind-to", heap_string("none"));
    if (hostfile)
        add(&words, "--hostfile", heap_string(hostfile));
    if (job->type != JOB_SURVEY) {
        add(&words, "-np", text_format("%d", job->ranks));
        add(&words, "--map-by", text_format("ppr:%d:node:OVERSUBSCRIBE", job->ranks_per_host));
    }
    if (getenv("LD_LIBRARY_PATH"))
        add(&words, "-x", heap_string("LD_LIBRARY_PATH"));
    char *program = file_resolve("/proc/self/exe");
    add(&words, program, heap_string(LAUNCH_WORKER_OPTION));
    add(&words, job_path, NULL);
    free(program);
    *APPEND(words.items, words.count) = NULL;
    return words;
}

static _Noreturn void become_mpirun(const struct job *job, char **words)
{
    /* Its own group keeps the terminal's signals from reaching it before they reach hpf. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGTTOU, SIG_IGN);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (job->type != JOB_SURVEY && job->ranks == job->ranks_per_host) {
        /* One host needs only shared memory, and probing for networks takes time. */
        setenv("OMPI_MCA_pml", "ob1", 0);
        setenv("OMPI_MCA_btl", "^openib,ofi,uct,usnic,tcp", 0);
    }
    execvp(words[0], words);
    _exit(NOT_FOUND);
}

static void pass_on(int number)
{
    caught = number;
    if (child > 0)
        kill(child, SIGTERM);
}

static bool run_mpirun(const struct job *job, char **words, struct error *err)
{
    struct sigaction before[COUNT_OF(stopping_signals)];
    for (int i = 0; i < COUNT_OF(stopping_signals); i++) {
        sigaction(stopping_signals[i], NULL, &before[i]);
        if (before[i].sa_handler != SIG_IGN) /* as under nohup */
            sigaction(stopping_signals[i],
                      &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_RESTART}, NULL);
    }
    fflush(NULL);
    child = fork();
    if (child == 0)
        become_mpirun(job, words);
    if (caught)
        pass_on(caught);
    int status = 0;
    bool waited = child > 0 && waitpid(child, &status, 0) > 0;
    child = 0;
    for (int i = 0; i < COUNT_OF(stopping_signals); i++)
        sigaction(stopping_signals[i], &before[i], NULL);

    if (!waited)
        return error_failed(err, "cannot run mpirun: %s", strerror(errno));
    if (caught)
        return error_failed(err, "stopped by a signal (%s)", strsignal(caught));
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND)
        return error_failed(
            err, "cannot find mpirun; install Open MPI (Debian: openmpi-bin) or load its module");
    return true;
}

bool launch_job(struct job *job, const char *hostfile, const char *beside, struct error *err)
{
    char *created = file_create_beside(beside, "job", err);
    if (!created)
        return false;
    char *path = file_resolve(created);
    struct words words = command_for(job, hostfile, path);
    bool ok = launch_write_job(path, job, err) && run_mpirun(job, words.items, err) &&
              launch_read_job(path, job, err);
    if (ok && !job->done)
        ok = error_failed(
            err, "a rank failed or could not start, which ended the job; mpirun's report is above");
    unlink(path);
    for (int i = 0; i < words.count; i++)
        free(words.items[i]);
    free(words.items);
    free(path);
    free(created);
    return ok;
}
