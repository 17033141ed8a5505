/* Writes the files, and never over an input. */
#include "base/file.h"
#include "plots/private.h"

#include <sys/stat.h>

static bool is_among(const char *path, const struct plot_input *inputs, int count)
{
    struct stat own;
    struct stat other;
    for (int i = 0; i < count; i++)
        if (stat(path, &own) == 0 && stat(inputs[i].path, &other) == 0 &&
            own.st_dev == other.st_dev && own.st_ino == other.st_ino)
            return true;
    return false;
}

bool output_check(const struct plotter *plotter, const char *path, struct error *err)
{
    const struct plot_request *request = plotter->request;
    char start[32];
    if (!file_check_writable(path, err))
        return false;
    if (is_among(path, request->peers, request->peer_count))
        return error_input(err, "will not overwrite %s, which --series reads; choose another name",
                           path);
    if (file_first_line(path, start, sizeof start) && text_equal(start, "SQLite format 3"))
        return error_input(err, "will not overwrite %s, which is a database; choose another name",
                           path);
    return true;
}

bool output_write(struct plotter *plotter, const char *path, const char *text, struct error *err)
{
    if (!output_check(plotter, path, err) || !file_write(path, text, err))
        return false;
    text_append(&plotter->written, "%s\n", path);
    return true;
}

char *output_path(const struct plotter *plotter, const char *name, const char *ending)
{
    const char *folder = plotter->request->folder;
    return text_format("%s%s%s.%s", folder, text_ends_with(folder, "/") ? "" : "/", name, ending);
}
