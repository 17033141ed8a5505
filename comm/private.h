#pragma once

#include "comm/comm.h"

#include <mpi.h>

/* The least upper bound on tags that MPI promises. */
enum { COMM_TAGS = 32767 };

struct comm {
    MPI_Comm handle;
    int rank, size;
};
