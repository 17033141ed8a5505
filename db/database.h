/* The plan database.
 *
 * It may live on NFS or Lustre, where SQLite's locks and journals cannot be trusted. So nobody
 * changes the file: a writer takes a lock of its own, changes a private copy, and renames that into
 * place. Readers need no lock, and see the file as it was when they opened it.
 *
 * A file in an earlier format is upgraded: by a writer for good, and by a reader in memory.
 *
 * A failure sticks. Later calls do nothing, and database_check or database_commit reports it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct database;

const char *database_library_version(void);

/* For reading. With `thorough`, every page is checked first. */
struct database *database_open(const char *path, bool thorough, struct error *err);

/* For writing; it creates the database if there is none. Nothing shows before the commit. */
struct database *database_begin(const char *path, struct error *err);

/* Likewise, waiting this long for another writer in place of DATABASE_PATIENCE_S. */
enum { DATABASE_PATIENCE_S = 60 };
struct database *database_begin_within(const char *path, double patience_s, struct error *err);

/* For writing, in place and without a lock, a file that nobody else uses. It may be empty. */
struct database *database_begin_private(const char *path, struct error *err);

bool database_check(const struct database *db, struct error *err);
bool database_commit(struct database *db, struct error *err);

/* Discards what was not committed. Accepts NULL. */
void database_close(struct database *db);
