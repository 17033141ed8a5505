/* The plan database.
 *
 * It may live on NFS or Lustre, where SQLite's locks and journals cannot be trusted. So SQLite sees
 * only an image of the file (image.h). A writer takes a lock of its own (lock.h), and commits
 * through a journal within the file (journal.h). Readers need no lock, and see the file as it was
 * when they opened it.
 *
 * A file in an earlier format is upgraded: by a writer for good, and by a reader in memory.
 *
 * A failure sticks. Later calls do nothing, and database_check or database_commit reports it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct database;

const char *database_library_version(void);

/* For reading. It checks all but the weights, and holds that in memory. */
struct database *database_open(const char *path, struct error *err);

/* Likewise, but only for profiles, or only for what the models' files had. */
struct database *database_open_costs(const char *path, struct error *err);
struct database *database_open_files(const char *path, struct error *err);

/* For writing; it creates the database if there is none. Nothing shows before the commit. */
struct database *database_begin(const char *path, struct error *err);

/* Likewise for a run, waiting this long for another writer in place of DATABASE_PATIENCE_S. People
 * query a database while jobs record, so a small one is replaced by a copy, which never keeps them
 * waiting. */
enum { DATABASE_PATIENCE_S = 60 };
struct database *database_begin_within(const char *path, double patience_s, struct error *err);

/* For writing, in place and without a lock, a file that nobody else uses. It may be empty. */
struct database *database_begin_private(const char *path, struct error *err);

/* In memory, with this format's tables and views, and no rows. Never NULL. */
struct database *database_blank(void);

bool database_check(const struct database *db, struct error *err);
bool database_commit(struct database *db, struct error *err);

/* Commits and closes it. With NULL, from a beginning that failed, it is false and leaves `err`. */
bool database_finish(struct database *db, struct error *err);

/* Discards what was not committed. Accepts NULL. */
void database_close(struct database *db);
