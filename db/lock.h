/* A writer's lock that holds on NFS and Lustre: a symbolic link, whose creation is atomic there,
 * and whose target names the owner. */
#pragma once

#include "base/error.h"

/* Waits for up to `patience_s`. A lock whose owner has died on this host is taken over. Returns the
 * lock's path, for lock_release to free. */
char *lock_acquire(const char *path, double patience_s, struct error *err);
void lock_release(char *lock);
