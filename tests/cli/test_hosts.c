/* The commands on hosts unlike this one, which tests/instrumented/host.c plays. */
#include "machine/limits.h"
#include "tests/cli/commands.h"

#include <oneapi/dnnl/dnnl.h>

#define INSTRUMENTED "\"$HPF_BIN/../tests/instrumented/hpf-run\""
#define PLAN_FOR_HERE                                                                              \
    "hpf-tune \"$F/mlp.json\" -o here.db --batch 8 --from plan.db --machine here.json"

static int tune(void **state)
{
    (void)state;
    return command_run("hpf-tune \"$F/mlp.json\" --batch 8 --cores 1").status;
}

static void a_kernel_for_4096_cpus_runs_a_plan(void **state)
{
    (void)state;
    assert_contains(command_ok("KERNEL_CPUS=4096 " INSTRUMENTED " --version").out, "oneDNN");
    command_ok("cp plan.db large.db && KERNEL_CPUS=4096 " INSTRUMENTED " large.db --steps 2");
    assert_near(query_number("large.db", "SELECT min(cpus GLOB '[0-9]*') FROM ranks"), 1, 0);
}

/* Only with more than two cores do some ranks rest while others time a link. */
static void a_host_of_four_cores_and_two_sockets_is_profiled(void **state)
{
    (void)state;
    if (limits_cores() < 4)
        skip();
    /* hwloc reads HWLOC_SYNTHETIC only if no components are named. */
    command_ok("unset HWLOC_COMPONENTS && "
               "export HOST_CPUS=4 HWLOC_SYNTHETIC='package:2 l3:1 core:2 pu:1' "
               "OMPI_MCA_mpi_yield_when_idle=1 && \"$HPF_BIN/../tests/instrumented/hpf-tune\" "
               "\"$F/mlp.json\" -o four.db --batch 4 --threads 1 --replicas 4 && " INSTRUMENTED
               " four.db --steps 2 --no-baselines");
    assert_near(query_number("four.db", "SELECT count(DISTINCT tier) FROM link_costs"), 2, 0);
    assert_near(query_number("four.db", "SELECT count(DISTINCT ranks) FROM allreduce_costs"), 2, 0);
    assert_near(query_number("four.db", "SELECT count(DISTINCT cpus) FROM ranks"), 4, 0);
}

static void a_onednn_without_openmp_is_refused_by_name(void **state)
{
    (void)state;
    assert_outcome(command_run("ONEDNN_RUNTIME=%u " INSTRUMENTED " plan.db", DNNL_RUNTIME_TBB), 2,
                   "was built for TBB, and hpf needs one built for OpenMP");
}

/* Six ranks are to this limit what a few hundred are to the usual one. */
static void the_soft_limit_on_open_files_does_not_limit_the_ranks(void **state)
{
    (void)state;
    command_ok("cp plan.db six.db && hpf-tune \"$F/mlp.json\" -o six.db --batch 8 --cores 1 "
               "--replicas 6 --partitions 1 --oversubscribe");
    command_ok("ulimit -Sn 32 && hpf-run six.db --steps 2 --oversubscribe");
    assert_near(query_number("six.db", "SELECT max(rank) FROM ranks"), 5, 0);
}

static void a_description_of_this_host_is_planned_for(void **state)
{
    (void)state;
    const json_t *machine = command_json("hpf-tune --describe -o here.json && cat here.json");
    double cores = number_in(machine, "sockets") * number_in(machine, "cores_per_socket");
    assert_true(number_in(machine, "socket_bandwidth_gb_per_s") > 0);
    assert_int_equal(json_object_size(json_member(machine, "links")) > 0, cores > 1);
    command_ok(PLAN_FOR_HERE);
    assert_near(query_number("here.db", "SELECT cores FROM search"), cores, 0);
    assert_outcome(command_run(PLAN_FOR_HERE " --nodes 2"), 2, "--describe on two nodes");
    assert_outcome(command_run("hpf-tune --describe -o plan.db"), 2, "will not overwrite");
    assert_outcome(command_run("hpf-tune --describe \"$F/mlp.json\""), 2, "takes no MODEL");
    assert_outcome(command_run("hpf-tune --describe --nodes 2"), 2, "plans nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_for_4096_cpus_runs_a_plan),
        cmocka_unit_test(a_host_of_four_cores_and_two_sockets_is_profiled),
        cmocka_unit_test(a_onednn_without_openmp_is_refused_by_name),
        cmocka_unit_test(the_soft_limit_on_open_files_does_not_limit_the_ranks),
        cmocka_unit_test(a_description_of_this_host_is_planned_for),
    };
    return cmocka_run_group_tests(tests, tune, NULL);
}
