/* Whether this process has been asked to stop, what it is doing, and the thread that ends a job in
 * which no rank gets any further. */
#pragma once

#include "comm/comm.h"

/* Members that do not apply are -1. */
struct activity {
    const char *name; /* a string that outlives the run */
    int chunk, micro;
    int peer; /* the rank that it waits for */
};

/* Says that this rank has made progress, and what it turns to. It costs a few stores, so call it
 * from the main thread within anything that may take long. Outside a chunk's actions, using the
 * processor is progress too. */
void watch_note(struct activity activity);
#define WATCH(name) watch_note((struct activity){name, -1, -1, -1})

/* Brackets a wait for other ranks, which spins and is no progress until it ends. */
void watch_waiting(bool waits);

/* Whether a chunk's action has been noted since watch_start. */
bool watch_has_stepped(void);

/* For a signal handler. */
void watch_request_stop(int signal);

/* The latest signal to have asked, or 0. */
int watch_signal(void);

/* The time limit, on process_now_s's clock. */
void watch_stop_at(double limit_s);

/* Whether a signal or the time limit asks this rank to stop. Not collective. */
bool watch_stop_requested(void);

/* Fails with STATUS_STOPPED if this process is asked to stop or, collectively unless `comm` is
 * NULL, any rank is. */
bool watch_check(const struct comm *comm, struct error *err);

/* The thread calls no MPI. Its functions are given `context`. */
struct watch_setup {
    const char *folder; /* that all ranks see; see stall.h */
    int rank, ranks;
    double stall_s; /* 0 waits for ever */
    /* About once a second, and after each signal. */
    void (*tend)(void *context);
    /* Ends the process. One rank gets the reason, and the others NULL. */
    void (*give_up)(void *context, const char *reason);
    void *context;
};

void watch_start(const struct watch_setup *setup);
void watch_finish(void);

/* This rank's number in the communicator that activities' peers are in. */
void watch_join_team(int rank);
