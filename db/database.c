#include "base/embed.h"
#include "base/file.h"
#include "db/lock.h"
#include "db/private.h"

#include <stdlib.h>
#include <unistd.h>

EMBED_TEXT(schema_sql, "db/schema.sql");
EMBED_TEXT(runs_sql, "db/runs.sql");

enum { APPLICATION_ID = 0x48504631 /* "HPF1" */, FORMAT_VERSION = 1 };

const char *database_library_version(void)
{
    return sqlite3_libversion();
}

static struct database *create_handle(const char *path)
{
    struct database *db = NEW(struct database, 1);
    db->path = heap_string(path);
    return db;
}

static bool execute(struct database *db, const char *script, struct error *err)
{
    return sqlite3_exec(db->handle, script, NULL, NULL, NULL) == SQLITE_OK ||
           error_failed(err, "cannot write %s: %s", db->path, sqlite3_errmsg(db->handle));
}

static bool connect(struct database *db, const char *file, struct error *err)
{
    /* An absolute name, because SQLite gives names such as "file:x" and ":memory:" a meaning. */
    char *absolute = file_resolve(file);
    int code =
        sqlite3_open_v2(absolute, &db->handle,
                        db->writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY, "unix-none");
    free(absolute);
    return code == SQLITE_OK || error_input(err, "%s: %s", db->path, sqlite3_errstr(code));
}

static bool check_format(struct database *db, bool thorough, struct error *err)
{
    int64_t application = sql_run(db, "PRAGMA application_id", "");
    if (sqlite3_errcode(db->handle) == SQLITE_NOTADB)
        return error_input(err, "%s: this is not a plan database; hpf-tune makes one", db->path);
    int64_t version = sql_run(db, "PRAGMA user_version", "");
    if (!database_check(db, err))
        return false;
    if (application != APPLICATION_ID)
        return error_input(err, "%s: this is not one of hpf's databases; hpf-tune makes one",
                           db->path);
    sql_expect(db, version >= 1, "it has no format version");
    if (version > FORMAT_VERSION)
        return error_input(err,
                           "%s: its format is version %lld, and this hpf reads version %d; use a "
                           "newer hpf",
                           db->path, (long long)version, FORMAT_VERSION);
    if (thorough)
        sql_expect(db, sql_run(db, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)", ""),
                   "a page fails SQLite's check");
    return database_check(db, err);
}

static struct database *finish_opening(struct database *db, bool ok)
{
    if (ok)
        return db;
    database_close(db);
    return NULL;
}

struct database *database_open(const char *path, bool thorough, struct error *err)
{
    struct database *db = create_handle(path);
    return finish_opening(db, file_check_readable(path, err) && connect(db, path, err) &&
                                  check_format(db, thorough, err));
}

static bool create_tables(struct database *db, struct error *err)
{
    return execute(db, schema_sql, err) && execute(db, runs_sql, err);
}

struct database *database_blank(struct error *err)
{
    struct database *db = create_handle("a blank database");
    sqlite3_open(":memory:", &db->handle);
    return finish_opening(db, create_tables(db, err));
}

static bool start_writing(struct database *db, const char *file, struct error *err)
{
    bool empty = file_size(file) == 0;
    db->writes = true;
    if (!connect(db, file, err) || (!empty && !check_format(db, false, err)))
        return false;
    /* A copy that fails is thrown away, and file_publish flushes one that does not. */
    if (!execute(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", err) ||
        (db->lock && !execute(db, "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY", err)) ||
        !execute(db, "BEGIN", err))
        return false;
    char *marks = text_format("PRAGMA application_id = %d; PRAGMA user_version = %d",
                              APPLICATION_ID, FORMAT_VERSION);
    bool ok = !empty || (execute(db, marks, err) && create_tables(db, err));
    free(marks);
    return ok;
}

struct database *database_begin(const char *path, struct error *err)
{
    return database_begin_within(path, DATABASE_PATIENCE_S, err);
}

struct database *database_begin_within(const char *path, double patience_s, struct error *err)
{
    struct database *db = create_handle(path);
    db->lock = lock_acquire(path, patience_s, err);
    const char *draft = db->lock ? lock_draft(db->lock) : NULL;
    return finish_opening(db, draft && (!file_exists(path) || file_copy_into(path, draft, err)) &&
                                  start_writing(db, draft, err));
}

struct database *database_begin_private(const char *path, struct error *err)
{
    struct database *db = create_handle(path);
    return finish_opening(db, start_writing(db, path, err));
}

bool database_check(const struct database *db, struct error *err)
{
    if (db->failure.status != STATUS_OK)
        *err = db->failure;
    return db->failure.status == STATUS_OK;
}

static void disconnect(struct database *db)
{
    for (int i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i]);
    db->statement_count = 0;
    sqlite3_close(db->handle);
    db->handle = NULL;
}

bool database_commit(struct database *db, struct error *err)
{
    if (!database_check(db, err) || !execute(db, "COMMIT", err))
        return false;
    disconnect(db);
    if (db->lock && !file_exists(lock_draft(db->lock)))
        return error_failed(err, "cannot write %s: another process took over its lock; try again",
                            db->path);
    return !db->lock || file_publish(lock_draft(db->lock), db->path, err);
}

void database_close(struct database *db)
{
    if (!db)
        return;
    disconnect(db);

    lock_release(db->lock);
    names_free(&db->statement_index);
    free(db->statements);

    free(db->path);
    free(db);
}
