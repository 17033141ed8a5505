/* Whole files in, and atomic replacement out. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* `data` has a NUL after its `size` bytes, and the caller frees it. */
struct file_bytes {
    char *data;
    size_t size;
};

/* Reads a file, through gzip if it is compressed. More than `limit` bytes is refused. */
bool file_read(const char *path, size_t limit, struct file_bytes *bytes, struct error *err);

/* The first line of a small system file, without its line end. False if there is none. */
bool file_first_line(const char *path, char *line, size_t size);

/* Zero if there is no such file. */
size_t file_size(const char *path);

bool file_exists(const char *path);
bool file_is_folder(const char *path);

/* Fails, with the reason, unless `path` is a file that can be read. */
bool file_check_readable(const char *path, struct error *err);

/* Fails, with the reason, unless `path` can be created or replaced. Changes nothing. */
bool file_check_writable(const char *path, struct error *err);

/* Creates a new empty file next to `path`, and returns its name for the caller to free. */
char *file_create_beside(const char *path, const char *tag, struct error *err);

/* Flushes `draft` to disk and renames it over `path`, or over the file that `path` links to.
 * Readers see the old file or the new one. The draft is gone afterwards, whatever the result. */
bool file_publish(const char *draft, const char *path, struct error *err);

/* Replaces `path` atomically with `text`. */
bool file_write(const char *path, const char *text, struct error *err);

bool file_copy(const char *from, const char *to, struct error *err);
bool file_make_folder(const char *path, struct error *err);

/* `path` with symbolic links resolved, or as given if it does not exist. The caller frees it. */
char *file_resolve(const char *path);
