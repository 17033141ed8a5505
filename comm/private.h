/* What the files of comm/ share. No other folder may see MPI. */
#pragma once

#include "comm/comm.h"
#include "comm/watch.h"

#include <mpi.h>

/* The least upper bound on tags that MPI promises. */
enum { COMM_TAGS = 32767 };

/* For a call that blocks until other ranks have done their part. */
#define WAITING(call) (watch_waiting(true), (void)(call), watch_waiting(false))

struct comm {
    MPI_Comm handle;
    int rank, size;
};
