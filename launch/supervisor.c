#include "launch/supervisor.h"

#include "base/activity.h"
#include "base/process.h"
#include "base/stop.h"
#include "launch/stall.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

struct segment {
    int64_t token;
    struct stall_host host;
};

struct supervisor {
    struct supervision setup;
    int rank, ranks;
    struct segment *shared;  /* with the host's other ranks, or NULL */
    struct stall_host alone; /* in its place */
    pid_t parent;
    clockid_t main_clock;
    pthread_t thread;
    sem_t wake;
    atomic_bool runs;
    atomic_int team_rank;

    /* The thread's own. */
    struct stall_monitor monitor;
    unsigned notes; /* of the main thread, and its processor time, when it last made progress */
    double busy_s;
    bool failure_recorded;
};

static struct stall_report describe(const struct supervisor *supervisor)
{
    struct activity_state now = activity_read();
    const struct activity *activity = &now.activity;
    struct stall_report report = {.serial = process_token(),
                                  .rank = supervisor->rank,
                                  .team_rank = supervisor->team_rank,
                                  .peer = activity->peer,
                                  .waits = now.waits || activity->peer >= 0};
    gethostname(report.host, sizeof report.host - 1);
    if (activity->chunk >= 0)
        snprintf(report.action, sizeof report.action, "%s(chunk %d, micro-batch %d)",
                 activity->name, activity->chunk, activity->micro);
    else
        TEXT_SET(report.action, activity->name);
    return report;
}

static bool has_progressed(struct supervisor *supervisor)
{
    const double least_work_s = 1e-3;
    struct timespec used = {0};
    clock_gettime(supervisor->main_clock, &used);
    double busy_s = (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
    struct activity_state now = activity_read();
    bool works = now.activity.chunk < 0 && now.activity.peer < 0 && !now.waits &&
                 busy_s > supervisor->busy_s + least_work_s;
    if (!works && now.notes == supervisor->notes)
        return false;
    supervisor->notes = now.notes;
    supervisor->busy_s = busy_s;
    return true;
}

static void check_launcher(struct supervisor *supervisor)
{
    const struct supervision *setup = &supervisor->setup;
    bool command_died = *setup->command && process_state(setup->command) == PROCESS_GONE;
    bool orphaned = command_died || getppid() != supervisor->parent;
    /* mpirun's TERM comes a second before its KILL. */
    bool is_ending = orphaned || stop_signal() == SIGTERM;
    if (is_ending && (command_died || !*setup->command) && !supervisor->failure_recorded)
        supervisor->failure_recorded = setup->record_failure(
            setup->context, "the job was ended from outside, or one of its processes died", false);
    if (orphaned)
        setup->emergency.exit(STATUS_FAILED);
}

static void sleep_through_signals(double seconds)
{
    for (double end_s = process_now_s() + seconds; process_now_s() < end_s;)
        process_sleep(0.1);
}

/* The command reads the verdict and ends the job, but its word cannot cross a link that is down.
 * The daemon that mpirun started on such a host would wait for many minutes. */
static void leave_to_command(const struct supervision *setup, const char *verdict)
{
    struct error written;
    if (verdict && !stall_read_verdict(setup->folder, &written))
        setup->emergency.report(verdict);
    sleep_through_signals(3);
    struct process_facts parent;
    if (process_describe(getppid(), &parent) &&
        (text_equal(parent.program, "orted") || text_equal(parent.program, "prted")))
        kill(getppid(), SIGINT); /* under Slurm it has TERM blocked */
}

/* One rank has the verdict, and the others NULL. */
static void end_stalled(const struct supervision *setup, const char *verdict)
{
    const unsigned reporting_s = 10;
    if (*setup->command) {
        leave_to_command(setup, verdict);
    } else if (verdict) {
        alarm(reporting_s); /* the file system, or MPI, may be what is stuck */
        setup->emergency.report(verdict);
        setup->record_failure(setup->context, verdict, true);
        comm_abort(STATUS_FAILED);
    } else {
        sleep_through_signals(reporting_s);
    }
    setup->emergency.exit(STATUS_FAILED);
}

static bool sleep_unless_stopped(struct supervisor *supervisor, double seconds)
{
    process_await(&supervisor->wake, seconds);
    return supervisor->runs;
}

/* It counts its own sleeps in place of reading a clock, so that a job that was suspended as a whole
 * has not stalled. */
static void *supervise(void *context)
{
    struct supervisor *supervisor = context;
    const struct supervision *setup = &supervisor->setup;
    double period_s = fmin(stall_period_s(setup->stall_s), 1);
    while (sleep_unless_stopped(supervisor, period_s)) {
        check_launcher(supervisor);
        setup->poll(setup->context);
        struct stall_report own = describe(supervisor);
        if (!stall_advance(&supervisor->monitor, &own, has_progressed(supervisor), period_s))
            continue;
        struct error verdict;
        bool judges = stall_judge(setup->folder, supervisor->ranks, &own, setup->stall_s, &verdict);
        end_stalled(setup, judges ? verdict.message : NULL);
    }
    return NULL;
}

static struct segment *attach(int id)
{
    void *memory = shmat(id, NULL, 0);
    return (intptr_t)memory == -1 ? NULL : memory;
}

/* Collective. Linux keeps a removed segment until its last process has gone, so no crash leaves it
 * behind. NULL for a rank whose container has segments of its own. */
static struct segment *share_with_host(const struct comm *world)
{
    struct comm *host = comm_split_by_host(world);
    struct {
        int64_t id, token;
    } ticket = {.token = process_token()};
    struct segment *segment = NULL;
    if (comm_rank(host) == 0) {
        ticket.id = shmget(IPC_PRIVATE, sizeof *segment, 0600);
        segment = attach((int)ticket.id);
        shmctl((int)ticket.id, IPC_RMID, NULL);
    }
    if (segment)
        segment->token = ticket.token;
    comm_broadcast(host, &ticket, sizeof ticket);
    comm_free(host);
    segment = segment ? segment : attach((int)ticket.id);
    if (!segment || segment->token == ticket.token)
        return segment;
    shmdt(segment);
    return NULL;
}

struct supervisor *supervisor_start(const struct supervision *supervision)
{
    struct supervisor *supervisor = NEW(struct supervisor, 1);
    supervisor->setup = *supervision;
    supervisor->parent = getppid();
    supervisor->team_rank = -1;
    supervisor->rank = comm_rank(supervision->world);
    supervisor->ranks = comm_size(supervision->world);
    supervisor->shared = share_with_host(supervision->world);
    supervisor->monitor = (struct stall_monitor){
        .folder = supervision->folder,
        .host = supervisor->shared ? &supervisor->shared->host : &supervisor->alone,
        .stall_s = supervision->stall_s};
    activity_reset();
    if (supervisor->rank == 0) {
        struct stall_report first = describe(supervisor);
        stall_write_pulse(supervision->folder, &first);
    }
    pthread_getcpuclockid(pthread_self(), &supervisor->main_clock);
    sem_init(&supervisor->wake, 0, 0);
    stop_notify(&supervisor->wake);
    supervisor->runs = true;
    if (pthread_create(&supervisor->thread, NULL, supervise, supervisor) != 0)
        supervisor->runs = false;
    return supervisor;
}

void supervisor_join_team(struct supervisor *supervisor, int team_rank)
{
    supervisor->team_rank = team_rank;
}

void supervisor_stop(struct supervisor *supervisor)
{
    stop_notify(NULL);
    if (atomic_exchange(&supervisor->runs, false)) {
        sem_post(&supervisor->wake);
        pthread_join(supervisor->thread, NULL);
    }
    sem_destroy(&supervisor->wake);
    if (supervisor->shared)
        shmdt(supervisor->shared);
    free(supervisor);
}
