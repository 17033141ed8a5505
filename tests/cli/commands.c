#include "tests/cli/commands.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/tools.h"
#include "db/worksheet.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *slurp(const char *name, struct file_bytes *kept)
{
    struct error err;
    free(kept->data);
    assert_ok(file_read(scratch_path(name), 16 * MIB, kept, &err), &err);
    unlink(scratch_path(name));
    /* Open MPI 5 ends its reports with one. */
    for (size_t i = 0; i < kept->size; i++)
        if (!kept->data[i])
            kept->data[i] = ' ';
    return kept->data;
}

/* A third of a launch goes into finding devices and clearing PMIx's shared memory, which one host
 * does not need. The Python module's tests launch without these settings. */
static void shorten_launches(void)
{
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
    setenv("HWLOC_COMPONENTS", "-linuxio,-x86", 1);
    setenv("PMIX_MCA_gds", "hash", 1);
    /* Otherwise Open MPI 4 takes two seconds to end a job in which a rank has failed. */
    setenv("OMPI_MCA_odls_base_sigkill_timeout", "0", 1);
}

static _Noreturn void become_shell(const char *folder, const char *command)
{
    const char *given = getenv("HPF_BIN");
    const char *programs = file_resolve(given ? given : "build/bin");
    setenv("PATH", text_format("%s:%s", programs, getenv("PATH")), 1);
    setenv("HPF_BIN", programs, 1);
    setenv("MPIRUN", tools_find("mpirun"), 1);
    shorten_launches();
    setenv("XDG_CACHE_HOME", file_within(file_resolve(folder), ".cache").text, 1);
    setenv("F", file_resolve("tests/fixtures"), 1);
    /* Open MPI's plug-ins leak, and are unloaded before a suppression could name them. */
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
    if (chdir(folder) == 0 && freopen("/dev/null", "r", stdin) && freopen(".out", "w", stdout) &&
        freopen(".err", "w", stderr))
        execlp("timeout", "timeout", "300", "sh", "-c", command, (char *)NULL);
    _exit(127);
}

struct outcome command_run(const char *format, ...)
{
    static struct file_bytes out, err;
    char command[2048];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(command, sizeof command, format, args);
    va_end(args);
    assert_true(length < (int)sizeof command);

    const char *folder = scratch_path("");
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        become_shell(folder, command);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return (struct outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, slurp(".out", &out),
                            slurp(".err", &err)};
}

struct outcome command_expect_success(struct outcome outcome)
{
    if (outcome.status != 0)
        fail_msg("exit status %d: %s", outcome.status, outcome.err);
    return outcome;
}

void command_run_self(int ranks, const char *settings, const char *arguments)
{
    char *self = file_resolve("/proc/self/exe");
    command_ok("%s CMOCKA_TEST_ABORT=1 \"$MPIRUN\" -np %d --oversubscribe --bind-to none '%s' %s",
               settings, ranks, self, arguments);
    free(self);
}

void assert_outcome(struct outcome outcome, int status, const char *words)
{
    if (outcome.status != status)
        fail_msg("exit status %d: %s", outcome.status, outcome.err);
    assert_contains(outcome.err, words);
    assert_null(strstr(strstr(outcome.err, words) + 1, words));
}

const json_t *command_parse(const char *text)
{
    static json_t *kept;
    json_decref(kept);
    kept = json_loads(text, 0, NULL);
    if (!json_is_object(kept))
        fail_msg("not one JSON object: %s", text);
    return kept;
}

double number_in(const json_t *object, const char *key)
{
    if (!json_is_number(json_object_get(object, key)))
        fail_msg("there is no number '%s'", key);
    return json_number_value(json_object_get(object, key));
}

void change_database(const char *database, const char *sql)
{
    struct error err;
    struct database *db = database_begin(scratch_path(database), &err);
    assert_ok(db, &err);
    worksheet_execute(db, sql);
    assert_ok(database_commit(db, &err), &err);
    database_close(db);
}

double query_number(const char *database, const char *sql)
{
    struct error err;
    struct database *db = database_open(scratch_path(database), &err);
    assert_ok(db, &err);
    struct grid grid = worksheet_query(db, sql);
    double number = grid.rows ? grid.cells->number : NAN;
    grid_free(&grid);
    assert_ok(database_check(db, &err), &err);
    database_close(db);
    return number;
}
