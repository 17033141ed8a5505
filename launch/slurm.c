#include "launch/slurm.h"

#include "base/file.h"
#include "base/numbers.h"
#include "launch/batch.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The tasks of a further srun inherit the shell's SLURM_PTY_PORT, but have no terminal. */
static bool is_under_shell(void)
{
    int task = batch_count_in("SLURM_TASK_PID");
    if (!getenv("SLURM_PTY_PORT") || task == getpid())
        return false;
    char *link = text_format("/proc/%d/fd/0", task);
    char input[PATH_MAX] = "";
    bool is_known = readlink(link, input, sizeof input - 1) > 0;
    free(link);
    return !is_known || text_starts_with(input, "/dev/pts/");
}

enum slurm_step slurm_step(void)
{
    int tasks = batch_count_in("SLURM_STEP_NUM_TASKS");
    if (is_under_shell())
        return STEP_SHELL;
    return tasks > 1 ? STEP_TASKS : tasks ? STEP_ONE_TASK : STEP_NONE;
}

/* In hexadecimal, as "0x3F", up to a comma. */
static struct mask parse_mask(const char *text)
{
    struct mask mask = {0};
    text += text_starts_with(text, "0x") ? strlen("0x") : 0;
    int digits = (int)strcspn(text, ",");
    for (int cpu = 0; cpu < MIN(4 * digits, MASK_CPUS); cpu++)
        if (strtol((char[]){text[digits - 1 - cpu / 4], '\0'}, NULL, 16) >> cpu % 4 & 1)
            mask_add(&mask, cpu);
    return mask;
}

struct mask slurm_widen_shell(const struct mask *own)
{
    const char *list = getenv("SLURM_CPU_BIND_LIST");
    struct mask all = *own;
    if (!list || !text_starts_with(list, "0x") || slurm_step() != STEP_SHELL)
        return all;
    struct mask task = parse_mask(list);
    if (!mask_equal(&task, own))
        return all;
    while ((list = strchr(list, ','))) {
        task = parse_mask(++list);
        mask_join(&all, &task);
    }
    return all;
}

/* "56(x3),28" */
static bool read_allocation(struct allocation *allocation, struct error *err)
{
    (void)err;
    const long most_hosts = 1 << 20;
    for (char *rest = getenv("SLURM_JOB_CPUS_PER_NODE"); rest && *rest; rest = strchr(rest, ',')) {
        int cpus = (int)strtol(rest + (*rest == ','), &rest, 10);
        long hosts = text_starts_with(rest, "(x") ? strtol(rest + 2, &rest, 10) : 1;
        for (long h = 0; h < MIN(hosts, most_hosts); h++)
            allocation_add(allocation, NULL, cpus);
    }
    return true;
}

static void unset_all(const char *start)
{
    for (char **entry = environ; *entry;) {
        char *name = text_format("%.*s", (int)strcspn(*entry, "="), *entry);
        bool unsets = text_starts_with(name, start) && !text_starts_with(name, "PMIX_MCA_") &&
                      !text_equal(name, "PMIX_INSTALL_PREFIX") && getenv(name);
        entry = unsets && unsetenv(name) == 0 ? environ : entry + 1;
        free(name);
    }
}

/* Slurm ends a job with TERM, and kills it some 30 s later. mpirun's daemons on the other hosts
 * would answer TERM by killing their ranks, which need that time for a checkpoint. So they start
 * with it blocked, which env can do from coreutils 8.31 on. */
static void shield_daemons(void)
{
    char *answer = batch_ask((char *[]){"env", "--block-signal=TERM", "echo", NULL});
    if (*answer) {
        setenv("OMPI_MCA_orte_launch_agent", "env --block-signal=TERM orted", 0);
        setenv("PRTE_MCA_prte_launch_agent", "env --block-signal=TERM prted", 0);
    }
    free(answer);
}

/* mpirun must not take the step's PMIx server for its own, nor the step's tasks for the job's. It
 * reaches other hosts with srun, which would wait for the shell's step to give up its CPUs. */
static void prepare_mpirun(void)
{
    enum slurm_step step = slurm_step();
    int hosts = batch_count_in("SLURM_JOB_NUM_NODES");
    if (hosts > 1)
        shield_daemons();
    if (step == STEP_NONE)
        return;
    unset_all("PMIX_");
    unset_all("PMI_");
    if (step == STEP_ONE_TASK) {
        unset_all("SLURM_");
        return;
    }
    unset_all("SLURM_CPU_BIND");
    setenv("SLURM_OVERLAP", "1", 1);
    char *tasks = text_format("1(x%d)", hosts);
    if (hosts)
        setenv("SLURM_TASKS_PER_NODE", tasks, 1);
    free(tasks);
}

static double time_left_s(void)
{
    /* squeue knows of extensions. The variable, which is newer, also reaches containers. */
    char *answer = batch_ask(
        (char *[]){"squeue", "--noheader", "--format=%L", "--jobs", getenv("SLURM_JOB_ID"), NULL});
    answer[strcspn(answer, " \n")] = '\0';
    double left_s = 0;
    if (!text_parse_seconds(answer, &left_s))
        left_s = INFINITY;
    const char *end = getenv("SLURM_JOB_END_TIME");
    int64_t end_s = 0;
    if (!*answer && end && text_parse_integer(end, &end_s) && end_s > time(NULL))
        left_s = difftime((time_t)end_s, time(NULL));
    free(answer);
    return left_s;
}

/* The least memory on a host that the site, or any of its partitions, gives a job which asks for
 * none. Infinite where that is UNLIMITED, as at sites that do not deal out memory. */
static double default_bytes(int cores)
{
    static const char key[] = "DefMemPer";
    static char *const subjects[] = {"config", "partition"};
    double least = INFINITY;
    for (int s = 0; s < COUNT_OF(subjects); s++) {
        char *answer = batch_ask((char *[]){"scontrol", "show", subjects[s], NULL});
        for (const char *at = answer; (at = strstr(at, key));) {
            at += strlen(key);
            int shares = text_starts_with(at, "CPU") ? cores : 1;
            at += strcspn(at, "=\n");
            double mebibytes = *at == '=' ? strtod(at + 1, NULL) : 0;
            if (mebibytes > 0)
                least = fmin(least, shares * mebibytes * MIB);
        }
        free(answer);
    }
    return least;
}

/* Each core is a task of its own, since mpirun's daemons would get only one task's CPUs. Some
 * sites, such as TACC, refuse any job that has --mem, so it is there only where it is needed. */
static void write_resources(const struct batch_job *job, struct text *script)
{
    text_append(script, "#SBATCH --nodes=%d\n#SBATCH --ntasks-per-node=%d\n#SBATCH %s\n",
                job->hosts, job->cores_per_host,
                job->exclusive ? "--exclusive" : "--hint=nomultithread");
    if (default_bytes(job->cores_per_host) < (double)job->host_bytes)
        text_append(script, "#SBATCH --mem=%zuM\n", round_up(job->host_bytes, MIB) / MIB);
}

static double write_directives(const struct batch_job *job, struct text *script)
{
    const int most_notice_s = 65535; /* that Slurm accepts */
    const double signal_lead_s = 60; /* it may send its signal so much earlier than asked */
    int notice_s = (int)fmin(ceil(job->notice_s), most_notice_s);
    int64_t minutes = (int64_t)ceil((job->work_s + notice_s + signal_lead_s) / 60);
    text_append(script, "#SBATCH --job-name=%s\n", job->name);
    write_resources(job, script);
    text_append(script,
                "#SBATCH --time=%" PRId64 "-%02d:%02d:00\n#SBATCH --signal=B:USR1@%d\n"
                "# Give sbatch your partition and account, or add them above. Each node needs %s "
                "of memory.\n",
                minutes / 1440, (int)(minutes / 60 % 24), (int)(minutes % 60), notice_s,
                text_bytes((double)job->host_bytes).text);
    return (double)minutes * 60;
}

const struct batch_system batch_slurm = {.name = "Slurm",
                                         .job_variables = {"SLURM_JOB_ID"},
                                         .read_allocation = read_allocation,
                                         .time_left_s = time_left_s,
                                         .prepare_mpirun = prepare_mpirun,
                                         .write_directives = write_directives};
