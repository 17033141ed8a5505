/* The hosts that a batch system has given a job. */
#pragma once

#include "base/text.h"

struct allocated_host {
    char *name; /* NULL where Open MPI asks the batch system itself, and a mask tells the cores */
    int cpus;   /* as the batch system counts them: cores, or their hardware threads */
};

/* Start with zeros. The first host is the one that runs the job's script. */
struct allocation {
    struct allocated_host *hosts;
    int count;
};

/* A name may come again. */
void allocation_add(struct allocation *allocation, const char *name, int cpus);
void allocation_free(struct allocation *allocation);

enum host_list {
    LIST_OF_NAMES, /* "a a b": a name for each CPU */
    LIST_OF_PAIRS, /* "a 2 b 1" */
    LIST_OF_LINES  /* likewise, a pair on each line, and then words to pass over */
};

/* Add the hosts in a variable of the environment, or in the file that it names. */
bool allocation_read_variable(struct allocation *allocation, const char *variable,
                              enum host_list form, struct error *err);
bool allocation_read_file(struct allocation *allocation, const char *variable, enum host_list form,
                          struct error *err);

bool allocation_has_names(const struct allocation *allocation);
int allocation_least_cpus(const struct allocation *allocation);
int64_t allocation_cpus(const struct allocation *allocation);

/* The fewest slots that one of Open MPI's host files states for a host, or else many. */
int allocation_least_slots(const char *hostfile);

/* As Open MPI reads it. */
bool allocation_write_hostfile(const struct allocation *allocation, const char *path,
                               struct error *err);
