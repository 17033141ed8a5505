/* The .hpf file, through the commands. */
#include "graph/file/file.h"
#include "tests/cli/commands.h"
#include "tests/cli/trained.h"
#include "tests/weights_file.h"

#include <stdlib.h>

#define PLAN PINNED CROWDED " --batch 8 "
#define DATA " --data \"$F/resnet.npz\" --scale --no-shuffle "

static void training_goes_on_from_a_file_as_if_it_had_not_stopped(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/resnet.json\" --optimizer adam -o keras.db" PLAN);
    command_ok("hpf-run keras.db" DATA "--epochs 2 --save straight.weights.h5");
    command_ok("hpf-run keras.db" DATA "--save half.hpf");

    command_ok("hpf-tune half.hpf -o own.db --partitions 2 --replicas 1" PLAN);
    command_ok("hpf-run own.db" DATA "--save rest.weights.h5");
    const char *straight = scratch_path("straight.weights.h5");
    assert_near(largest_difference("resnet", straight, scratch_path("rest.weights.h5")), 0,
                10 * rounding);
    assert_true(largest_difference("resnet", straight, scratch_path("half.hpf")) > 100 * rounding);

    command_ok("hpf-run own.db" DATA "--steps 1 --save fresh.hpf --fresh-optimizer");
    command_ok("hpf-run own.db" DATA "--steps 1 --save third.weights.h5");
    assert_true(largest_difference("resnet", scratch_path("fresh.hpf"),
                                   scratch_path("third.weights.h5")) > 10 * rounding);
    assert_outcome(command_run("hpf-run keras.db" DATA "--weights rest.weights.h5 --save 3.hpf"), 0,
                   "goes on after 6 saved steps");
    command_ok("hpf-run keras.db" DATA "--epochs 3 --save straight.hpf");
    assert_near(largest_difference("resnet", scratch_path("3.hpf"), scratch_path("straight.hpf")),
                0, 10 * rounding);

    assert_outcome(command_run("hpf-tune half.hpf --loss mse -o other.db"), 2,
                   "cannot be replaced");
    assert_outcome(command_run("echo notes >notes.hpf; hpf-run own.db" DATA "--save notes.hpf"), 2,
                   "will not overwrite");
}

/* start.hpf with a table of rates, and with its first weight frozen. */
static void write_variant(const char *name, const float *rates, int count)
{
    struct error err;
    struct model model;
    assert_ok(hpf_file_read_model(scratch_path("start.hpf"), &model, &err), &err);
    struct weights_file *from = hpf_file_open(scratch_path("start.hpf"), &model.graph, &err);
    struct optimizer_state state = {.optimizer = model.optimizer};
    if (rates)
        state.optimizer.schedule =
            (struct rate_schedule){.name = "table", .table_steps = count, .table = rates};
    model.graph.weights[0].frozen = true;
    struct weights_file *to = hpf_file_create(scratch_path(name), &model.graph, "", &state, &err);
    assert_ok(from, &err);
    assert_ok(to, &err);
    for (int w = 0; w < model.graph.weight_count; w++) {
        struct weight_slice whole = weight_values(&model.graph, w);
        float *values = NEW(float, whole.count);
        assert_ok(weights_file_read(from, w, values, &err) &&
                      to->calls->write(to, whole, values, &err),
                  &err);
        free(values);
    }
    assert_ok(to->calls->publish(to, &err), &err);
    weights_file_close(from);
    weights_file_close(to);
    model_free(&model);
}

static void a_table_and_a_frozen_weight_reach_sharded_ranks(void **state)
{
    (void)state;
    command_ok("hpf-run keras.db" DATA "--steps 1 --save start.hpf");
    write_variant("table.hpf", (float[]){0.01F, 0.002F, 0.002F}, 3);
    write_variant("plain.hpf", NULL, 0);
    command_ok("hpf-tune plain.hpf -o keras.db --global-clip-norm 0.1 --lr 0.01 "
               "--lr-schedule piecewise:0=0.002" PLAN);
    command_ok("hpf-run keras.db" DATA "--steps 3 --save pieces.hpf");
    command_ok("hpf-tune table.hpf -o own.db --partitions 1 --replicas 2 --shard on "
               "--global-clip-norm 0.1" PLAN);
    assert_outcome(command_run("hpf-run own.db" DATA "--steps 4"), 2, "needs step 3");
    command_ok("hpf-run own.db" DATA "--steps 3 --save tabled.hpf");
    assert_near(
        largest_difference("resnet", scratch_path("pieces.hpf"), scratch_path("tabled.hpf")), 0,
        10 * rounding);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_goes_on_from_a_file_as_if_it_had_not_stopped),
        cmocka_unit_test(a_table_and_a_frozen_weight_reach_sharded_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
