#include "db/database.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"
#include "db/lock.h"
#include "db/private.h"
#include "db/schema.h"
#include "db/vfs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A reader starts again if a commit comes while it opens the file. */
enum { MOST_ATTEMPTS = 1000 };

const char *database_library_version(void)
{
    return sqlite3_libversion();
}

static struct database *create_handle(const char *path, bool writes)
{
    struct database *db = NEW(struct database, 1);
    db->path = heap_string(path);
    db->writes = writes;
    return db;
}

static bool cannot_write(const struct database *db, struct error *err)
{
    return error_failed(err, "cannot write %s: %s", db->path, strerror(errno));
}

static void connect(struct database *db, const char *uri)
{
    sql_succeeded(db,
                  sqlite3_open_v2(uri, &db->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL));
}

/* An image that is not committed is thrown away, so SQLite need not be able to undo anything. */
static void drop_journal(struct database *db)
{
    sql_script(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
                   "PRAGMA temp_store = MEMORY");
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
    struct database *db = create_handle(name, false);
    connect(db, ":memory:");
    return db;
}

struct database *database_blank(void)
{
    struct database *db = database_in_memory("a blank database");
    schema_create(db);
    return db;
}

/* Checking a table reads all its pages, which the image then holds. The weights' own bytes never
 * change and have checksums, so only the pages that lead to them are read. */
static void read_tables(struct database *db, const char *names)
{
    static const char weights[] = "model_file_weight";
    sqlite3_stmt *tables =
        sql_start(db, "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage", "");
    while (sql_next(db, tables)) {
        const char *name = sql_text(tables, 0);
        if (names && !text_has_word(names, name))
            continue;
        if (text_equal(name, weights))
            sql_script(db, "SELECT sum(part) FROM model_file_weight NOT INDEXED; "
                           "SELECT count(*) FROM model_file_weight WHERE file_id > 0");
        else
            sql_expect(
                db, sql_run(db, "SELECT quick_check = 'ok' FROM pragma_quick_check(?)", "t", name),
                "a page fails SQLite's check");
    }
}

/* NULL with `again` if another process has committed meanwhile. */
static struct database *try_opening(const char *path, const char *names, bool upgrades, bool *again,
                                    struct error *err)
{
    struct database *db = create_handle(path, false);
    db->image = image_open(path, IMAGE_READ);
    bool is_older = false;
    if (db->image) {
        connect(db, vfs_uri(db->image).text);
        is_older = schema_check(db) && upgrades;
        read_tables(db, is_older ? NULL : names);
    }
    bool ok = db->image && image_stop_holding(db->image);
    *again = !ok && (errno == EAGAIN || errno == ESTALE);
    if (!ok)
        return finish_opening(db, error_failed(err, "cannot read %s: %s", path, strerror(errno)),
                              err);
    drop_journal(db);
    if (is_older)
        schema_upgrade(db);
    return finish_opening(db, true, err);
}

static struct database *open_tables(const char *path, const char *names, bool upgrades,
                                    struct error *err)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS && file_check_readable(path, err); attempt++) {
        bool again = false;
        struct database *db = try_opening(path, names, upgrades, &again, err);
        if (!again)
            return db;
        error_set(err, STATUS_FAILED, "%s changes too often to be read; try again", path);
        process_sleep(0.01);
    }
    return NULL;
}

struct database *database_open(const char *path, struct error *err)
{
    return open_tables(path, NULL, true, err);
}

struct database *database_open_costs(const char *path, struct error *err)
{
    return open_tables(path, "machine link_cost allreduce_cost profile unit_cost search", true,
                       err);
}

struct database *database_open_files(const char *path, struct error *err)
{
    return open_tables(path, "model_file model_file_weight model_file_sum", false, err);
}

static void start_writing(struct database *db)
{
    bool empty = image_size(db->image) == 0;
    connect(db, vfs_uri(db->image).text);
    bool is_older = !empty && schema_check(db);
    drop_journal(db);
    if (is_older)
        schema_upgrade(db);
    if (db->lock)
        sql_script(db, "PRAGMA foreign_keys = ON");
    sql_script(db, "BEGIN");
    if (empty)
        schema_create(db);
}

/* The writer before may live on, and go on writing to the file that it has open. A copy is out of
 * its reach. It can commit only once more, so a second attempt succeeds. */
static bool open_for_writing(struct database *db, size_t copied_bytes, struct error *err)
{
    const char *draft = lock_draft(db->lock);
    /* Only a file that is known to be missing or empty may be replaced by a new database. */
    db->image = image_open(db->path, IMAGE_WRITE);
    db->drafts = db->image ? image_size(db->image) == 0 : errno == ENOENT;
    if (db->drafts) {
        image_close(db->image);
        db->image = image_open(draft, IMAGE_PRIVATE);
    }
    if (!db->image)
        return cannot_write(db, err);
    if (db->drafts || (!lock_was_taken_over(db->lock) && image_is_tidy(db->image) &&
                       (size_t)image_size(db->image) > copied_bytes))
        return lock_check(db->lock, db->path, err);
    db->drafts = image_move(db->image, draft);
    if (!db->drafts && errno == EAGAIN) {
        image_close(db->image);
        db->image = image_open(db->path, IMAGE_WRITE);
        db->drafts = db->image && image_move(db->image, draft);
    }
    return db->drafts || cannot_write(db, err);
}

static struct database *begin(const char *path, double patience_s, size_t copied_bytes,
                              struct error *err)
{
    struct database *db = create_handle(path, true);
    db->lock = lock_acquire(path, patience_s, err);
    bool ok = db->lock && open_for_writing(db, copied_bytes, err);
    if (ok)
        start_writing(db);
    return finish_opening(db, ok, err);
}

struct database *database_begin(const char *path, struct error *err)
{
    return begin(path, DATABASE_PATIENCE_S, 0, err);
}

struct database *database_begin_within(const char *path, double patience_s, struct error *err)
{
    return begin(path, patience_s, MIB, err);
}

struct database *database_begin_private(const char *path, struct error *err)
{
    struct database *db = create_handle(path, true);
    db->image = image_open(path, IMAGE_PRIVATE);
    if (db->image)
        start_writing(db);
    return finish_opening(db, db->image || cannot_write(db, err), err);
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
    if (!db->lock)
        return true;
    if (!lock_check(db->lock, db->path, err))
        return false;
    const char *draft = lock_draft(db->lock);
    if (db->drafts)
        return file_publish(draft, db->path, err);
    if (!image_commit(db->image))
        return cannot_write(db, err);
    struct error ignored;
    if (!image_apply(db->image) && image_move(db->image, draft) &&
        file_publish(draft, db->path, &ignored))
        return true;
    return lock_check(db->lock, db->path, err);
}

bool database_finish(struct database *db, struct error *err)
{
    bool ok = db && database_commit(db, err);
    database_close(db);
    return ok;
}

void database_close(struct database *db)
{
    if (!db)
        return;
    disconnect(db);
    image_close(db->image);
    lock_release(db->lock);
    names_free(&db->statement_index);
    free(db->statements);
    free(db->path);
    free(db);
}
