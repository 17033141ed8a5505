#include "base/process.h"

#include "base/numbers.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

double process_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double born_s;

static __attribute__((constructor)) void note_birth(void)
{
    born_s = process_now_s();
}

double process_age_s(void)
{
    return process_now_s() - born_s;
}

void process_sleep(double seconds)
{
    struct timespec span = {.tv_sec = (time_t)seconds};
    span.tv_nsec = (long)(1e9 * (seconds - (double)span.tv_sec));
    nanosleep(&span, NULL);
}

static size_t status_bytes(const char *key)
{
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        return 0;
    size_t bytes = 0;
    char line[256];
    while (!bytes && fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0)
            bytes = strtoull(line + strlen(key), NULL, 10) * KIB;
    fclose(status);
    return bytes;
}

size_t process_resident_bytes(void)
{
    return status_bytes("VmRSS:");
}

size_t process_peak_bytes(void)
{
    return status_bytes("VmHWM:");
}

void process_reset_peak(void)
{
    malloc_trim(0);
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (control) {
        fputs("5", control); /* proc(5): reset the peak resident set size */
        fclose(control);
    }
}
