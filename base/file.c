#include "base/file.h"

#include "base/numbers.h"
#include "base/process.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

static bool read_stream(gzFile file, size_t limit, struct file_bytes *bytes, struct error *err)
{
    size_t capacity = 0;
    int got = 0;
    int code = Z_OK;
    do {
        if (bytes->size == capacity) {
            capacity = MAX(2 * capacity, 64 * KIB);
            char *larger = realloc(bytes->data, capacity + 1);
            if (!larger)
                return error_failed(err, "does not fit in memory");
            bytes->data = larger;
        }
        got = gzread(file, bytes->data + bytes->size, (unsigned)MIN(capacity - bytes->size, GIB));
        gzerror(file, &code); /* at once, since from zlib 1.3.2 on the next read clears it */
        bytes->size += (size_t)MAX(got, 0);
        if (bytes->size > limit)
            return error_input(err, "is larger than the limit of %s",
                               text_bytes((double)limit).text);
    } while (got > 0 && code == Z_OK);
    bytes->data[bytes->size] = '\0';
    if (code == Z_ERRNO)
        return error_input(err, "%s", strerror(errno));
    if (code != Z_OK)
        return error_input(err, "the gzip data is %s; copy or download the file again",
                           code == Z_BUF_ERROR ? "cut off" : "damaged");
    return true;
}

bool file_read(const char *path, size_t limit, struct file_bytes *bytes, struct error *err)
{
    *bytes = (struct file_bytes){0};
    if (!file_check_readable(path, err))
        return false;
    gzFile file = gzopen(path, "rb");
    if (!file)
        return error_input(err, "%s: %s", path, strerror(errno));
    bool ok = read_stream(file, limit, bytes, err);
    gzclose(file);
    if (ok)
        return true;
    free(bytes->data);
    *bytes = (struct file_bytes){0};
    return error_within(err, "%s", path);
}

bool file_first_line(const char *path, char *line, size_t size)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool found = fgets(line, (int)size, file) != NULL;
    fclose(file);
    if (found)
        line[strcspn(line, "\n")] = '\0';
    return found;
}

bool file_overwrite(const char *path, const void *data, size_t bytes)
{
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    ssize_t written = file >= 0 ? write(file, data, bytes) : -1;
    if (written >= 0 && (size_t)written < bytes)
        errno = ENOSPC;
    return file >= 0 && close(file) == 0 && (size_t)written == bytes;
}

bool file_read_start(const char *path, void *data, size_t bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool whole = read(file, data, bytes) == (ssize_t)bytes;
    close(file);
    return whole;
}

bool file_write_packed(const char *path, const void *data, size_t bytes, struct error *err)
{
    gzFile file = gzopen(path, "wbe");
    bool ok = file && gzfwrite(data, 1, bytes, file) == bytes;
    if (file && gzclose(file) != Z_OK)
        ok = false;
    return ok || error_failed(err, "cannot write %s: %s", path, strerror(errno));
}

bool file_check_errno(struct error *err)
{
    static const int faults[] = {EIO,       ESTALE,    ETIMEDOUT, ENOTCONN, ESHUTDOWN,
                                 EREMOTEIO, EHOSTDOWN, EACCES,    EMFILE,   ENFILE};
    for (int i = 0; i < COUNT_OF(faults); i++)
        if (errno == faults[i])
            return error_failed(err, "it cannot be read: %s", strerror(errno));
    return true;
}

double file_age_s(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 ? fabs(difftime(time(NULL), info.st_mtime)) : INFINITY;
}

size_t file_size(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? (size_t)info.st_size : 0;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool file_check_readable(const char *path, struct error *err)
{
    if (access(path, R_OK) != 0)
        return error_input(err, "%s: %s", path, strerror(errno));
    if (file_is_folder(path))
        return error_input(err, "%s: is a folder, not a file", path);
    return true;
}

bool file_check_writable(const char *path, struct error *err)
{
    struct stat info;
    if (stat(path, &info) == 0) {
        if (!S_ISREG(info.st_mode))
            return error_input(err, "cannot write %s: it is %s", path,
                               S_ISDIR(info.st_mode) ? "a folder" : "not an ordinary file");
        if (access(path, W_OK) != 0)
            return error_input(err, "cannot write %s: %s", path, strerror(errno));
    }
    char *trial = file_create_beside(path, "trial", err);
    if (!trial) {
        err->status = STATUS_BAD_INPUT;
        return false;
    }
    unlink(trial);
    free(trial);
    return true;
}

char *file_resolve(const char *path)
{
    char *resolved = realpath(path, NULL);
    return resolved ? resolved : heap_string(path);
}

char *file_absolute(const char *path)
{
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    char *copies[] = {heap_string(path), heap_string(path)};
    char *folder = file_resolve(dirname(copies[0]));
    char *absolute = heap_string(file_within(folder, basename(copies[1])).text);
    free(folder);
    free(copies[0]);
    free(copies[1]);
    return absolute;
}

char *file_create_beside(const char *path, const char *tag, struct error *err)
{
    char *target = file_resolve(path);
    char *name = NULL;
    int file = -1;
    /* Not mkstemp, whose files ignore the umask and so would shut out the user's group. */
    do {
        free(name);
        name = text_format("%s.%s-%08x", target, tag, (unsigned)process_token());
        file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    } while (file < 0 && errno == EEXIST);
    if (file < 0) {
        error_set(err, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
        free(name);
        name = NULL;
    } else {
        close(file);
    }
    free(target);
    return name;
}

bool file_has_own_name(const char *path, size_t digits)
{
    const char *dash = strrchr(path, '-');
    return dash && strlen(dash + 1) == digits && strspn(dash + 1, "0123456789abcdef") == digits;
}

/* Makes a rename outlast a power cut, on the file systems that can. */
static void flush_folder_of(char *path)
{
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

bool file_publish(const char *draft, const char *path, struct error *err)
{
    char *target = file_resolve(path);
    struct stat old;
    int file = open(draft, O_RDWR);
    /* A file that a group shares stays the group's. */
    if (file >= 0 && stat(target, &old) == 0 && fchmod(file, old.st_mode & 0777) == 0)
        (void)!fchown(file, (uid_t)-1, old.st_gid);
    bool ok = file >= 0 && fsync(file) == 0 && rename(draft, target) == 0;
    if (!ok) {
        error_set(err, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    if (file >= 0)
        close(file);
    if (ok)
        flush_folder_of(target);
    free(target);
    return ok;
}

bool file_write(const char *path, const char *text, struct error *err)
{
    return file_write_bytes(path, text, strlen(text), err);
}

bool file_write_bytes(const char *path, const void *data, size_t bytes, struct error *err)
{
    char *draft = file_create_beside(path, "draft", err);
    if (!draft)
        return false;
    FILE *file = fopen(draft, "w");
    bool ok = file && fwrite(data, 1, bytes, file) == bytes;
    if (file && fclose(file) != 0)
        ok = false;
    if (!ok) {
        error_set(err, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    ok = ok && file_publish(draft, path, err);
    free(draft);
    return ok;
}

const char *file_temporary_folder(void)
{
    const char *named = getenv("TMPDIR");
    return named && *named ? named : "/tmp";
}

const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct file_path file_within(const char *folder, const char *name)
{
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", text_equal(folder, "/") ? "" : folder, name);
    return path;
}

struct file_list file_list(const char *folder, const char *start)
{
    struct file_list list = {0};
    DIR *entries = opendir(folder);
    if (!entries)
        return list;
    for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        const char *name = entry->d_name;
        if (text_starts_with(name, start) && !text_equal(name, ".") && !text_equal(name, ".."))
            *APPEND(list.paths, list.count) = heap_string(file_within(folder, name).text);
    }
    closedir(entries);
    return list;
}

struct file_list file_list_beside(const char *path, const char *tag)
{
    char *target = file_resolve(path);
    char *start = text_format("%s.%s-", file_name(target), tag);
    struct file_list list = file_list(dirname(target), start);
    free(start);
    free(target);
    return list;
}

void file_list_free(struct file_list *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (struct file_list){0};
}

bool file_make_folder(const char *path, struct error *err)
{
    char *partial = text_format("%s/", path);
    bool ok = true;
    for (char *slash = strchr(partial + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        /* Trying before looking lets several processes create the same folder at once. */
        int reason = mkdir(partial, 0777) == 0 ? 0 : errno;
        if (reason && !file_is_folder(partial))
            ok = error_input(err, "cannot create the folder %s: %s", partial, strerror(reason));
        *slash = '/';
    }
    free(partial);
    return ok;
}
