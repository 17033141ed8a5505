/* Databases that earlier versions wrote. If this fails, the format needs a new version number and a
 * migration. */
#include "tests/cli/commands.h"

static void a_database_of_version_1_trains_as_it_did_and_merges(void **state)
{
    (void)state;
    command_ok("gzip -dc \"$F/format1.db.gz\" > old.db");
    assert_near(query_number("old.db", "PRAGMA user_version"), 1, 0);
    assert_near(query_number("old.db", "SELECT count(*) FROM runs WHERE timed"), 1, 0);
    assert_near(query_number("old.db", "SELECT count(*) FROM epochs WHERE run_id = 2"), 2, 0);

    const json_t *run = command_json("hpf-run old.db --data \"$F/mlp.npz\" --epochs 2 --json");
    assert_near(number_in(run, "run_id"), 3, 0);
    assert_near(number_in(run, "loss"),
                query_number("old.db", "SELECT loss FROM runs WHERE run_id = 2"), 1e-4);
    assert_near(number_in(command_json("hpf-run new.db --merge old.db --json"), "runs"), 3, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_database_of_version_1_trains_as_it_did_and_merges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
