#include "launch/allocation.h"

#include "base/file.h"
#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CPUS = 1 << 20 };

void allocation_add(struct allocation *allocation, const char *name, int cpus)
{
    int h = name ? allocation->count - 1 : -1;
    while (h >= 0 && !text_equal(allocation->hosts[h].name, name))
        h--;
    struct allocated_host *host =
        h >= 0 ? &allocation->hosts[h] : APPEND(allocation->hosts, allocation->count);
    if (h < 0)
        *host = (struct allocated_host){.name = name ? heap_string(name) : NULL};
    host->cpus = (int)MIN((int64_t)host->cpus + cpus, MOST_CPUS);
}

void allocation_free(struct allocation *allocation)
{
    for (int h = 0; h < allocation->count; h++)
        free(allocation->hosts[h].name);
    free(allocation->hosts);
    *allocation = (struct allocation){0};
}

static bool read_list(struct allocation *allocation, char *list, enum host_list form,
                      struct error *err)
{
    static const char blanks[] = " \t\r\n";
    for (char *line = NULL; (line = strsep(&list, "\n"));) {
        char *rest = NULL;
        for (const char *name = strtok_r(line, blanks, &rest); name;
             name = form == LIST_OF_LINES ? NULL : strtok_r(NULL, blanks, &rest)) {
            const char *count = form == LIST_OF_NAMES ? "1" : strtok_r(NULL, blanks, &rest);
            int64_t cpus = 0;
            if (!count || !text_parse_integer(count, &cpus) || cpus < 1 || cpus > MOST_CPUS)
                return error_input(err, "host '%s' has no count of CPUs", name);
            allocation_add(allocation, name, (int)cpus);
        }
    }
    return allocation->count || error_input(err, "it names no host");
}

bool allocation_read_variable(struct allocation *allocation, const char *variable,
                              enum host_list form, struct error *err)
{
    char *list = heap_string(getenv(variable));
    bool ok = read_list(allocation, list, form, err);
    free(list);
    return ok || error_within(err, "cannot read the job's hosts from %s", variable);
}

bool allocation_read_file(struct allocation *allocation, const char *variable, enum host_list form,
                          struct error *err)
{
    struct file_bytes list;
    bool ok =
        file_read(getenv(variable), GIB, &list, err) && read_list(allocation, list.data, form, err);
    free(list.data);
    return ok || error_within(err, "cannot read the job's hosts from %s", variable);
}

bool allocation_has_names(const struct allocation *allocation)
{
    return allocation->count && allocation->hosts[0].name;
}

int allocation_least_cpus(const struct allocation *allocation)
{
    int least = MOST_CPUS;
    for (int h = 0; h < allocation->count; h++)
        least = MIN(least, allocation->hosts[h].cpus);
    return least;
}

int64_t allocation_cpus(const struct allocation *allocation)
{
    int64_t cpus = 0;
    for (int h = 0; h < allocation->count; h++)
        cpus += allocation->hosts[h].cpus;
    return cpus;
}

int allocation_least_slots(const char *hostfile)
{
    struct allocation stated = {0};
    struct file_bytes text = {0};
    struct error unread;
    char *rest = file_read(hostfile, GIB, &text, &unread) ? text.data : NULL;
    for (char *line = NULL; (line = strsep(&rest, "\r\n"));) {
        line[strcspn(line, "#")] = '\0';
        const char *name = strtok_r(line, " \t", &line);
        int64_t slots = MOST_CPUS;
        for (const char *word = NULL; name && (word = strtok_r(NULL, " \t", &line));)
            if (text_starts_with(word, "slots="))
                text_parse_integer(word + strlen("slots="), &slots);
        if (name && slots > 0)
            allocation_add(&stated, name, (int)MIN(slots, MOST_CPUS));
    }
    int least = allocation_least_cpus(&stated);
    allocation_free(&stated);
    free(text.data);
    return least;
}

bool allocation_write_hostfile(const struct allocation *allocation, const char *path,
                               struct error *err)
{
    struct text lines = {0};
    for (int h = 0; h < allocation->count; h++)
        text_append(&lines, "%s slots=%d\n", allocation->hosts[h].name, allocation->hosts[h].cpus);
    bool ok = file_write(path, lines.chars, err);
    free(lines.chars);
    return ok;
}
