/* Bytes read in order from a file, gzipped or not, or from a member of a zip archive. Messages do
 * not name the file: callers prefix it. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct zip;

struct stream {
    struct gzFile_s *file;
    struct zip_file *member;
    uint64_t most_bytes; /* no more than this is left; exact, unless the file is gzipped */
};

bool stream_open_file(struct stream *stream, const char *path, struct error *err);
bool stream_open_member(struct stream *stream, struct zip *archive, uint64_t index,
                        struct error *err);

/* Fails if the stream is sure to end within `bytes`. */
bool stream_expect(const struct stream *stream, uint64_t bytes, struct error *err);

/* Reads exactly `size` bytes. */
bool stream_read(struct stream *stream, void *bytes, size_t size, struct error *err);

/* Fails unless everything has been read and the checksum, if there is one, is right. */
bool stream_finish(struct stream *stream, struct error *err);

/* Accepts a zeroed stream. */
void stream_close(struct stream *stream);
