#include "planner/simulate.h"
#include "schedule/generator.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>

struct pipeline {
    int partitions, micro_batches;
    double forward, input_gradient, weight_gradient; /* of a whole partition */
    struct message_cost message;
    double last_update, norm; /* the last partition's update, and a global norm before any */
    double totals;
    double last_bucket; /* on the wire; the last partition starts it in its backward pass */
    bool skips;         /* the first partition also sends to the last */
};

static void add_collective(struct plan_tables *tables, enum purpose purpose, int partitions)
{
    struct collectives *collectives = &tables->collectives;
    struct rank_group group = {.partitions = (int[]){0, 1, 2, 3, 4, 5},
                               .partition_count = partitions};
    *APPEND(collectives->items, collectives->count) =
        (struct collective){.purpose = purpose, .group = collectives_add_group(collectives, group)};
}

static double step_time(const char *name, struct pipeline pipeline)
{
    const struct generator *generator = generator_find(name);
    struct schedule schedule =
        generator_run(generator, pipeline.partitions, pipeline.micro_batches);
    struct plan_tables tables = plan_tables_empty(schedule.chunks, 1);
    for (int c = 1; c < schedule.chunks; c++) {
        wiring_connect(&tables.wiring, c - 1, c, false);
        wiring_connect(&tables.wiring, c, c - 1, true);
    }
    if (pipeline.skips)
        wiring_connect(&tables.wiring, 0, schedule.chunks - 1, false);
    if (pipeline.totals > 0)
        add_collective(&tables, PURPOSE_TOTALS, pipeline.partitions);
    if (pipeline.norm > 0)
        add_collective(&tables, PURPOSE_NORM, pipeline.partitions);
    if (pipeline.last_bucket > 0) {
        struct instruction start = {.type = INSTRUCTION_START,
                                    .collective = tables.collectives.count};
        tables.programs[schedule.chunks - 1] =
            (struct program){.instructions = COPY(&start, 1), .begin = {0, 0, 1, 1}};
        add_collective(&tables, PURPOSE_BUCKET, 1);
    }
    struct timings timings = timings_create(&schedule, &tables, 0, 1);
    for (int c = 0; c < schedule.chunks; c++) {
        timings.pass_s[c][PASS_FORWARD] = pipeline.forward / generator->chunks_per_partition;
        timings.pass_s[c][PASS_BACKWARD] =
            pipeline.input_gradient / generator->chunks_per_partition;
        timings.pass_s[c][PASS_WEIGHT] = pipeline.weight_gradient / generator->chunks_per_partition;
    }
    for (int c = 0; c < tables.wiring.channel_count; c++)
        timings.messages[c] = pipeline.message;
    timings.update_s[pipeline.partitions - 1] = pipeline.last_update;
    for (int c = 0; c < tables.collectives.count; c++)
        timings.collectives[c].seconds =
            tables.collectives.items[c].purpose == PURPOSE_NORM ? pipeline.norm : pipeline.totals;
    if (pipeline.last_bucket > 0)
        timings.collectives[tables.collectives.count - 1] = (struct collective_cost){
            .seconds = pipeline.last_bucket, .wire_s = pipeline.last_bucket};
    assert_true(messages_insert(&schedule, &tables.wiring, timings_durations(&timings)));
    collectives_insert(&schedule, &tables.collectives);
    struct breakdown *parts = NEW(struct breakdown, pipeline.partitions);
    double step = simulate(&schedule, &timings, parts);
    assert_near(parts->compute_s + parts->transfer_s + parts->bubble_s, step, 1e-9 * step);
    free(parts);
    timings_free(&timings);
    plan_tables_free(&tables);
    schedule_free(&schedule);
    return step;
}

static double bubble_rate(const char *name, struct pipeline p)
{
    return 1 - p.micro_batches * (p.forward + p.input_gradient + p.weight_gradient) /
                   step_time(name, p);
}

/* From Qi et al., "Zero Bubble Pipeline Parallelism". */
static void bubble_rates_are_the_published_ones(void **state)
{
    (void)state;
    const struct {
        struct pipeline pipeline;
        double one_f_one_b, zb_h1;
    } rows[] = {
        {{8, 24, 18.522, 18.086, 9.337, {0.601}}, 0.2431, 0.1585},
        {{8, 24, 29.718, 29.444, 19.927, {0.527}}, 0.2347, 0.1323},
        {{16, 48, 11.347, 11.248, 8.132, {0.377}}, 0.2552, 0.1397},
        {{32, 96, 10.419, 10.207, 7.715, {0.408}}, 0.2646, 0.1421},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        assert_near(bubble_rate("1f1b", rows[i].pipeline), rows[i].one_f_one_b, 0.5e-4);
        assert_near(bubble_rate("zb-h1", rows[i].pipeline), rows[i].zb_h1, 0.5e-4);
    }
}

static void free_links_give_the_closed_forms(void **state)
{
    (void)state;
    for (int p = 1; p <= 6; p++) {
        struct pipeline pipeline = {p, 4 * p, 1, 1, 1, {0}};
        double work = 3.0 * pipeline.micro_batches;
        assert_near(step_time("gpipe", pipeline), work + 3 * (p - 1), 1e-9);
        assert_near(step_time("1f1b", pipeline), work + 3 * (p - 1), 1e-9);
        assert_near(step_time("interleaved", pipeline), work + 1.5 * (p - 1), 1e-9);
        assert_near(step_time("zb-h1", pipeline), work + (p - 1), 1e-9);
        /* The last partition starts late, and then nothing ever waits. */
        assert_near(step_time("zb-v", pipeline), work + 0.5 * (p - 1), 1e-9);
    }
}

static void messages_queue_on_a_slow_link(void **state)
{
    (void)state;
    /* Four messages of 10 go down one after another, and then four come back. */
    struct pipeline pipeline = {2, 4, 1, 1, 0, {.delay_s = 10, .wire_s = 10}};
    assert_near(step_time("gpipe", pipeline), 1 + 40 + 2 + 40 + 1, 1e-9);
}

static void a_bucket_shares_the_card_with_the_last_gradient(void **state)
{
    (void)state;
    struct pipeline pipeline = {2, 1, 1, 1, 0, {.delay_s = 10, .wire_s = 10}, .last_bucket = 4};
    assert_near(step_time("gpipe", pipeline), 1 + 10 + 2 + 10 + 4 + 1, 1e-9);
    pipeline.last_bucket = 30;
    assert_near(step_time("gpipe", pipeline), 1 + 10 + 2 + 10 + 30, 1e-9);
}

static void messages_from_two_partitions_share_the_receivers_card(void **state)
{
    (void)state;
    /* The skip leaves at 11, and the middle partition's output at 12. */
    struct pipeline pipeline = {3, 1, 1, 1, 0, {.delay_s = 10, .wire_s = 10}, .skips = true};
    assert_near(step_time("gpipe", pipeline), 11 + 20 + 2 + 2 * 11, 1e-9);
}

/* The last partition's update is so long that any wait before it would lengthen the step. */
static void no_step_waits_for_totals_that_are_faster_than_a_backward_pass(void **state)
{
    (void)state;
    for (int g = 0; generator_at(g); g++)
        for (int p = 2; p <= 6; p++)
            for (int micro_batches = 1; micro_batches <= 2 * p; micro_batches++) {
                const char *name = generator_at(g)->name;
                struct pipeline pipeline = {p, micro_batches, 1, 1, 1, {0.1}, .last_update = 100};
                double without_s = step_time(name, pipeline);
                pipeline.totals = 0.5;
                assert_near(step_time(name, pipeline), without_s, 1e-9);
                pipeline.totals = 100;
                assert_true(step_time(name, pipeline) > without_s + 50);
            }
}

static void a_collective_holds_back_the_partitions_that_finish_early(void **state)
{
    (void)state;
    struct pipeline pipeline = {2, 1, 1, 2, 0, .last_update = 3};
    assert_near(step_time("gpipe", pipeline), 1 + 1 + 2 + 3, 1e-9);
    pipeline.norm = 0.5;
    assert_near(step_time("gpipe", pipeline), 1 + 1 + 2 + 2 + 0.5 + 3, 1e-9);
}

/* Three units, whose backward passes take 1 each. A bucket starts after each of the first two, and
 * would take 2 alone. `third` comes before the last pass. */
static double allreduce_time(struct collective_cost bucket, struct instruction third)
{
    const struct instruction pass = {.pass = PASS_BACKWARD};
    const struct instruction instructions[] = {pass,  {.type = INSTRUCTION_START},
                                               pass,  {.type = INSTRUCTION_START, .collective = 1},
                                               third, pass};
    struct schedule schedule = generator_run(generator_find("1f1b"), 1, 1);
    struct plan_tables tables = plan_tables_empty(1, 2);
    *tables.programs =
        (struct program){.instructions = COPY(instructions, 6), .begin = {0, 0, 6, 6}};
    add_collective(&tables, PURPOSE_BUCKET, 1);
    add_collective(&tables, PURPOSE_BUCKET, 1);
    struct timings timings = timings_create(&schedule, &tables, 1, 1);
    timings.unit_s[0][PASS_BACKWARD] = 1;
    timings.pass_s[0][PASS_BACKWARD] = 3;
    bucket.seconds = 2;
    timings.collectives[0] = timings.collectives[1] = bucket;
    assert_true(messages_insert(&schedule, &tables.wiring, timings_durations(&timings)));
    struct breakdown parts = {0};
    double step = simulate(&schedule, &timings, &parts);
    assert_near(step, 3 + parts.allreduce_s, 1e-9);
    timings_free(&timings);
    plan_tables_free(&tables);
    schedule_free(&schedule);
    return parts.allreduce_s;
}

static void buckets_move_behind_the_instructions_that_follow_them(void **state)
{
    (void)state;
    const struct instruction collect = {.type = INSTRUCTION_COLLECT};
    struct collective_cost cost = {.overlapped_s = INFINITY, .cpu_s = 0.5, .polls = 1};
    assert_near(allreduce_time(cost, collect), 2 + 2, 1e-9);
    cost.overlapped_s = 2;
    assert_near(allreduce_time(cost, collect), 0.5 + 2, 1e-9);
    /* Half of the first is left at the wait, and half of the second at the end. */
    assert_near(allreduce_time(cost, (struct instruction){.type = INSTRUCTION_WAIT}), 1.25 + 1.25,
                1e-9);
    /* Two polls are a quarter of what the first needs. */
    cost.polls = 8;
    assert_near(allreduce_time(cost, collect), 0.125 + 1.5 + 2, 1e-9);
}

/* In each of three micro-batches, a sum that would take 2 alone is under way during a weight pass
 * of 1. */
static double repeated_time(struct collective_cost cost)
{
    const struct instruction instructions[] = {{.type = INSTRUCTION_START, .repeats = true},
                                               {.pass = PASS_WEIGHT},
                                               {.type = INSTRUCTION_WAIT, .repeats = true}};
    struct schedule schedule = generator_run(generator_find("1f1b"), 1, 3);
    struct plan_tables tables = plan_tables_empty(1, 2);
    *tables.programs =
        (struct program){.instructions = COPY(instructions, 3), .begin = {0, 0, 3, 3}};
    add_collective(&tables, PURPOSE_STATISTICS, 1);
    struct timings timings = timings_create(&schedule, &tables, 1, 1);
    timings.unit_s[0][PASS_WEIGHT] = timings.pass_s[0][PASS_WEIGHT] = 1;
    cost.seconds = 2;
    timings.collectives[0] = cost;
    timings_add_repeated(&timings);
    assert_true(messages_insert(&schedule, &tables.wiring, timings_durations(&timings)));
    struct breakdown parts = {0};
    double step = simulate(&schedule, &timings, &parts);
    assert_near(parts.compute_s, 3, 1e-9);
    assert_near(step, 3 + parts.allreduce_s, 1e-9);
    timings_free(&timings);
    plan_tables_free(&tables);
    schedule_free(&schedule);
    return parts.allreduce_s;
}

static void each_micro_batch_pays_for_what_a_weight_pass_does_not_hide(void **state)
{
    (void)state;
    struct collective_cost cost = {.overlapped_s = INFINITY, .polls = 1};
    assert_near(repeated_time(cost), 3 * 2, 1e-9);
    cost.overlapped_s = 2;
    assert_near(repeated_time(cost), 3 * 1, 1e-9);
    cost.polls = 4;
    assert_near(repeated_time(cost), 3 * 1.5, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bubble_rates_are_the_published_ones),
        cmocka_unit_test(free_links_give_the_closed_forms),
        cmocka_unit_test(messages_queue_on_a_slow_link),
        cmocka_unit_test(a_bucket_shares_the_card_with_the_last_gradient),
        cmocka_unit_test(messages_from_two_partitions_share_the_receivers_card),
        cmocka_unit_test(no_step_waits_for_totals_that_are_faster_than_a_backward_pass),
        cmocka_unit_test(a_collective_holds_back_the_partitions_that_finish_early),
        cmocka_unit_test(each_micro_batch_pays_for_what_a_weight_pass_does_not_hide),
        cmocka_unit_test(buckets_move_behind_the_instructions_that_follow_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
