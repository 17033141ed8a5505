/* Bytes that any thread can read at any offset: in memory, or in a file. Messages do not name the
 * file. */
#pragma once

#include "base/error.h"
#include "data/common/mapping.h"

#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* What the file system says of a file's last change. Unlike the time of writing, the time of the
 * change of status cannot be set back. */
struct blob_stamp {
    int64_t bytes;
    struct timespec written, changed;
};

/* Zeroed, it is closed. */
struct blob {
    char *memory;
    size_t period; /* if not zero, `memory` has only so many bytes, which repeat for readers */
    bool on_file;
    int file;
    uint64_t offset; /* of the first byte within the file */
    bool watched;    /* the file is the user's, so others may write to it */
    struct blob_stamp stamp;
    struct mapping mapping; /* of the first bytes, if any */
};

/* Opens an ordinary file, and gives its size. */
bool blob_open(struct blob *blob, const char *path, uint64_t *bytes, struct error *err);

/* Stamps a watched file anew, and tells whether the stamp has moved. */
bool blob_restamp(struct blob *blob);

/* Room to write in. A file lies in $TMPDIR and has no name, so that no crash leaves it behind. */
bool blob_create(struct blob *blob, uint64_t bytes, bool on_file, struct error *err);

/* Lets another process of this host open a created file. */
struct blob_ticket {
    int64_t process, file;
    uint64_t device, inode;
};

struct blob_ticket blob_lend(const struct blob *blob);

/* False where processes are hidden from each other, as in separate containers. */
bool blob_borrow(struct blob *blob, const struct blob_ticket *ticket);

/* Spares reads of `read_bytes` a system call, as far as they lie in a file's first `bytes`. Returns
 * how many bytes it has mapped, which join the resident set: none, if such reads are long. */
size_t blob_map(struct blob *blob, size_t bytes, size_t read_bytes);

bool blob_read(const struct blob *blob, uint64_t at, void *bytes, size_t size, struct error *err);
bool blob_write(const struct blob *blob, uint64_t at, const void *bytes, size_t size,
                struct error *err);

/* Brings bytes into the page cache. */
void blob_warm(const struct blob *blob, uint64_t at, uint64_t size);

void blob_close(struct blob *blob);
