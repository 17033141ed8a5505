#include "db/database.h"

#include "base/file.h"
#include "db/lock.h"
#include "db/private.h"
#include "db/schema.h"

#include <stdlib.h>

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

static bool open_file(struct database *db, const char *file, struct error *err)
{
    /* An absolute name, because SQLite gives names such as "file:x" and ":memory:" a meaning. */
    char *absolute = file_resolve(file);
    int code =
        sqlite3_open_v2(absolute, &db->handle,
                        db->writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY, "unix-none");
    free(absolute);
    return code == SQLITE_OK || error_input(err, "%s: %s", db->path, sqlite3_errstr(code));
}

static struct database *finish_opening(struct database *db, bool ok, struct error *err)
{
    if (ok && database_check(db, err))
        return db;
    database_close(db);
    return NULL;
}

struct database *database_in_memory(const char *name)
{
    struct database *db = create_handle(name);
    int code = sqlite3_open_v2(":memory:", &db->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI,
                               "unix-none");
    sql_succeeded(db, code);
    return db;
}

struct database *database_blank(void)
{
    struct database *db = database_in_memory("a blank database");
    schema_create(db);
    return db;
}

void database_copy_pages(struct database *to, const char *schema, const struct database *from)
{
    sqlite3_backup *copying = sqlite3_backup_init(to->handle, schema, from->handle, "main");
    if (copying) {
        sqlite3_backup_step(copying, -1);
        sqlite3_backup_finish(copying);
    }
    sql_succeeded(to, sqlite3_errcode(to->handle));
}

/* A reader never changes the file, which may not be its own. It closes `file`. */
static struct database *upgrade_in_memory(struct database *file)
{
    struct database *copy = database_in_memory(file->path);
    copy->is_upgraded_copy = true;
    database_copy_pages(copy, "main", file);
    database_close(file);
    schema_upgrade(copy);
    return copy;
}

struct database *database_open(const char *path, bool thorough, struct error *err)
{
    struct database *db = create_handle(path);
    bool ok = file_check_readable(path, err) && open_file(db, path, err);
    if (ok && schema_check(db))
        db = upgrade_in_memory(db);
    if (ok && thorough)
        sql_expect(db, sql_run(db, "SELECT quick_check = 'ok' FROM pragma_quick_check LIMIT 1", ""),
                   "a page fails SQLite's check");
    return finish_opening(db, ok, err);
}

static bool start_writing(struct database *db, const char *file, struct error *err)
{
    bool empty = file_size(file) == 0;
    db->writes = true;
    if (!open_file(db, file, err))
        return false;
    bool is_older = !empty && schema_check(db);
    /* A copy that fails is thrown away, and file_publish flushes one that does not. */
    sql_script(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
    if (is_older)
        schema_upgrade(db);
    if (db->lock)
        sql_script(db, "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY");
    sql_script(db, "BEGIN");
    if (empty)
        schema_create(db);
    return true;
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
    bool ok = draft && (!file_exists(path) || file_copy_into(path, draft, err)) &&
              start_writing(db, draft, err);
    return finish_opening(db, ok, err);
}

struct database *database_begin_private(const char *path, struct error *err)
{
    struct database *db = create_handle(path);
    return finish_opening(db, start_writing(db, path, err), err);
}

bool database_check(const struct database *db, struct error *err)
{
    if (!sql_healthy(db))
        *err = db->failure;
    return sql_healthy(db);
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
    sql_script(db, "COMMIT");
    if (!database_check(db, err))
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
