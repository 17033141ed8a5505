/* What the cost model makes of a described machine's allreduces, for users to hold against their
 * own benchmarks. */
#pragma once

#include "base/algorithm.h"
#include "machine/described.h"

/* The powers of two from 8 bytes to 512 MiB. */
enum { ALLREDUCE_SIZES = 27 };

struct allreduce_table {
    size_t bytes[ALLREDUCE_SIZES];
    double seconds[ALLREDUCE_SIZES][ALGORITHM_COUNT];
};

struct allreduce_table allreduce_table_for(const struct described *described, int hosts,
                                           int ranks_per_host);
