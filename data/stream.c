#include "data/stream.h"

#include "base/numbers.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>
#include <zlib.h>

static bool broken(const char *how, struct error *err)
{
    return error_input(err, "the data is %s; copy or download the file again", how);
}

bool stream_open_file(struct stream *stream, const char *path, struct error *err)
{
    const uint64_t best_gzip_ratio = 1032;
    struct stat info;
    *stream = (struct stream){.file = gzopen(path, "rb")};
    if (!stream->file || stat(path, &info) != 0)
        return error_input(err, "%s", strerror(errno));
    gzbuffer(stream->file, 128 * KIB);
    stream->most_bytes = (uint64_t)info.st_size * (gzdirect(stream->file) ? 1 : best_gzip_ratio);
    return true;
}

bool stream_open_member(struct stream *stream, struct zip *archive, uint64_t index,
                        struct error *err)
{
    zip_stat_t info;
    *stream = (struct stream){.member = zip_fopen_index(archive, index, 0)};
    if (!stream->member || zip_stat_index(archive, index, 0, &info) != 0)
        return error_input(err, "it cannot be unpacked (%s); write the file again with numpy.savez",
                           zip_strerror(archive));
    stream->most_bytes = info.size;
    return true;
}

bool stream_expect(const struct stream *stream, uint64_t bytes, struct error *err)
{
    return bytes <= stream->most_bytes || broken("cut off", err);
}

/* How many bytes arrived: none at the end, and a negative number on failure. */
static int64_t read_some(struct stream *stream, void *bytes, size_t size, struct error *err)
{
    size = MIN(size, GIB);
    if (stream->member) {
        int64_t got = zip_fread(stream->member, bytes, size);
        if (got < 0)
            broken("damaged", err);
        return got;
    }
    int got = gzread(stream->file, bytes, (unsigned)size);
    int code = Z_OK;
    gzerror(stream->file, &code);
    if (got > 0 || code == Z_OK)
        return got;
    if (code == Z_ERRNO)
        error_set(err, STATUS_BAD_INPUT, "%s", strerror(errno));
    else
        broken(code == Z_BUF_ERROR ? "cut off" : "damaged", err);
    return -1;
}

bool stream_read(struct stream *stream, void *bytes, size_t size, struct error *err)
{
    if (!stream_expect(stream, size, err))
        return false;
    for (size_t done = 0; done < size;) {
        int64_t got = read_some(stream, (char *)bytes + done, size - done, err);
        if (got <= 0)
            return got == 0 && broken("cut off", err);
        done += (size_t)got;
    }
    stream->most_bytes -= size;
    return true;
}

bool stream_finish(struct stream *stream, struct error *err)
{
    char extra = 0;
    int64_t got = read_some(stream, &extra, 1, err);
    return got > 0 ? broken("damaged: it is longer than its header says", err) : got == 0;
}

void stream_close(struct stream *stream)
{
    if (stream->file)
        gzclose(stream->file);
    if (stream->member)
        zip_fclose(stream->member);
    *stream = (struct stream){0};
}
