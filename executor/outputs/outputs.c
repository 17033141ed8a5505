#include "executor/outputs/outputs.h"

#include "base/file.h"
#include "executor/outputs/predictions.h"
#include "executor/weights_files.h"
#include "graph/ops/end.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The nearest part of an absolute path that exists. The caller frees it. */
static char *existing_part(const char *path)
{
    char *part = heap_string(path);
    for (char *slash; !file_exists(part) && (slash = strrchr(part, '/')) && part[1];)
        slash[slash == part] = '\0';
    return part;
}

bool outputs_check_room(const char *path, size_t bytes, struct error *err)
{
    char *part = existing_part(path);
    struct statvfs disk;
    /* Some network and virtual file systems give no sizes. */
    bool known = statvfs(part, &disk) == 0 && disk.f_blocks > 0;
    free(part);
    if (!known)
        return true;
    double room = (double)(geteuid() ? disk.f_bavail : disk.f_bfree) * (double)disk.f_frsize;
    return room >= (double)bytes ||
           error_input(err, "cannot write %s: it needs %s, and the disk has %s free", path,
                       text_bytes((double)bytes).text, text_bytes(room).text);
}

bool outputs_check_folder(const char *path, struct error *err)
{
    char *part = existing_part(path);
    bool ok = true;
    if (!file_is_folder(part))
        ok = error_input(err, "%s is not a folder", part);
    else if (access(part, R_OK | W_OK | X_OK) != 0)
        ok = error_input(err, "%s", strerror(errno));
    free(part);
    return ok;
}

bool outputs_check_save(const struct execution *execution, const char *path, const char *data_path,
                        struct error *err)
{
    if (dataset_has_file(data_path, path))
        return error_input(
            err, "will not write %s, which belongs to the data set; choose another name", path);
    return execution->files->check_target(path, err) &&
           outputs_check_room(path, weights_bytes(execution->graph, &execution->recipe->optimizer),
                              err);
}

bool outputs_check_predictions(const struct graph *graph, const struct feed *feed, const char *path,
                               const char *data_path, const char *class_names, struct error *err)
{
    int64_t samples = feed_samples(feed, feed_scored_split(feed));
    size_t floats = 0;
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        floats += unit_is_output(unit) ? shape_elements(unit_shape(unit)) : 0;
    return predict_files_check(path, data_path, graph, feed, class_names, err) &&
           outputs_check_room(path, (size_t)samples * floats * sizeof(float), err);
}

static bool create_new(const char *path, bool folder)
{
    if (folder)
        return mkdir(path, 0777) == 0;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file >= 0 && close(file) == 0;
}

static bool claim(const char *stem, const char *ending, bool folder, char *path, struct error *err)
{
    for (int number = 1;; number++) {
        snprintf(path, PATH_MAX, "%s-%d%s", stem, number, ending);
        if (create_new(path, folder))
            return true;
        if (errno != EEXIST)
            return error_failed(err, "cannot create %s: %s", path, strerror(errno));
    }
}

bool outputs_claim_weights(const char *stem, const char *ending, char *path, struct error *err)
{
    return claim(stem, ending, false, path, err);
}

bool outputs_claim_folder(const char *stem, char *path, struct error *err)
{
    return claim(stem, ".checkpoints", true, path, err);
}
