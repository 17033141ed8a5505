/* What Linux control groups, as containers and Slurm set them, and other processes leave. */
#pragma once

#include <stddef.h>

/* The CPU quota in whole cores, or INT_MAX. */
int limits_cores(void);

/* The group's limit, or what the host has available if that is less. */
size_t limits_memory_bytes(void);
