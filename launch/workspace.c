#include "launch/workspace.h"

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A command whose lease has expired may be only suspended. Its runs are taken for failed, which
 * their real end would undo, but its files are kept so long. */
static const double files_kept_s = 24 * 3600;

bool workspace_open(struct workspace *workspace, const char *database, struct error *err)
{
    char *absolute = file_absolute(database);
    char *folder = text_format("%s.work-%s", absolute, process_name().text);
    TEXT_SET(workspace->database, absolute);
    TEXT_SET(workspace->folder, folder);
    bool ok = mkdir(folder, 0777) == 0 || errno == EEXIST;
    if (ok && !workspace->lease)
        ok = (workspace->lease = lease_keep(folder)) != NULL;
    if (!ok)
        error_set(err, STATUS_FAILED, "cannot write next to %s: %s", database, strerror(errno));
    free(folder);
    free(absolute);
    return ok;
}

char *workspace_release(const char *database, const char *results)
{
    char *kept = text_format("%s.%s", database, file_name(results));
    if (rename(results, kept) == 0)
        return kept;
    free(kept);
    return NULL;
}

void workspace_discard(const struct workspace *workspace)
{
    static const char *const names[] = {"request", "costs", "pulse", "hosts", "events", "machine"};
    int folder = *workspace->folder ? open(workspace->folder, O_RDONLY | O_DIRECTORY) : -1;
    if (folder < 0)
        return;
    for (int i = 0; i < COUNT_OF(names); i++)
        unlinkat(folder, names[i], 0);
    close(folder);
    rmdir(workspace->folder);
}

static bool is_results(const char *path)
{
    return text_starts_with(file_name(path), "run-") && !strchr(file_name(path), '.');
}

static void clear_out(const char *database, const char *folder)
{
    struct file_list files = file_list(folder, "");
    for (int i = 0; i < files.count; i++)
        if (is_results(files.paths[i]))
            free(workspace_release(database, files.paths[i]));
        else
            unlink(files.paths[i]);
    file_list_free(&files);
    rmdir(folder);
}

void workspace_close(struct workspace *workspace)
{
    lease_release(workspace->lease);
    workspace->lease = NULL;
    if (*workspace->folder)
        clear_out(workspace->database, workspace->folder);
    *workspace->folder = '\0';
}

static struct file_path copied_mark(const char *results)
{
    struct file_path mark;
    snprintf(mark.text, sizeof mark.text, "%s.copied", results);
    return mark;
}

static struct file_list list_uncopied(const char *folder)
{
    struct file_list all = file_list(folder, "run-");
    struct file_list uncopied = {0};
    for (int i = 0; i < all.count; i++)
        if (is_results(all.paths[i]) && !file_exists(copied_mark(all.paths[i]).text))
            *APPEND(uncopied.paths, uncopied.count) = heap_string(all.paths[i]);
    file_list_free(&all);
    return uncopied;
}

/* Ranks that come back go on appending to the file, so it must stay whole. */
static void release_copy(const char *database, const char *results)
{
    struct file_bytes bytes;
    struct error ignored;
    char *copy = text_format("%s.%s", database, file_name(results));
    if (file_read(results, SIZE_MAX, &bytes, &ignored) &&
        file_write_bytes(copy, bytes.data, bytes.size, &ignored))
        file_overwrite(copied_mark(results).text, "", 0);
    free(bytes.data);
    free(copy);
}

static void clear_if_abandoned(const char *database, const char *folder)
{
    const char *owner = folder + strlen(database) + strlen(".work-");
    if (!strchr(owner, '@') || !strchr(owner, ','))
        return;
    /* Watching a lease takes time, so one from another host is watched only if it is old already,
     * and its end would change something. */
    struct file_list runs = list_uncopied(folder);
    double age_s = file_age_s(folder);
    bool watches = process_state(owner) != PROCESS_ELSEWHERE ||
                   age_s >= (runs.count ? LEASE_OLD_S : files_kept_s);
    enum lease_state state =
        watches ? lease_await(folder, owner, &(struct lease_wait){0}) : LEASE_HELD;
    if (state == LEASE_DEAD || (state == LEASE_EXPIRED && age_s >= files_kept_s))
        clear_out(database, folder);
    else if (state == LEASE_EXPIRED)
        for (int i = 0; i < runs.count; i++)
            release_copy(database, runs.paths[i]);
    file_list_free(&runs);
}

void workspace_clear_abandoned(const char *database)
{
    struct file_list found = file_list_beside(database, "work");
    for (int i = 0; i < found.count; i++)
        clear_if_abandoned(database, found.paths[i]);
    file_list_free(&found);
}
