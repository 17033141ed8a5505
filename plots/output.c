#include "plots/output.h"

#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char ledger_name[] = ".hpf-plot-files";

void output_add(struct plotter *plotter, const char *name, const char *ending,
                struct file_bytes bytes)
{
    *APPEND(plotter->outputs, plotter->output_count) =
        (struct plot_output){text_format("%s.%s", name, ending), bytes};
}

void output_add_text(struct plotter *plotter, const char *name, const char *ending, char *text)
{
    output_add(plotter, name, ending, (struct file_bytes){text, strlen(text)});
}

struct file_bytes output_find(const struct plotter *plotter, const char *name, const char *ending)
{
    char *wanted = text_format("%s.%s", name, ending);
    struct file_bytes found = {0};
    for (int i = 0; i < plotter->output_count; i++)
        if (text_equal(plotter->outputs[i].name, wanted))
            found = plotter->outputs[i].bytes;
    free(wanted);
    return found;
}

void output_free_all(struct plotter *plotter)
{
    for (int i = 0; i < plotter->output_count; i++) {
        free(plotter->outputs[i].name);
        free(plotter->outputs[i].bytes.data);
    }
    free(plotter->outputs);
}

static bool is_series(const struct plot_request *request, const char *path)
{
    for (int i = 0; i < request->peer_count; i++)
        if (file_is_same(path, request->peers[i].path))
            return true;
    return false;
}

bool output_check(const struct plotter *plotter, const char *path, struct error *err)
{
    char start[32];
    if (!file_check_writable(path, err))
        return false;
    if (is_series(plotter->request, path))
        return error_input_coded(err, "replaces_series",
                                 "will not overwrite %s, which has measurements", path);
    if (file_first_line(path, start, sizeof start) && text_equal(start, "SQLite format 3"))
        return error_input(err, "will not overwrite %s, which is a database; choose another name",
                           path);
    return true;
}

static struct file_path path_of(const struct plotter *plotter, const char *name)
{
    const char *folder = plotter->request->folder;
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/",
             name);
    return path;
}

static struct phrase ledger_line(const char *name, const struct file_bytes *bytes)
{
    struct phrase line;
    snprintf(line.text, sizeof line.text, "%016" PRIx64 " %s\n",
             text_hash_bytes(TEXT_HASH_START, bytes->data, bytes->size), name);
    return line;
}

/* It reads the ledger each time, since another command may have added to it. */
static bool ledger_has(const struct plotter *plotter, const char *line)
{
    struct file_bytes ledger;
    struct error unused;
    bool found = file_read(path_of(plotter, ledger_name).text, GIB, &ledger, &unused) &&
                 memmem(ledger.data, ledger.size, line, strlen(line));
    free(ledger.data);
    return found;
}

/* Whether nothing is lost with the file that is in the output's place. */
static bool is_expendable(const struct plotter *plotter, const struct plot_output *output)
{
    struct file_bytes old;
    struct error unused;
    if (!file_read(path_of(plotter, output->name).text, GIB, &old, &unused))
        return false;
    const struct file_bytes *bytes = &output->bytes;
    bool same = bytes->data && old.size == bytes->size && !memcmp(old.data, bytes->data, old.size);
    bool expendable = same || ledger_has(plotter, ledger_line(output->name, &old).text);
    free(old.data);
    return expendable;
}

static bool check_places(const struct plotter *plotter, struct error *err)
{
    struct text foreign = {0};
    bool ok = true;
    for (int i = 0; ok && i < plotter->output_count; i++) {
        const struct plot_output *output = &plotter->outputs[i];
        struct file_path path = path_of(plotter, output->name);
        struct stat info;
        if (!output->bytes.data)
            continue;
        ok = output_check(plotter, path.text, err);
        if (ok && lstat(path.text, &info) == 0 && !is_expendable(plotter, output))
            text_join(&foreign, ", ", foreign.chars ? output->name : path.text);
    }
    if (ok && foreign.chars)
        ok = error_input(err,
                         "will not overwrite what hpf-plot has no record of writing, or what was "
                         "changed since: %s; move or delete that, or choose another folder with -o",
                         foreign.chars);
    free(foreign.chars);
    return ok;
}

/* Before the files, so that a command which is killed leaves none of them unrecorded. */
static bool record(const struct plotter *plotter, struct error *err)
{
    struct text lines = {0};
    for (int i = 0; i < plotter->output_count; i++) {
        const struct plot_output *output = &plotter->outputs[i];
        struct phrase line = ledger_line(output->name, &output->bytes);
        if (output->bytes.data && !ledger_has(plotter, line.text))
            text_append(&lines, "%s", line.text);
    }
    if (!lines.chars)
        return true;
    struct file_path path = path_of(plotter, ledger_name);
    int file = open(path.text, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    bool ok = file >= 0 && dprintf(file, "%s", lines.chars) == (int)lines.length;
    if (file >= 0 && close(file) != 0)
        ok = false;
    if (!ok)
        error_set(err, STATUS_FAILED, "cannot write %s: %s", path.text, strerror(errno));
    free(lines.chars);
    return ok;
}

/* A link is the user's, whatever it leads to. */
static void remove_stale(const struct plotter *plotter, const struct plot_output *output)
{
    struct file_path path = path_of(plotter, output->name);
    struct stat info;
    if (lstat(path.text, &info) == 0 && S_ISREG(info.st_mode) && is_expendable(plotter, output))
        unlink(path.text);
}

bool output_publish(struct plotter *plotter, struct error *err)
{
    if (plotter->output_count == 0)
        return true;
    if (!file_make_folder(plotter->request->folder, err) || !check_places(plotter, err) ||
        !record(plotter, err))
        return false;
    for (int i = 0; i < plotter->output_count; i++) {
        const struct plot_output *output = &plotter->outputs[i];
        struct file_path path = path_of(plotter, output->name);
        if (!output->bytes.data)
            remove_stale(plotter, output);
        else if (file_write_bytes(path.text, output->bytes.data, output->bytes.size, err))
            text_append(&plotter->written, "%s\n", path.text);
        else
            return false;
    }
    return true;
}
