#include "launch/launch.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/tools.h"
#include "launch/batch.h"
#include "launch/mpirun.h"
#include "launch/places.h"
#include "launch/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char worker_option[] = "--worker";

bool launch_may_span_hosts(const char *hostfile, const struct allocation *allocation)
{
    static const char *const defaults[] = {"OMPI_MCA_orte_default_hostfile",
                                           "OMPI_MCA_orte_default_dash_host",
                                           "PRTE_MCA_prte_default_hostfile"};
    bool any = hostfile || allocation->count > 1;
    if (batch_current() == &batch_slurm)
        any = hostfile || slurm_step() != STEP_ONE_TASK;
    for (int i = 0; i < COUNT_OF(defaults); i++)
        any |= getenv(defaults[i]) != NULL;
    return any;
}

struct words {
    char **items;
    int count;
};

static void add(struct words *words, const char *first, char *second)
{
    *APPEND(words->items, words->count) = heap_string(first);
    if (second)
        *APPEND(words->items, words->count) = second;
}

static struct words command_for(const struct launch *launch, const char *hostfile)
{
    struct words words = {0};
    *APPEND(words.items, words.count) = tools_find("mpirun");
    if (geteuid() == 0)
        add(&words, "--allow-run-as-root", NULL);
    /* Ranks bind themselves: mpirun's binding escapes taskset, and puts all threads on one core. */
    add(&words, "--bind-to", heap_string("none"));
    if (hostfile)
        add(&words, "--hostfile", heap_string(hostfile));
    if (launch->ranks) {
        add(&words, "-np", text_format("%d", launch->ranks));
        add(&words, "--map-by", text_format("ppr:%d:node:OVERSUBSCRIBE", launch->ranks_per_host));
    }
    /* Open MPI 4 refuses -x wherever the site has set mca_base_env_list. */
    const char *libraries = getenv("LD_LIBRARY_PATH");
    if (libraries) {
        add(&words, "/bin/sh", heap_string("-c"));
        add(&words, "export \"$0\" && exec \"$@\"", text_format("LD_LIBRARY_PATH=%s", libraries));
    }
    char *program = file_resolve("/proc/self/exe");
    add(&words, program, heap_string(worker_option));
    add(&words, launch->request, text_format("%d", launch->spacing));
    free(program);
    *APPEND(words.items, words.count) = NULL;
    return words;
}

/* Open MPI takes Windows's line ends and byte order mark for parts of the hosts' names. */
static bool copy_hostfile(const char *from, const char *to, struct error *err)
{
    static const char mark[] = "\xef\xbb\xbf";
    struct file_bytes bytes;
    if (!file_read(from, 16 * MIB, &bytes, err))
        return false;
    for (char *end = bytes.data; (end = strchr(end, '\r'));)
        *end = end[1] == '\n' ? ' ' : '\n';
    bool ok =
        (strlen(bytes.data) == bytes.size ||
         error_input(err, "%s: it is not plain text; save it as UTF-8", from)) &&
        file_write(to, bytes.data + (text_starts_with(bytes.data, mark) ? strlen(mark) : 0), err);
    free(bytes.data);
    return ok;
}

bool launch_ranks(const struct launch *launch, struct progress *progress, struct error *err)
{
    struct file_path hosts = file_within(launch->folder, "hosts");
    if (launch->hostfile && !copy_hostfile(launch->hostfile, hosts.text, err))
        return false;
    /* Many builds of Open MPI know of no batch system but Slurm. */
    bool lists_job = !launch->hostfile && launch->allocation->count > 1 &&
                     allocation_has_names(launch->allocation);
    if (lists_job && !allocation_write_hostfile(launch->allocation, hosts.text, err))
        return false;
    /* Open MPI 5 splits the path of a host file at commas, so it gets another path to the file. */
    int folder = open(launch->folder, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return error_failed(err, "cannot open %s: %s", launch->folder, strerror(errno));
    char *alias = text_format("/proc/%d/fd/%d/hosts", (int)getpid(), folder);
    struct words words = command_for(launch, launch->hostfile || lists_job ? alias : NULL);
    bool ok = mpirun_run(words.items, launch, progress, err);
    close(folder);
    free(alias);
    for (int i = 0; i < words.count; i++)
        free(words.items[i]);
    free(words.items);
    return ok;
}

/* A worker with several threads starts again without its spacing, once it has its places. */
const char *launch_enter(int argc, char **argv)
{
    /* A process that has started again would show as "exe" in top. */
    prctl(PR_SET_NAME, file_name(argv[0]));
    bool is_worker = argc > 2 && text_equal(argv[1], worker_option);
    if (is_worker && argc == 3) {
        places_widen_mask();
        return argv[2];
    }
    places_forget(argv);
    int spacing = is_worker ? (int)strtol(argv[3], NULL, 10) : 0;
    if (spacing > 0)
        places_hold(spacing, (char *[]){argv[0], argv[1], argv[2], NULL});
    return is_worker ? argv[2] : NULL;
}
