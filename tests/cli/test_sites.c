/* The commands in faked batch jobs, and under settings that sites have. */
#include "tests/cli/commands.h"

#include <string.h>

#define RUN "hpf-run plan.db --steps 2 --no-baselines"
#define NO_SLURM "OMPI_MCA_ras=^slurm OMPI_MCA_plm=^slurm PRTE_MCA_ras=^slurm PRTE_MCA_plm=^slurm "
/* What srun gives each task where PMIx is its default. */
#define TASK "SLURM_JOB_ID=1 SLURM_PROCID=0 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.0 " NO_SLURM

static int tune_once(void **state)
{
    (void)state;
    return command_run("hpf-tune \"$F/mlp.json\" --batch 4 --cores 1 && "
                       "hpf-tune \"$F/mlp.json\"" CROWDED " --batch 4 --replicas 2 -o two.db")
        .status;
}

static void a_shell_or_a_lone_task_of_srun_launches_its_own_ranks(void **state)
{
    (void)state;
    command_ok(TASK "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=5000 hpf-run two.db --steps 2 "
                    "--no-baselines --time-limit 0");
    assert_outcome(command_run(TASK "SLURM_STEP_NUM_TASKS=1 SLURM_JOB_CPUS_PER_NODE='8(x4)' "
                                    "hpf-run two.db --steps 2 --no-baselines --time-limit 0"),
                   0, "on 1 host, since a step of one task has no more");
    assert_near(query_number("two.db", "SELECT count(*) FROM ranks"), 4, 0);
}

static void a_job_never_shrinks_in_silence(void **state)
{
    (void)state;
    assert_outcome(command_run(NO_SLURM "SLURM_JOB_ID=1 SLURM_JOB_CPUS_PER_NODE='1(x2)' " RUN
                                        " --time-limit 0"),
                   0, "the Slurm job has 2 CPUs on 2 hosts, and hpf can use only");
    assert_outcome(command_run("LSB_MCPU_HOSTS='localhost 99999' " RUN), 0,
                   "the LSF job has 99999 CPUs on 1 host");
    assert_null(strstr(command_ok("LSB_MCPU_HOSTS='localhost 1' " RUN).err, "job has"));
}

/* The agent stands in for ssh, and starts nothing. */
static void mpirun_is_told_of_the_hosts_of_pbs_and_lsf(void **state)
{
    (void)state;
    static const char *const jobs[] = {"PBS_NODEFILE=nodes NCPUS=2",
                                       "LSB_MCPU_HOSTS='localhost 2 127.0.0.2 2'"};
    command_ok("printf 'localhost\\n127.0.0.2\\n' >nodes && "
               "printf '#!/bin/sh\\ncat plan.db.work-*/hosts >seen; exit 1\\n' >agent && "
               "chmod +x agent");
    for (int i = 0; i < COUNT_OF(jobs); i++)
        assert_string_equal(command_ok("rm -f seen; PATH=$PWD:$PATH OMPI_MCA_plm_rsh_agent=agent "
                                       "PRTE_MCA_plm_ssh_agent=agent %s " RUN " >&2 || cat seen",
                                       jobs[i])
                                .out,
                            "localhost slots=2\n127.0.0.2 slots=2\n");
}

/* Open MPI 5 would take it for several paths. A build that knows its mpirun skips the wrapper. */
static void the_path_of_the_host_file_has_no_comma(void **state)
{
    (void)state;
    static const char wrapper[] =
        "#!/bin/sh\necho \"$*\" >words\nPATH=${PATH#*:}\nexec mpirun \"$@\"\n";
    scratch_write("wrapper", wrapper, strlen(wrapper));
    command_ok("mkdir a,b && cp plan.db a,b && install wrapper a,b/mpirun && cd a,b && "
               "echo 'localhost slots=2' >hosts && PATH=$PWD:$PATH " RUN " --hostfile hosts && "
               "{ test ! -e words || grep -q -e '--hostfile [^ ,]* ' words; }");
}

static void a_sites_list_of_variables_is_no_obstacle(void **state)
{
    (void)state;
    command_ok("OMPI_MCA_mca_base_env_list=SITE=1 LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH:/it's "
               "\\$(touch ran)\" " RUN " && test ! -e ran");
}

static void a_sites_one_sided_component_does_not_break_the_window(void **state)
{
    (void)state;
    command_ok("export OMPI_MCA_osc=ucx && hpf-tune \"$F/mlp.json\" --batch 4 --from two.db "
               "--replicas 2 --partitions 1 --threads 1 --oversubscribe --allreduce node "
               "-o node.db && hpf-run node.db --steps 2 --no-baselines --oversubscribe");
}

static void a_useless_tmpdir_is_named(void **state)
{
    (void)state;
    struct outcome outcome = command_run("touch file && TMPDIR=$PWD/file/tmp " RUN);
    assert_outcome(outcome, 1, "name another folder in TMPDIR");
    assert_null(strstr(outcome.err, "check that mpirun"));
}

static void a_script_asks_for_the_cores_that_the_plan_uses(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/mlp.json\" --batch 4 --from plan.db --machine frontera --nodes 4 "
               "--replicas 1 --partitions 1 --threads 1 -o big.db");
    const char *out =
        command_ok("cat $(hpf-run big.db --data \"$F/mlp.npz\" --scale --sbatch)").out;
    assert_contains(out, "#SBATCH --nodes=1\n#SBATCH --ntasks-per-node=1\n");
    assert_null(strstr(out, "--exclusive"));
    change_database("big.db", "UPDATE plan SET threads = 3");
    assert_contains(command_ok("cat $(hpf-run big.db --no-baselines --sbatch)").out,
                    "=3\n#SBATCH --exclusive\n");
}

static void a_script_is_written_without_reading_the_samples(void **state)
{
    (void)state;
    const char *train = "hpf-run plan.db --scale --checkpoint kept --resume --data";
    command_ok("%s \"$F/mlp.npz\" --steps 2 && %s \"$F/mlp.npz\" --steps 4 --sbatch", train, train);
    /* It spoils the end of x_train, which y_train's entry follows. */
    command_ok("cp \"$F/mlp.npz\" bad.npz && chmod u+w bad.npz && "
               "at=$(grep -abo y_train bad.npz | head -n 1 | cut -d: -f1) && "
               "printf abcd | dd of=bad.npz bs=1 seek=$((at - 60)) conv=notrunc");
    command_ok("%s bad.npz --steps 4 --sbatch", train);
    assert_outcome(command_run("%s bad.npz --steps 4 --dry-run", train), 2, "damaged");
    assert_outcome(command_run("hpf-tune \"$F/resnet.json\" --batch 2 --cores 1 -o bytes.db && "
                               "hpf-run bytes.db --data \"$F/resnet.npz\" --sbatch"),
                   2, "it holds bytes above 1");
}

/* Reading the start of /proc/self/mem is an I/O error. */
static void a_checkpoint_that_cannot_be_read_is_not_set_aside(void **state)
{
    (void)state;
    const char *train = "hpf-run plan.db --data \"$F/mlp.npz\" --scale --checkpoint flaky --resume";
    struct outcome outcome = command_run(
        "%s --steps 2 && ln -s /proc/self/mem flaky/step-0000000003.ckpt && %s --steps 4", train,
        train);
    assert_outcome(outcome, 2, "Input/output error");
    command_ok("test -L flaky/step-0000000003.ckpt");
}

/* Each request stays in the workspace while its job runs. One that is half written is left out. */
static void a_profiles_request_does_not_grow_with_what_is_known(void **state)
{
    (void)state;
    struct outcome outcome = command_ok(
        "{ hpf-tune \"$F/mlp.json\" --batch 1,2,3 --cores 1 -o sizes.db >&2; touch ended; } & "
        "until test -e ended; do gzip -dc <$(echo sizes.db.work-*/request) >copy && wc -c <copy; "
        "sleep 0.05; done | sort -u | wc -l");
    assert_string_equal(outcome.out, "1\n");
    assert_near(query_number("sizes.db", "SELECT count(DISTINCT samples) FROM unit_costs"), 3, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shell_or_a_lone_task_of_srun_launches_its_own_ranks),
        cmocka_unit_test(a_job_never_shrinks_in_silence),
        cmocka_unit_test(mpirun_is_told_of_the_hosts_of_pbs_and_lsf),
        cmocka_unit_test(the_path_of_the_host_file_has_no_comma),
        cmocka_unit_test(a_sites_list_of_variables_is_no_obstacle),
        cmocka_unit_test(a_sites_one_sided_component_does_not_break_the_window),
        cmocka_unit_test(a_useless_tmpdir_is_named),
        cmocka_unit_test(a_script_asks_for_the_cores_that_the_plan_uses),
        cmocka_unit_test(a_script_is_written_without_reading_the_samples),
        cmocka_unit_test(a_checkpoint_that_cannot_be_read_is_not_set_aside),
        cmocka_unit_test(a_profiles_request_does_not_grow_with_what_is_known),
    };
    return cmocka_run_group_tests(tests, tune_once, NULL);
}
