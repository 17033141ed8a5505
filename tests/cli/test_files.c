/* No command destroys a file, or takes one run's files for another's. */
#include "tests/cli/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RUN "hpf-run plan.db --data \"$F/mlp.npz\" "

static int tune(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/mlp.json\"" PINNED " --batch 8 --cores 1 && for seed in 1 2; do " RUN
               "--seed $seed --steps 1 --save start$seed.keras || exit; done");
    return 0;
}

/* A .npy file of float32, with `width` values a sample, all `value`. */
static void write_array(const char *name, int samples, int width, float value)
{
    FILE *file = fopen(scratch_path(name), "wb");
    char *header = text_format("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }",
                               samples, width);
    fprintf(file, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, 118, 0, header);
    for (int i = 0; i < samples * width; i++)
        fwrite(&value, sizeof value, 1, file);
    assert_int_equal(fclose(file), 0);
    free(header);
}

static void outputs_spare_inputs_and_files_of_other_kinds(void **state)
{
    (void)state;
    command_ok("cp \"$F/mlp.npz\" data.h5 && cp data.h5 arrays.keras && ln start1.keras hard.keras "
               "&& ln -s start1.keras soft.keras && echo mine >mine.npy && cp mine.npy mine.h5 && "
               "mkdir repo && echo {} >repo/config.json && cp plan.db plan.npy");
    char *before = heap_string(command_ok("cksum *.* repo/*").out);
    static const char *const cases[][2] = {
        {"hpf-run plan.db --data data.h5 --save data.h5", "belongs to the data set"},
        {RUN "--save arrays.keras", "not a saved model"},
        {RUN "--save mine.h5", "not a saved model"},
        {RUN "--save repo/", "not a saved model"},
        {RUN "--weights start1.keras --save hard.keras", "which --weights reads"},
        {RUN "--weights start1.keras --evaluate --save soft.keras", "which --weights reads"},
        {RUN "--weights start1.keras --predict mine.npy", "not an earlier prediction"},
        {RUN "--weights start1.keras --predict plan.npy", "not an earlier prediction"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_outcome(command_run("%s", cases[i][0]), 2, cases[i][1]);
    assert_string_equal(command_ok("cksum *.* repo/*").out, before);
    free(before);
    command_ok("for i in 1 2; do " RUN "--weights start1.keras --predict own.npy --save own/ || "
               "exit; done");
}

static void a_checkpoint_knows_its_starting_weights(void **state)
{
    (void)state;
    const char *run = RUN "--checkpoint kept --resume";
    command_ok("%s --weights start1.keras --steps 2 --save two.keras", run);
    assert_outcome(command_run("%s --weights start2.keras --steps 3", run), 2,
                   "other initial weights");
    assert_outcome(command_run("%s --steps 3", run), 2, "other initial weights");
    assert_outcome(command_run("%s --weights two.keras --steps 3", run), 0, "after step 2");
    assert_outcome(
        command_run("cp start1.keras moved.keras && %s --weights moved.keras --steps 4", run), 0,
        "after step 3");
}

static void each_job_script_trains_from_its_own_weights(void **state)
{
    (void)state;
    command_ok("for n in 1 2; do " RUN "--weights start$n.keras --save end$n.keras --sbatch; done "
               ">scripts && xargs -n 1 sh <scripts && ! cmp end1.keras end2.keras");
}

static void job_scripts_that_learn_differently_share_no_checkpoints(void **state)
{
    (void)state;
    const char *folders =
        command_ok("for more in '' '--class-weights 0=2' --fresh-optimizer "
                   "'--patience 1 --monitor loss'; do cat $(" RUN "$more --sbatch); done | "
                   "grep -o '[^ ]*[.]checkpoints' | sort -u | wc -l")
            .out;
    assert_string_equal(folders, "4\n");
}

static void damaged_weights_in_the_database_are_refused(void **state)
{
    (void)state;
    command_ok("hpf-tune start1.keras" PINNED
               " --from plan.db --batch 8 --cores 1 -o damaged.db && "
               "hpf-run damaged.db --data \"$F/mlp.npz\" --evaluate");
    change_database("damaged.db", "UPDATE model_file_weight SET bytes = zeroblob(length(bytes)) "
                                  "WHERE weight = 0");
    assert_outcome(command_run("hpf-run damaged.db --data \"$F/mlp.npz\" --evaluate"), 2,
                   "checksum");
}

/* Both runs must end with the same weights, so the step that met the change has left no trace. */
static void changed_data_stops_the_run_and_leaves_a_sound_checkpoint(void **state)
{
    (void)state;
    const char model[] =
        "{\"class_name\": \"Sequential\", \"config\": {\"name\": \"m\", \"layers\": [{"
        "\"class_name\": \"Dense\", \"config\": {\"units\": 1, \"batch_input_shape\": [null, "
        "1024]}}]}}";
    scratch_write("line.json", model, strlen(model));
    command_ok("mkdir set && hpf-tune line.json" PINNED CROWDED
               " -o line.db --batch 1024 --lr 1e-7 --momentum 0.5 --replicas 2 --shard on");
    write_array("set/x_train.npy", 3072, 1024, 0.5F);
    write_array("set/y_train.npy", 3072, 1, 3);
    write_array("other.npy", 3072, 1024, -8);
    struct outcome outcome = command_run(
        ": >log; cp -r set sound; hpf-run line.db --data set --epochs 1000000 --checkpoint cut "
        "2>log & until grep -q 'epoch 1:' log || ! kill -0 $!; do sleep 0.01; done; "
        "dd if=other.npy of=set/x_train.npy conv=notrunc bs=16M 2>/dev/null; wait $!; "
        "status=$?; tail -n 1 log >&2; exit $status");
    assert_outcome(outcome, 1, "x_train.npy");
    int steps = (int)query_number("line.db", "SELECT steps FROM runs");
    command_ok(
        "hpf-run line.db --data sound --steps %d --checkpoint cut --resume --save a.keras && "
        "hpf-run line.db --data sound --steps %d --save b.keras && cmp a.keras b.keras",
        steps + 1, steps + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_spare_inputs_and_files_of_other_kinds),
        cmocka_unit_test(a_checkpoint_knows_its_starting_weights),
        cmocka_unit_test(each_job_script_trains_from_its_own_weights),
        cmocka_unit_test(job_scripts_that_learn_differently_share_no_checkpoints),
        cmocka_unit_test(damaged_weights_in_the_database_are_refused),
        cmocka_unit_test(changed_data_stops_the_run_and_leaves_a_sound_checkpoint),
    };
    return cmocka_run_group_tests(tests, tune, NULL);
}
