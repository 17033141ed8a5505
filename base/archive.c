#include "base/archive.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zip.h>

struct archive {
    zip_t *zip;
    FILE *file; /* which `zip` reads and owns */
};

struct archive *archive_open(const char *path, struct error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        error_set(err, STATUS_BAD_INPUT, "%s", strerror(errno));
        return NULL;
    }
    errno = 0;
    zip_source_t *source = zip_source_filep_create(file, 0, -1, NULL);
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (zip) {
        struct archive *archive = NEW(struct archive, 1);
        *archive = (struct archive){.zip = zip, .file = file};
        return archive;
    }
    if (file_check_errno(err))
        error_set(err, STATUS_BAD_INPUT,
                  "the archive is cut off or damaged; copy or download it again");
    if (source)
        zip_source_free(source);
    else
        fclose(file);
    return NULL;
}

void archive_close(struct archive *archive)
{
    if (archive)
        zip_discard(archive->zip);
    free(archive);
}

uint64_t archive_count(const struct archive *archive)
{
    return (uint64_t)zip_get_num_entries(archive->zip, 0);
}

const char *archive_name(const struct archive *archive, uint64_t index)
{
    return zip_get_name(archive->zip, index, 0);
}

bool archive_member_open(struct archive_member *member, const struct archive *archive,
                         uint64_t index, struct error *err)
{
    zip_stat_t info;
    *member = (struct archive_member){0};
    if (zip_stat_index(archive->zip, index, 0, &info) == 0)
        *member = (struct archive_member){.reader = zip_fopen_index(archive->zip, index, 0),
                                          .file = archive->file,
                                          .bytes = info.size,
                                          .packed_bytes = info.comp_size,
                                          .crc = info.crc,
                                          .compressed = info.comp_method != ZIP_CM_STORE};
    return member->reader ||
           error_input(err, "it cannot be unpacked (%s)", zip_strerror(archive->zip));
}

int64_t archive_member_read(struct archive_member *member, void *bytes, size_t size)
{
    errno = 0;
    return zip_fread(member->reader, bytes, size);
}

void archive_member_close(struct archive_member *member)
{
    if (member->reader)
        zip_fclose(member->reader);
    *member = (struct archive_member){0};
}

static int64_t find_member(const struct archive *archive, const char *name)
{
    int64_t index = zip_name_locate(archive->zip, name, 0);
    return index >= 0 ? index : zip_name_locate(archive->zip, name, ZIP_FL_NODIR);
}

bool archive_has(const struct archive *archive, const char *name)
{
    return find_member(archive, name) >= 0;
}

static bool copy_bytes(struct archive_member *member, const char *name, FILE *to, struct error *err)
{
    char *buffer = NEW(char, 256 * KIB);
    uint64_t copied = 0;
    int64_t got = 0;
    bool written = true;
    while (written && copied <= member->bytes &&
           (got = archive_member_read(member, buffer, 256 * KIB)) > 0) {
        written = fwrite(buffer, 1, (size_t)got, to) == (size_t)got;
        copied += (uint64_t)got;
    }
    free(buffer);
    if (!written || fflush(to) != 0)
        return error_failed(err, "cannot unpack its %s: %s; set TMPDIR to a folder with room", name,
                            strerror(errno));
    if (got < 0 && !file_check_errno(err))
        return false;
    return (got == 0 && copied == member->bytes) ||
           error_input(err, "its %s is damaged; copy or download the file again", name);
}

static bool copy_member(const struct archive *archive, const char *name, size_t limit, FILE *to,
                        struct error *err)
{
    int64_t index = find_member(archive, name);
    struct archive_member member;
    if (index < 0)
        return error_input(err, "this archive has no %s", name);
    if (!archive_member_open(&member, archive, (uint64_t)index, err))
        return error_within(err, "%s", name);
    bool ok = member.bytes <= limit ? copy_bytes(&member, name, to, err)
                                    : error_input(err, "its %s is larger than the limit of %s",
                                                  name, text_bytes((double)limit).text);
    archive_member_close(&member);
    return ok;
}

bool archive_read(const struct archive *archive, const char *name, size_t limit,
                  struct file_bytes *bytes, struct error *err)
{
    *bytes = (struct file_bytes){0};
    FILE *stream = open_memstream(&bytes->data, &bytes->size);
    if (!stream)
        return error_failed(err, "its %s does not fit in memory", name);
    bool ok = copy_member(archive, name, limit, stream, err);
    fclose(stream);
    if (!ok)
        free(bytes->data);
    return ok;
}

char *archive_extract(const struct archive *archive, const char *name, struct error *err)
{
    char *path = text_format("%s/hpf-unpacked-XXXXXX", file_temporary_folder());
    int descriptor = mkstemp(path);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    bool ok = stream ? copy_member(archive, name, SIZE_MAX, stream, err)
                     : error_failed(err, "cannot create %s: %s; set TMPDIR to a folder with room",
                                    path, strerror(errno));
    if (stream)
        fclose(stream);
    if (ok)
        return path;
    if (descriptor >= 0)
        unlink(path);
    free(path);
    return NULL;
}

bool archive_write(const char *path, const struct archive_entry *entries, int count)
{
    /* Archives hold local times, and begin in 1980. */
    struct tm earliest = {.tm_year = 80, .tm_mday = 1, .tm_isdst = -1};
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    bool ok = zip != NULL;
    for (const struct archive_entry *entry = entries; ok && entry < entries + count; entry++) {
        zip_source_t *source = entry->text
                                   ? zip_source_buffer(zip, entry->text, strlen(entry->text), 0)
                                   : zip_source_file(zip, entry->path, 0, 0);
        int64_t index = source ? zip_file_add(zip, entry->name, source, 0) : -1;
        if (index < 0)
            zip_source_free(source);
        ok = index >= 0 && zip_set_file_compression(zip, (uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
             zip_file_set_mtime(zip, (uint64_t)index, mktime(&earliest), 0) == 0;
    }
    ok = ok && zip_close(zip) == 0;
    if (!ok && zip)
        zip_discard(zip);
    return ok;
}
