#include "data/common/blob.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Beside a longer read, a system call does not count. */
static const size_t short_read_bytes = 32 * KIB;

static struct blob_stamp stamp_of(const struct stat *info)
{
    return (struct blob_stamp){info->st_size, info->st_mtim, info->st_ctim};
}

bool blob_open(struct blob *blob, const char *path, uint64_t *bytes, struct error *err)
{
    /* Without O_NONBLOCK a named pipe would hang here. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *blob = (struct blob){.on_file = file >= 0, .file = file, .watched = true};
    struct stat info = {0};
    bool ok = (file >= 0 && fstat(file, &info) == 0) || error_input(err, "%s", strerror(errno));
    if (ok && !S_ISREG(info.st_mode))
        ok = error_input(err, "it is not an ordinary file; save the data in one");
    blob->stamp = stamp_of(&info);
    if (!ok)
        blob_close(blob);
    *bytes = (uint64_t)info.st_size;
    return ok;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool blob_restamp(struct blob *blob)
{
    struct stat info;
    if (!blob->watched)
        return false;
    if (fstat(blob->file, &info) != 0)
        return true;
    struct blob_stamp old = blob->stamp;
    blob->stamp = stamp_of(&info);
    return old.bytes != blob->stamp.bytes || !same_time(old.written, blob->stamp.written) ||
           !same_time(old.changed, blob->stamp.changed);
}

static bool cannot_unpack(const char *reason, struct error *err)
{
    return error_failed(err,
                        "it cannot be unpacked into %s: %s; set TMPDIR to a folder with room, or "
                        "save it uncompressed and in C order, which is read in place",
                        file_temporary_folder(), reason);
}

static bool create_file(struct blob *blob, uint64_t bytes, struct error *err)
{
    char *path = text_format("%s/hpf-data-XXXXXX", file_temporary_folder());
    blob->file = mkostemp(path, O_CLOEXEC);
    blob->on_file = blob->file >= 0 || cannot_unpack(strerror(errno), err);
    if (blob->on_file)
        unlink(path);
    free(path);

    struct statvfs disk;
    if (!blob->on_file || fstatvfs(blob->file, &disk) != 0 || disk.f_blocks == 0)
        return blob->on_file;
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if ((double)bytes <= room)
        return true;
    char *reason = text_format("it needs %s, and %s are free", text_bytes((double)bytes).text,
                               text_bytes(room).text);
    cannot_unpack(reason, err);
    free(reason);
    return false;
}

bool blob_create(struct blob *blob, uint64_t bytes, bool on_file, struct error *err)
{
    *blob = (struct blob){0};
    if (on_file)
        return create_file(blob, bytes, err);
    blob->memory = NEW(char, bytes);
    return true;
}

struct blob_ticket blob_lend(const struct blob *blob)
{
    struct stat info;
    if (!blob->on_file || fstat(blob->file, &info) != 0)
        return (struct blob_ticket){0};
    return (struct blob_ticket){
        .process = getpid(), .file = blob->file, .device = info.st_dev, .inode = info.st_ino};
}

bool blob_borrow(struct blob *blob, const struct blob_ticket *ticket)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/fd/%" PRId64, ticket->process, ticket->file);
    struct stat info;
    struct error unused;
    uint64_t bytes = 0;
    bool ok = stat(path, &info) == 0 && info.st_dev == ticket->device &&
              info.st_ino == ticket->inode && blob_open(blob, path, &bytes, &unused);
    blob->watched = false;
    return ok;
}

size_t blob_map(struct blob *blob, size_t bytes, size_t read_bytes)
{
    if (blob->on_file && bytes && read_bytes <= short_read_bytes)
        blob->mapping = mapping_open(blob->file, blob->offset, bytes);
    return blob->mapping.bytes;
}

static void read_memory(const struct blob *blob, uint64_t at, char *bytes, size_t size)
{
    for (size_t done = 0, count = 0; done < size; done += count) {
        size_t from = blob->period ? (at + done) % blob->period : at;
        count = blob->period ? MIN(size - done, blob->period - from) : size;
        memcpy(bytes + done, blob->memory + from, count);
    }
}

/* Where the mapping fails, the system call tells why. */
bool blob_read(const struct blob *blob, uint64_t at, void *bytes, size_t size, struct error *err)
{
    if (blob->memory) {
        read_memory(blob, at, bytes, size);
        return true;
    }
    if (size <= short_read_bytes && mapping_read(&blob->mapping, at, bytes, size))
        return true;
    ssize_t got = descriptor_read(blob->file, bytes, size, (off_t)(blob->offset + at));
    if (got < 0)
        return error_failed(err, "it cannot be read: %s", strerror(errno));
    return (size_t)got == size ||
           error_failed(err, "the file has become shorter; leave it alone during a run");
}

bool blob_write(const struct blob *blob, uint64_t at, const void *bytes, size_t size,
                struct error *err)
{
    if (blob->memory) {
        memcpy(blob->memory + at, bytes, size);
        return true;
    }
    return descriptor_write(blob->file, bytes, size, (off_t)at) ||
           cannot_unpack(strerror(errno), err);
}

/* It really reads, since a network file system is free to ignore posix_fadvise. */
void blob_warm(const struct blob *blob, uint64_t at, uint64_t size)
{
    if (mapping_read(&blob->mapping, at, NULL, size))
        return;
    char block[32 * KIB];
    struct error unused;
    for (uint64_t done = 0; blob->on_file && done < size; done += sizeof block)
        if (!blob_read(blob, at + done, block, MIN(size - done, sizeof block), &unused))
            return;
}

void blob_close(struct blob *blob)
{
    if (blob->on_file)
        close(blob->file);
    mapping_close(&blob->mapping);
    free(blob->memory);
    *blob = (struct blob){0};
}
