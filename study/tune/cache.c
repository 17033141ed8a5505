#include "study/tune/cache.h"

#include "base/numbers.h"
#include "db/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_START "costs-"

/* A database that has grown to the first size starts anew. Past the second, the least used go. */
static const size_t most_file_bytes = 16 * MIB;
static const size_t most_bytes = 64 * MIB;
static const double patience_s = 1; /* for another writer */

/* Empty unless it is the user's alone. */
static struct file_path find_folder(void)
{
    const char *base = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    struct file_path folder = {""};
    if (base && *base == '/')
        TEXT_SET(folder.text, base);
    else if (home && *home == '/')
        folder = file_within(home, ".cache");
    struct error ignored;
    if (!*folder.text || !file_make_folder(folder.text, &ignored))
        return (struct file_path){""};
    folder = file_within(folder.text, "hpf");
    mkdir(folder.text, 0700);
    struct stat info;
    bool own = stat(folder.text, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
               ((info.st_mode & 077) == 0 || chmod(folder.text, 0700) == 0);
    return own ? folder : (struct file_path){""};
}

/* Builds of one version can differ, so the program and the libraries that compute or communicate
 * count by their files' sizes and times. */
static int add_object(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    uint64_t *hash = data;
    const char *name = file_name(object->dlpi_name);
    bool counts = !*name || text_starts_with(name, "libdnnl") ||
                  text_starts_with(name, "libmpi.") || strstr(name, "omp.so");
    struct stat info;
    if (counts && stat(*name ? object->dlpi_name : "/proc/self/exe", &info) == 0) {
        const int64_t facts[] = {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
        *hash += text_hash_bytes(TEXT_HASH_START, facts, sizeof facts);
    }
    return 0;
}

static uint64_t hash_settings(void)
{
    static const char *const starts[] = {"DNNL_", "ONEDNN_",      "OMP_",         "GOMP_",
                                         "UCX_",  "OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_coll"};
    uint64_t hash = 0;
    for (char **setting = environ; *setting; setting++)
        for (int i = 0; i < COUNT_OF(starts); i++)
            if (text_starts_with(*setting, starts[i]))
                hash += text_hash(TEXT_HASH_START, *setting);
    return hash;
}

/* Empty if there is no cache. */
static struct file_path path_of(const struct profile *profile, int haste)
{
    const struct machine *machine = &profile->machine;
    const struct versions *versions = &profile->versions;
    uint64_t hash = hash_settings();
    dl_iterate_phdr(add_object, &hash);
    char *facts = text_format("%s\n%d %d %d %zu %zu %s\n%s %s %s\n%s", machine->cpu_model,
                              machine->cores, machine->cores_per_cache, machine->cores_per_socket,
                              machine->l2_bytes, machine->l3_bytes, machine->network, versions->hpf,
                              versions->onednn, versions->simd, versions->mpi);
    char name[64];
    snprintf(name, sizeof name, NAME_START "%016" PRIx64 "-%d.db", text_hash(hash, facts), haste);
    free(facts);
    struct file_path folder = find_folder();
    return *folder.text ? file_within(folder.text, name) : folder;
}

struct file_path cache_load(const struct graph *graph, struct profile *profile)
{
    struct file_path path = path_of(profile, profile->haste);
    if (!file_exists(path.text))
        return (struct file_path){""};
    struct error ignored;
    struct database *db = database_open_costs(path.text, &ignored);
    int64_t id = db ? find_profile(db, &profile->machine, &profile->versions) : 0;
    struct profile cached = {0};
    if (id)
        load_profile(db, id, graph, &cached);
    bool sound = db && database_check(db, &ignored);
    database_close(db);
    if (!sound)
        unlink(path.text);
    if (!sound || !id) {
        profile_free(&cached);
        return (struct file_path){""};
    }
    const struct timespec used[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    utimensat(AT_FDCWD, path.text, used, 0);
    cached.id = profile->id;
    profile_free(profile);
    *profile = cached;
    return path;
}

/* Returns whether there may be more to remove. */
static bool remove_least_used(const char *folder)
{
    struct file_list files = file_list(folder, NAME_START);
    size_t bytes = 0;
    const char *oldest = NULL;
    time_t oldest_use = 0;
    for (int i = 0; i < files.count; i++) {
        struct stat info;
        if (stat(files.paths[i], &info) != 0)
            continue;
        bytes += (size_t)info.st_size;
        if (!oldest || MAX(info.st_atime, info.st_mtime) < oldest_use) {
            oldest = files.paths[i];
            oldest_use = MAX(info.st_atime, info.st_mtime);
        }
    }
    bool removed = bytes > most_bytes && unlink(oldest) == 0;
    file_list_free(&files);
    return removed;
}

/* Costs count from a reference speed, so they take that of the profile which they join. */
static void add_profile(struct database *db, const struct graph *graph,
                        const struct profile *profile)
{
    int64_t id = find_profile(db, &profile->machine, &profile->versions);
    struct profile known = {0};
    if (id)
        load_profile(db, id, &(struct graph){0}, &known);
    struct profile joined = *profile;
    joined.costs = COPY(profile->costs, profile->cost_count);
    if (id) {
        joined.id = id;
        joined.probe_s = known.probe_s;
        profile_scale_costs(&joined, 0, known.probe_s / profile->probe_s);
    }
    store_profile(db, graph, &joined);
    free(joined.costs);
    profile_free(&known);
}

void cache_store(const struct graph *graph, const struct profile *profile)
{
    struct file_path path = path_of(profile, profile->haste);
    if (!*path.text || profile->spoiled_at || profile->probe_s <= 0)
        return;
    if (file_size(path.text) > most_file_bytes)
        unlink(path.text);
    struct error failure;
    struct database *db = database_begin_within(path.text, patience_s, &failure);
    if (db)
        add_profile(db, graph, profile);
    if (!(db && database_commit(db, &failure)) && failure.status == STATUS_BAD_INPUT)
        unlink(path.text);
    database_close(db);
    struct file_path folder = find_folder();
    while (*folder.text && remove_least_used(folder.text))
        continue;
}

void cache_forget(const struct profile *profile)
{
    for (int haste = 0; haste <= PROFILE_MOST_HASTE; haste++)
        unlink(path_of(profile, haste).text);
}
