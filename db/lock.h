/* A writer's lock that holds on NFS and Lustre: a symbolic link, whose creation is atomic there,
 * and whose target names the owner.
 *
 * The lock only makes writers take turns. What keeps them from undoing each other's work is that
 * each creates its draft, removes all other drafts, and only then reads the database. So one that
 * was wrongly taken for dead finds nothing to rename, and its commit fails. */
#pragma once

#include "base/error.h"

/* An owner on another host is taken for dead once neither lock nor draft has changed for so long.
 */
enum { LOCK_SILENCE_S = 30 };

struct lock;

/* Waits until one living owner has kept it for `patience_s`. While the lock is held, signals that
 * ask the process to stop wait too. */
struct lock *lock_acquire(const char *path, double patience_s, struct error *err);

/* An empty file, to be filled and renamed over `path`. It must never be created anew. */
const char *lock_draft(const struct lock *lock);

/* Removes the draft, if it is still there. Accepts NULL. */
void lock_release(struct lock *lock);
