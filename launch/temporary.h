/* The folder for Open MPI's own files on this host. Without room there it hangs, or fails with
 * reports of anything but the disk. */
#pragma once

#include "base/error.h"

/* By what the file system says is free, which costs nothing. */
bool temporary_check_room(struct error *err);

/* By taking the room for a moment, which also finds quotas and missing permissions. */
bool temporary_try_room(struct error *err);
