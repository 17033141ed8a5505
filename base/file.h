/* Files, folders and paths. A result is written to a draft beside its place and then published, so
 * that no reader sees half of it. Functions without an error leave the reason in errno. */
#pragma once

#include "base/error.h"

#include <limits.h>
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

/* A small record at the start of a file, which is created if need be and never shortened. Writing
 * it again needs no more room on the disk. */
bool file_overwrite(const char *path, const void *data, size_t bytes);
bool file_read_start(const char *path, void *data, size_t bytes);

/* Writes a file that only one process will read, with file_read. It is compressed, and not flushed.
 */
bool file_write_packed(const char *path, const void *data, size_t bytes, struct error *err);

/* For libraries that fail alike whether they could not read a file or found it flawed. Set errno to
 * zero before the call. False, with the reason, if the file system was at fault. */
bool file_check_errno(struct error *err);

/* How far from now its last change was, not following links. Infinite if there is no such file. */
double file_age_s(const char *path);

/* Zero if there is no such file. */
size_t file_size(const char *path);

bool file_exists(const char *path);
bool file_is_folder(const char *path);

/* Whether both exist and are one file or folder, under whatever names or links. */
bool file_is_same(const char *a, const char *b);

/* Fails, with the reason, unless `path` is a file that can be read. */
bool file_check_readable(const char *path, struct error *err);

/* Fails, with the reason, unless `path` can be created or replaced. Changes nothing. */
bool file_check_writable(const char *path, struct error *err);

/* Creates a new empty file next to `path`, and returns its name for the caller to free. */
char *file_create_beside(const char *path, const char *tag, struct error *err);

/* Whether the name ends in '-' and so many hexadecimal digits, as those that hpf makes up do. */
bool file_has_own_name(const char *path, size_t digits);

/* Flushes `draft` to disk and renames it over `path`, or over the file that `path` links to.
 * Readers see the old file or the new one. The draft is gone afterwards, whatever the result. */
bool file_publish(const char *draft, const char *path, struct error *err);

/* Replaces `path` atomically with `text`. */
bool file_write(const char *path, const char *text, struct error *err);
bool file_write_bytes(const char *path, const void *data, size_t bytes, struct error *err);

/* With the folders above it. It may exist already. */
bool file_make_folder(const char *path, struct error *err);

/* `path` with symbolic links resolved, or as given if it does not exist. The caller frees it. */
char *file_resolve(const char *path);

/* Likewise, but from the root even if it does not exist. */
char *file_absolute(const char *path);

/* $TMPDIR, or /tmp. */
const char *file_temporary_folder(void);
/* What follows the last slash, within `path` itself. */
const char *file_name(const char *path);

/* "FOLDER/NAME". Returned by value, for use within one call. */
struct file_path {
    char text[PATH_MAX + NAME_MAX];
};
struct file_path file_within(const char *folder, const char *name);

/* Paths, in no order. */
struct file_list {
    char **paths;
    int count;
};

/* The folder's entries whose names begin with `start`. */
struct file_list file_list(const char *folder, const char *start);

/* What file_create_beside may have made: PATH.TAG-* */
struct file_list file_list_beside(const char *path, const char *tag);
void file_list_free(struct file_list *list);
