#include "db/lock.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OWNER_SIZE = 320 };

/* Where symbolic links are not supported, a file that is created exclusively has to do. */
static bool create(const char *lock, const char *owner)
{
    if (symlink(owner, lock) == 0)
        return true;
    if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
        return false;
    int file = open(lock, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file < 0)
        return false;
    bool written = write(file, owner, strlen(owner)) > 0;
    close(file);
    if (!written)
        unlink(lock);
    return written;
}

static void read_owner(const char *lock, char owner[OWNER_SIZE])
{
    ssize_t length = readlink(lock, owner, OWNER_SIZE - 1);
    owner[length > 0 ? length : 0] = '\0';
    if (length < 0)
        file_first_line(lock, owner, OWNER_SIZE);
}

/* An owner is "process@host". Only its own host can tell that it is gone. */
static bool has_died(const char *owner, const char *me)
{
    char *host = NULL;
    long process = strtol(owner, &host, 10);
    return process > 0 && text_equal(host, strchr(me, '@')) && kill((pid_t)process, 0) != 0 &&
           errno == ESRCH;
}

/* Under a second lock, or two rescuers could each remove the lock that the other had just won. */
static void remove_if_stale(const char *lock, const char *me)
{
    char owner[OWNER_SIZE];
    char *rescue = text_format("%s-rescue", lock);
    bool rescuing = create(rescue, me);
    const char *suspect = rescuing ? lock : rescue;
    read_owner(suspect, owner);
    if (has_died(owner, me))
        unlink(suspect);
    if (rescuing)
        unlink(rescue);
    free(rescue);
}

char *lock_acquire(const char *path, double patience_s, struct error *err)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    char *me = text_format("%ld@%s", (long)getpid(), host);
    char *target = file_resolve(path);
    char *lock = text_format("%s.lock", target);
    double deadline_s = process_now_s() + patience_s;
    bool ok = true;
    while (ok && !create(lock, me)) {
        char owner[OWNER_SIZE];
        if (errno != EEXIST) {
            ok = error_failed(err, "cannot lock %s: %s", path, strerror(errno));
            continue;
        }
        read_owner(lock, owner);
        if (has_died(owner, me))
            remove_if_stale(lock, me);
        else if (process_now_s() > deadline_s)
            ok = error_failed(err, "%s is locked by process %s; if that has ended, remove %s", path,
                              owner, lock);
        process_sleep(0.02);
    }
    free(me);
    free(target);
    if (ok)
        return lock;
    free(lock);
    return NULL;
}

void lock_release(char *lock)
{
    if (lock)
        unlink(lock);
    free(lock);
}
