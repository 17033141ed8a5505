/* Machines that are described in a file, not measured. docs/clusters.md gives the format. */
#pragma once

#include "base/error.h"
#include "machine/machine.h"

struct described {
    struct machine machine;
    struct link_cost *links; /* for the tiers that the file gives; the caller frees them */
    int link_count;
};

/* `name` is a built-in machine or a file. */
bool described_read(const char *name, struct described *described, struct error *err);
