#include "machine/limits.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first number in a file, over the second if there is one. Infinite for "max" or -1. */
static double read_limit(const char *folder, const char *name)
{
    char line[128] = "";
    file_first_line(file_within(folder, name).text, line, sizeof line);
    char *end = NULL;
    double value = strtod(line, &end);
    double period = strtod(end, NULL);
    if (value <= 0)
        return INFINITY;
    return period > 0 ? value / period : value;
}

/* This process's group for a version 1 controller, or for version 2 if that is "". */
static char *group_folder(const char *controller)
{
    FILE *groups = fopen("/proc/self/cgroup", "r");
    char *folder = NULL;
    char line[4096];
    while (groups && !folder && fgets(line, sizeof line, groups)) {
        char *rest = line;
        strsep(&rest, ":");
        char *names = strsep(&rest, ":");
        const char *path = strsep(&rest, "\n");
        while (path && names && !folder)
            if (text_equal(strsep(&names, ","), controller))
                folder = text_format("/sys/fs/cgroup/%s%s", controller, path);
    }
    if (groups)
        fclose(groups);
    return folder;
}

/* The tightest limit from this process's group up to the root. */
static double tightest(const char *controller, const char *name, const char *period_name)
{
    char *folder = group_folder(controller);
    double limit = INFINITY;
    while (folder && strlen(folder) >= strlen("/sys/fs/cgroup")) {
        double value = read_limit(folder, name);
        if (period_name && isfinite(value))
            value /= read_limit(folder, period_name);
        limit = fmin(limit, value);
        *strrchr(folder, '/') = '\0';
    }
    free(folder);
    return limit;
}

int limits_cores(void)
{
    double cores = fmin(tightest("", "cpu.max", NULL),
                        tightest("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"));
    return (int)fmax(1, fmin(cores, INT_MAX));
}

size_t limits_memory_bytes(void)
{
    static const char key[] = "MemAvailable:";
    double bytes =
        fmin(tightest("", "memory.max", NULL), tightest("memory", "memory.limit_in_bytes", NULL));
    FILE *info = fopen("/proc/meminfo", "r");
    char line[128];
    while (info && fgets(line, sizeof line, info))
        if (text_starts_with(line, key))
            bytes = fmin(bytes, strtod(line + strlen(key), NULL) * KIB);
    if (info)
        fclose(info);
    return (size_t)fmin(bytes, 0x1p62);
}
