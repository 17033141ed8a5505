/* A command's access to ranks.
 *
 * Started from a shell, a command launches mpirun for each job. Started by mpirun or srun, its rank
 * 0 does what the command would, and the other ranks wait for its jobs. */
#pragma once

#include "base/progress.h"
#include "launch/allocation.h"
#include "launch/workspace.h"
#include "study/request.h"

/* Zero sets no limit. */
struct session_limits {
    double time_s; /* from the command's start; negative if the user gave none */
    double stall_s;
};

// clang-format off
#define SESSION_LIMITS {.time_s = -1, .stall_s = 600}
// clang-format on

struct session {
    /* Set before session_perform. */
    const char *request; /* from launch_enter */
    struct progress progress;
    struct emergency_exit emergency;

    struct comm *world; /* NULL unless the user launched the ranks */
    struct topology *topology;
    const char *hostfile;         /* or NULL */
    struct allocation allocation; /* of the batch job, once it is surveyed */
    const char *database;         /* the workspace goes next to it */
    bool caches;                  /* it shares costs with the user's other commands */
    struct workspace workspace;
    struct memory_file given; /* the database of the latest job */
    struct session_limits limits;
    char command[1024];
};

typedef bool session_command(struct session *session, int argc, char **argv, struct error *err);

/* Does this process's part: the command, or the jobs that it has for ranks. Only the process that
 * ran the command has an error to report. Signals are deferred afterwards. */
bool session_perform(struct session *session, session_command *command, int argc, char **argv,
                     struct error *err);

/* Collective, if the user launched the ranks. */
void session_end(struct session *session);

void session_set_limits(struct session *session, const struct session_limits *limits);

/* Fails unless the database can be written, and either is a sound one or is yet to be made. */
bool session_check_output(const struct session *session, struct error *err);

/* Fails with STATUS_STOPPED if a signal or the time limit cut the job short. A run's job comes with
 * its file of events, which has ended afterwards. */
bool session_run(struct session *session, struct job *job, struct error *err);

/* The job of a survey, for session_survey. */
bool session_run_survey(struct session *session, struct survey *survey, struct error *err);

/* Finds the hosts and cores that the command can use. It warns if it finds less than the batch job
 * has. */
bool session_survey(struct session *session, struct survey *survey, struct error *err);

/* Begins an empty private database for the job, which lasts until the next one is given. */
struct database *session_give_database(struct session *session, struct job *job, struct error *err);
