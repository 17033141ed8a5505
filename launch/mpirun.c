/* mpirun answers TERM, INT and HUP by killing its ranks, and forwards USR1, of which a rank dies
 * unless it has a handler by then. So it is kept from the signals meant for the command, and gets
 * USR1 in their place once the ranks have a pulse. */
#include "launch/mpirun.h"

#include "base/file.h"
#include "base/process.h"
#include "base/stop.h"
#include "comm/comm.h"
#include "launch/batch.h"
#include "launch/signals.h"
#include "launch/stall.h"
#include "launch/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Exit statuses, as a shell has them. */
enum { NOT_RUN = 127, KILLED_BY = 128 };
static const double poll_s = 0.25;
static const double ending_s = 4; /* mpirun takes two seconds to kill its ranks */

struct mpirun {
    const struct launch *launch;
    struct progress *progress;
    char *own_folder; /* for Open MPI's files, or NULL */
    pid_t id;
    bool ended, asked;
    int status;
    struct stall_report pulse; /* without a serial until the ranks are ready */
    double still_s, stopping_s;
};

static bool is_on_one_host(const struct launch *launch)
{
    return launch->ranks && launch->ranks == launch->ranks_per_host;
}

static _Noreturn void become_mpirun(const struct mpirun *mpirun, pid_t parent, char **words)
{
    /* A session of its own is out of the terminal's reach, and marks all that it starts. TERM is
     * blocked because Slurm sends it to every process of a job, so HUP is what ends it. */
    setsid();
    sigset_t blocked = process_stopping_signals();
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&blocked, number) == 1)
            signal(number, SIG_DFL);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    /* It holds several descriptors for each rank of its host, and the usual limit is 1,024. */
    process_raise_file_limit();
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    if (getppid() != parent)
        _exit(STATUS_FAILED);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (is_on_one_host(mpirun->launch)) {
        /* One host needs only shared memory, and probing for networks takes time. */
        setenv("OMPI_MCA_pml", "ob1", 0);
        setenv("OMPI_MCA_btl", "^openib,ofi,uct,usnic,tcp", 0);
        /* UCX, if it is linked, takes 0.4 s to hook a process's allocations for those networks. */
        setenv("UCX_MEM_EVENTS", "no", 0);
    }
    if (mpirun->own_folder)
        setenv("OMPI_MCA_orte_top_session_dir", mpirun->own_folder, 0);
    const struct batch_system *batch = batch_current();
    if (batch && batch->prepare_mpirun)
        batch->prepare_mpirun();
    execvp(words[0], words);
    _exit(NOT_RUN);
}

static bool has_ended(struct mpirun *mpirun)
{
    if (!mpirun->ended)
        mpirun->ended = waitpid(mpirun->id, &mpirun->status, WNOHANG) != 0;
    return mpirun->ended;
}

static bool check_pulse(struct mpirun *mpirun, double passed_s, struct error *err)
{
    const double least_start_s = 60;
    const char *folder = mpirun->launch->folder;
    double stall_s = mpirun->launch->stall_s;
    int64_t before = mpirun->pulse.serial;
    stall_read_pulse(folder, &mpirun->pulse);
    mpirun->still_s = mpirun->pulse.serial == before ? mpirun->still_s + passed_s : 0;
    if (stall_s == 0 || mpirun->still_s < stall_s)
        return true;
    if (!before)
        return mpirun->still_s < least_start_s ||
               (temporary_try_room(err) &&
                error_failed_coded(
                    err, "stalled",
                    "the ranks have not started after %s; check that every host can be "
                    "reached without a password",
                    text_seconds(mpirun->still_s).text));
    if (stall_read_verdict(folder, err))
        return false;
    /* By now any rank that is not frozen would have given one. */
    if (mpirun->still_s < stall_s + 3 * stall_grace_s(stall_s) + 3)
        return true;
    stall_presume(folder, &mpirun->pulse, stall_s, err);
    return false;
}

static bool pass_on_stop(struct mpirun *mpirun, double passed_s, struct error *err)
{
    struct error reason;
    if (stop_check(&reason))
        return true;
    if (signals_insist())
        return error_failed(err, "interrupted again, so the ranks were killed");
    mpirun->stopping_s += passed_s;
    if (!mpirun->pulse.serial)
        return mpirun->stopping_s < ending_s || stop_check(err);
    if (!mpirun->asked) {
        progress_note(mpirun->progress, "%sAsking the ranks to stop%s",
                      mpirun->progress->columns ? "\n" : "",
                      stop_signal() == SIGINT ? "; Ctrl-C again kills them" : "");
        kill(mpirun->id, SIGUSR1);
    }
    mpirun->asked = true;
    return true;
}

static bool supervise(struct mpirun *mpirun, struct error *err)
{
    while (!has_ended(mpirun)) {
        double before_s = process_now_s();
        process_sleep(poll_s);
        /* Time spent suspended does not count. */
        double passed_s = fmin(process_now_s() - before_s, poll_s);
        if (!has_ended(mpirun) &&
            !(check_pulse(mpirun, passed_s, err) && pass_on_stop(mpirun, passed_s, err)))
            return false;
    }
    return true;
}

/* Returns how many processes were still alive in mpirun's session. */
static int kill_session(pid_t leader)
{
    int count = 0;
    struct file_list entries = file_list("/proc", "");
    for (int i = 0; i < entries.count; i++) {
        pid_t id = (pid_t)strtol(file_name(entries.paths[i]), NULL, 10);
        if (id <= 0 || getsid(id) != leader || kill(id, SIGKILL) != 0)
            continue;
        struct process_facts facts;
        pid_t reaped = waitpid(id, NULL, WNOHANG);
        count += reaped == 0 || (reaped < 0 && process_describe(id, &facts));
    }
    file_list_free(&entries);
    return count;
}

static void end_all(struct mpirun *mpirun)
{
    if (!has_ended(mpirun)) {
        kill(mpirun->id, SIGHUP);
        kill(mpirun->id, SIGCONT);
    }
    for (double end_s = process_now_s() + ending_s; !has_ended(mpirun) && process_now_s() < end_s;)
        process_sleep(0.05);
    for (double end_s = process_now_s() + ending_s;
         kill_session(mpirun->id) && process_now_s() < end_s;)
        process_sleep(0.02);
}

static bool explain_status(const struct mpirun *mpirun, struct error *err)
{
    const char *folder = mpirun->launch->folder;
    int code = WEXITSTATUS(mpirun->status);
    struct stall_report pulse;
    if (stall_read_verdict(folder, err))
        return false;
    bool started = stall_read_pulse(folder, &pulse);
    if (mpirun->status && !started && code != NOT_RUN && !temporary_try_room(err))
        return false;
    if (WIFSIGNALED(mpirun->status))
        return error_failed(err, "mpirun died of a signal (%s), which ended the job",
                            strsignal(WTERMSIG(mpirun->status)));
    if (code == NOT_RUN && !started)
        return error_failed(err, "cannot run mpirun, or a program that it needs; check that Open "
                                 "MPI is installed on every host, or load its module");
    if (code > KILLED_BY && code < KILLED_BY + SIGRTMIN)
        return error_failed_coded(
            err, code == KILLED_BY + SIGKILL ? "rank_killed" : "",
            "a rank died of a signal (%s), which ended the job; mpirun names it above",
            strsignal(code - KILLED_BY));
    if (code && !started)
        return error_failed(err,
                            "the ranks could not start; see the report above, and check that %s"
                            "mpirun is that of %s, which hpf runs with",
                            is_on_one_host(mpirun->launch)
                                ? ""
                                : "each host can be reached and has room in its TMPDIR, and that ",
                            comm_version().text);
    return !code || error_failed(err, "a rank failed, which ended the job; see the report above");
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    remove(path);
    return 0;
}

bool mpirun_run(char **words, const struct launch *launch, struct progress *progress,
                struct error *err)
{
    if (!temporary_check_room(err))
        return false;
    struct mpirun mpirun = {.launch = launch, .progress = progress};
    /* Open MPI 4 keeps one folder for all of a user's jobs on a host, and a job that ends can
     * remove it under one that is starting. */
    if (is_on_one_host(launch))
        mpirun.own_folder =
            text_format("%s/hpf-%" PRIx64, file_temporary_folder(), process_token());
    /* mpirun does not wait for ranks that it kills, and in a container nobody else may. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fflush(NULL);
    pid_t parent = getpid();
    mpirun.id = fork();
    if (mpirun.id == 0)
        become_mpirun(&mpirun, parent, words);
    bool ok = mpirun.id > 0 || error_failed(err, "cannot run mpirun: %s", strerror(errno));
    ok = ok && supervise(&mpirun, err) && explain_status(&mpirun, err);
    if (!ok && mpirun.id > 0)
        end_all(&mpirun);
    if (mpirun.own_folder)
        nftw(mpirun.own_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(mpirun.own_folder);
    return ok;
}
