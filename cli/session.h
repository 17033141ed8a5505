/* A command's access to ranks.
 *
 * Started from a shell, a command launches mpirun for each job. Started by mpirun or srun, its rank
 * 0 does what the command would, and the other ranks wait for its jobs. */
#pragma once

#include "base/progress.h"
#include "cli/job.h"

struct session {
    struct comm *world; /* NULL unless the user launched the ranks */
    struct topology *topology;
    const char *hostfile; /* or NULL */
    const char *database; /* job files go next to it */
    struct progress progress;
    char command[1024];
};

typedef bool command_function(struct session *session, int argc, char **argv, struct error *err);

/* The whole of main. Prints the error, if there is one, and returns the exit status. */
int session_main(const char *program, command_function *command, int argc, char **argv);

bool session_run(struct session *session, struct job *job, struct error *err);

bool session_survey(struct session *session, struct survey *survey, struct error *err);

/* Gives the job a private database, empty or a copy of the session's. The caller removes it. */
bool session_give_database(const struct session *session, struct job *job, bool copy,
                           struct error *err);
