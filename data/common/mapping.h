/* Part of a file in the address space, to be read without a system call. Where the file has shrunk
 * or its server fails, a load raises SIGBUS, which this turns into a failed read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, it has no bytes. */
struct mapping {
    char *start;
    size_t bytes;
};

/* Zeroed if the file cannot be mapped. It installs the process's handler for SIGBUS, which passes
 * other faults on to the one before. */
struct mapping mapping_open(int file, uint64_t offset, size_t bytes);
void mapping_close(struct mapping *mapping);

/* False if the bytes are not mapped, or cannot be had. The thread must not block SIGBUS. With `to`
 * NULL it only brings them into memory. */
bool mapping_read(const struct mapping *mapping, uint64_t at, void *to, size_t size);
