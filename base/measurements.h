/* Reads measured throughputs from CSV files, as spreadsheets and scripts write them. */
#pragma once

#include "base/error.h"

/* Each is positive, or zero where the file has no such column. The counts are whole. */
struct measured_throughput {
    int line;
    double cores, nodes, batch, micro_batches, samples_per_s;
};

/* There is at least one. The caller frees them whatever the result. */
bool measurements_read(const char *path, struct measured_throughput **rows, int *count,
                       struct error *err);
