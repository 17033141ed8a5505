#include "launch/temporary.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

static const size_t needed_bytes = 16 * MIB; /* PMIx alone takes over 8 */

static bool refuse(int reason, struct error *err)
{
    return error_failed(err,
                        "the ranks cannot start: Open MPI needs %s for its files in %s "
                        "(%s); make room there, or name another folder in TMPDIR",
                        text_bytes((double)needed_bytes).text, file_temporary_folder(),
                        strerror(reason));
}

/* Some file systems count no blocks, and root may use those that are reserved. */
bool temporary_check_room(struct error *err)
{
    struct statvfs info;
    bool looks_full = statvfs(file_temporary_folder(), &info) == 0 && info.f_blocks &&
                      info.f_bavail * info.f_frsize < needed_bytes;
    return !looks_full || temporary_try_room(err);
}

bool temporary_try_room(struct error *err)
{
    struct file_path trial = file_within(file_temporary_folder(), "hpf-XXXXXX");
    int file = mkostemp(trial.text, O_CLOEXEC);
    if (file < 0)
        return refuse(errno, err);
    unlink(trial.text);
    int reason = posix_fallocate(file, 0, (off_t)needed_bytes);
    close(file);
    return !reason || refuse(reason, err);
}
