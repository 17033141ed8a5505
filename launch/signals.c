#include "launch/signals.h"

#include "base/process.h"
#include "base/stop.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>

static void (*end_process)(void);
static volatile sig_atomic_t deferring, insisting;

static void on_signal(int number)
{
    /* Tools such as timeout send one signal twice, which is not insisting. */
    static double interrupted_s;
    int errno_before = errno;
    if (!deferring)
        end_process();
    if (number == SIGINT && interrupted_s == 0)
        interrupted_s = process_now_s();
    else if (number == SIGINT && process_now_s() > interrupted_s + 0.5)
        insisting = true;
    stop_request(number);
    errno = errno_before;
}

static void wake(int number)
{
    (void)number;
}

/* Python names itself in HPF_CALLER. Its death is a request to stop, which the ranks get from the
 * command. */
static void follow_caller(void)
{
    const char *caller = getenv("HPF_CALLER");
    if (!caller)
        return;
    long id = strtol(caller, NULL, 10);
    unsetenv("HPF_CALLER");
    prctl(PR_SET_PDEATHSIG, SIGUSR1);
    struct process_facts facts;
    if (!process_describe(id, &facts))
        raise(SIGUSR1);
}

void signals_catch(void (*end_at_once)(void))
{
    end_process = end_at_once;
    struct sigaction action = {
        .sa_handler = on_signal, .sa_mask = process_stopping_signals(), .sa_flags = SA_RESTART};
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    for (int number = 1; number < NSIG; number++) {
        bool under_nohup = number == SIGHUP && hangup.sa_handler == SIG_IGN;
        if (sigismember(&action.sa_mask, number) == 1 && !under_nohup)
            sigaction(number, &action, NULL);
    }
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);

    /* A child's end cuts a sleep short. A closed pipe, as after Ctrl-C on `hpf-run | tee`, or a
     * limit on file sizes makes a write fail, and must not cost the run. */
    static const int survived[] = {SIGCHLD, SIGPIPE, SIGXFSZ};
    action.sa_handler = wake;
    for (int i = 0; i < COUNT_OF(survived); i++)
        sigaction(survived[i], &action, NULL);
    follow_caller();
}

bool signals_defer(bool defers)
{
    bool before = deferring;
    deferring = defers;
    return before;
}

bool signals_insist(void)
{
    return insisting;
}
