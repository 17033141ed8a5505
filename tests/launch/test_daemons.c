/* How mpirun starts its daemons on the other hosts of a Slurm job. */
#include "launch/batch.h"
#include "tests/testing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int enter_job(void **state)
{
    (void)state;
    char *path = text_format("%s:/usr/bin:/bin", scratch_path(""));
    clearenv();
    setenv("PATH", path, 1);
    setenv("SLURM_JOB_NUM_NODES", "2", 1);
    free(path);
    return 0;
}

static bool succeeds(const char *command)
{
    char *script = text_format("%s && echo yes", command);
    char *answer = batch_ask((char *[]){"sh", "-c", script, NULL});
    bool ok = text_equal(answer, "yes\n");
    free(answer);
    free(script);
    return ok;
}

/* grep stands in for the daemons, and looks at the bit of TERM in its own mask. */
#define FINDS_TERM_BLOCKED " -q '^SigBlk:.*[4-7c-f]...$' /proc/self/status"

static void a_daemon_never_sees_the_signal_that_cancels_a_job(void **state)
{
    (void)state;
    if (!succeeds("env --block-signal=TERM true"))
        skip();
    assert_true(succeeds("cd \"${PATH%%:*}\" && grep=$(command -v grep) && "
                         "ln -s \"$grep\" orted && ln -s \"$grep\" prted"));
    batch_slurm.prepare_mpirun();
    assert_false(succeeds("orted" FINDS_TERM_BLOCKED));
    assert_true(succeeds("$OMPI_MCA_orte_launch_agent" FINDS_TERM_BLOCKED));
    assert_true(succeeds("$PRTE_MCA_prte_launch_agent" FINDS_TERM_BLOCKED));
}

static void a_sites_own_agent_is_kept(void **state)
{
    (void)state;
    setenv("OMPI_MCA_orte_launch_agent", "container orted", 1);
    batch_slurm.prepare_mpirun();
    assert_string_equal(getenv("OMPI_MCA_orte_launch_agent"), "container orted");
}

static void daemons_still_start_with_an_old_env(void **state)
{
    (void)state;
    static const char old[] = "#!/bin/sh\nexit 125\n";
    assert_int_equal(chmod(scratch_write("env", old, strlen(old)), 0700), 0);
    batch_slurm.prepare_mpirun();
    assert_null(getenv("OMPI_MCA_orte_launch_agent"));
    assert_null(getenv("PRTE_MCA_prte_launch_agent"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_daemon_never_sees_the_signal_that_cancels_a_job, enter_job),
        cmocka_unit_test_setup(a_sites_own_agent_is_kept, enter_job),
        cmocka_unit_test_setup(daemons_still_start_with_an_old_env, enter_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
