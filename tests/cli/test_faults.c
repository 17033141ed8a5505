/* Signals, stalls and kills. Each test finds its processes among its own descendants. */
#include "base/file.h"
#include "tests/cli/commands.h"

#include <math.h>
#include <stdlib.h>

#define TRAINING                                                                                   \
    "hpf-run plan.db --data \"$F/resnet.npz\" --scale --epochs 9999999 --checkpoint kept "         \
    "--resume --json"

/* Starts a command, and waits until it has said `words`. Its id is then $run. */
#define STARTED(command, words)                                                                    \
    ": > log; " command " 2> log & run=$!; "                                                       \
    "until grep -q '" words "' log; do kill -0 $run || exit; sleep 0.05; done; "                   \
    "children() { for p; do cat /proc/$p/task/*/children; done; }; "

#define FINISHED "wait $run; status=$?; grep -v ^epoch log >&2; exit $status"

static int tune_once(void **state)
{
    (void)state;
    return command_run("hpf-tune \"$F/dropout.json\"" PINNED
                       " --batch 8 --norm-group 4 --partitions 2 "
                       "--replicas 1 --micro-batches 2 --threads 1 --schedule 1f1b --oversubscribe")
        .status;
}

static void assert_tidy(void)
{
    assert_string_equal(command_ok("ls -d plan.db*").out, "plan.db\n");
}

/* Returns the step that it stopped at. */
static double assert_stopped(struct outcome outcome, double resumed_at)
{
    if (outcome.status != 75)
        fail_msg("exit status %d: %s", outcome.status, outcome.err);
    const json_t *run = command_parse(outcome.out);
    assert_string_equal(json_text(run, "status", ""), "stopped");
    assert_near(number_in(run, "resumed_at"), resumed_at, 0);
    double steps = number_in(run, "steps");
    assert_near(query_number("plan.db", "SELECT steps FROM runs WHERE status = 'stopped' "
                                        "ORDER BY run_id DESC"),
                steps, 0);
    command_ok("test -f kept/step-%010d.ckpt", (int)steps);
    assert_tidy();
    return steps;
}

static void each_way_of_asking_stops_at_a_checkpoint(void **state)
{
    (void)state;
    double step =
        assert_stopped(command_run(STARTED(TRAINING, "^epoch") "kill -INT $run; " FINISHED), 0);
    assert_true(query_number("plan.db", "SELECT count(*) FROM epochs WHERE loss > 0") >= 1);
    /* Slurm signals every process of a job. */
    step = assert_stopped(
        command_run(
            STARTED(TRAINING, "^epoch") "mpirun=$(children $run); "
                                        "kill -TERM $run $mpirun $(children $mpirun); " FINISHED),
        step);
    assert_stopped(command_run(STARTED("\"$MPIRUN\" --oversubscribe --bind-to none -np 2 " TRAINING,
                                       "^epoch") "kill -USR1 $run; " FINISHED),
                   step);
}

static void a_slurm_job_is_left_in_time(void **state)
{
    (void)state;
    struct outcome outcome = command_run(
        "mkdir bin && printf '#!/bin/sh\\necho 0:01\\n' > bin/squeue && chmod +x bin/squeue && "
        "export OMPI_MCA_ras=^slurm OMPI_MCA_plm=^slurm PRTE_MCA_ras=^slurm PRTE_MCA_plm=^slurm && "
        "PATH=$PWD/bin:$PATH SLURM_JOB_ID=1 " TRAINING);
    assert_contains(outcome.err, "that the Slurm job has left");
    assert_int_equal(outcome.status, 75);
    assert_tidy();
}

/* The limit grows until it passes only after the run has begun. */
static void benchmarks_and_tuning_stop_cleanly(void **state)
{
    (void)state;
    const char *stopped = "SELECT min(status = 'stopped') FROM runs WHERE kind = 'benchmark'";
    struct outcome outcome;
    for (int tenths = 7; tenths < 1000 && isnan(query_number("plan.db", stopped)); tenths *= 2) {
        outcome = command_run("hpf-run plan.db --steps 999999999 --time-limit %g", tenths / 10.0);
        assert_contains(outcome.err, "stopped at the time limit");
        assert_int_equal(outcome.status, 75);
    }
    assert_near(query_number("plan.db", stopped), 1, 0);

    double plans = query_number("plan.db", "SELECT count(*) FROM plans");
    outcome = command_run(
        STARTED("hpf-tune \"$F/resnet.json\" --batch 4096", "^Timing") "kill $run; " FINISHED);
    assert_outcome(outcome, 75, "stopped by a signal");
    assert_near(query_number("plan.db", "SELECT count(*) FROM plans"), plans, 0);
    assert_tidy();
}

/* The limit grows until the smallest size has been timed, and the largest take far longer. */
static void a_stopped_tuning_keeps_its_costs(void **state)
{
    (void)state;
    const char *tune = "hpf-tune \"$F/resnet.json\" -o part.db --cores 1 --norm-group 1";
    struct outcome outcome = command_run(
        "for t in 0.7 1 1.5 2 3 5 8 12 18 27 40 60; do %s --batch 4096 --time-limit $t; status=$?; "
        "test -e part.db && break; done; exit $status",
        tune);
    assert_outcome(outcome, 75, "the costs measured so far are in part.db");
    assert_outcome(command_run("hpf-run part.db"), 2, "it holds no plan");
    assert_true(query_number("part.db", "SELECT min(probe_s) FROM profile") > 0);
    assert_true(query_number("part.db", "SELECT max(seconds) FROM unit_cost") > 0);
    command_ok("%s --batch 1", tune);
    assert_near(query_number("part.db", "SELECT count(*) FROM profile"), 1, 0);
}

static void a_frozen_rank_is_named_and_ends_the_job(void **state)
{
    (void)state;
    struct outcome outcome =
        command_run(STARTED(TRAINING " --stall-timeout 2",
                            "^epoch") "mpirun=$(children $run); ranks=$(children $mpirun); "
                                      "for p in $ranks; do grep -qz '^OMPI_COMM_WORLD_RANK=1$' "
                                      "/proc/$p/environ && kill -STOP $p; done; "
                                      "wait $run; echo $?; for p in $mpirun $ranks; do test -e "
                                      "/proc/$p && echo left; done; tail -n 1 log >&2");
    assert_string_equal(outcome.out, "1\n");
    assert_contains(outcome.err, "rank 1 does not answer");
    assert_contains(outcome.err, "while rank 0 on ");
    assert_near(query_number("plan.db",
                             "SELECT status = 'failed' AND error LIKE '%rank 1 does not answer%' "
                             "FROM runs ORDER BY run_id DESC"),
                1, 0);
    assert_true(
        query_number("plan.db",
                     "SELECT count(*) FROM epochs WHERE run_id = (SELECT max(run_id) FROM runs)") >=
        1);
    assert_tidy();
}

static void kills_and_crowds_lose_nothing(void **state)
{
    (void)state;
    char *script = file_resolve("experiments/faults/run.py");
    struct outcome outcome = command_ok("python3 -B '%s' kills concurrent --kills 3", script);
    free(script);
    assert_contains(outcome.out, "kills: 3 kills");
    assert_contains(outcome.out, "concurrent: 8 runs of 8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_way_of_asking_stops_at_a_checkpoint),
        cmocka_unit_test(a_slurm_job_is_left_in_time),
        cmocka_unit_test(benchmarks_and_tuning_stop_cleanly),
        cmocka_unit_test(a_stopped_tuning_keeps_its_costs),
        cmocka_unit_test(a_frozen_rank_is_named_and_ends_the_job),
        cmocka_unit_test(kills_and_crowds_lose_nothing),
    };
    return cmocka_run_group_tests(tests, tune_once, NULL);
}
