/* What reports, views and figures say of plans with splits. */
#include "base/tools.h"
#include "schedule/plan.h"
#include "tests/plots/figures.h"

#include <stdlib.h>
#include <string.h>

#define MODEL "hpf-tune \"$F/resnet.json\" --batch 2 --threads 1 "
#define TUNE MODEL "--machine pairs.json --from timed.db "
#define TABLE "hpf-plot %s --table %s --format csv"
#define PLOT "hpf-plot --format svg "

/* timed.db has a plan with two splits for this host, whose own units were timed. The others are
 * simulated on nodes of two cores, so the batch runs out after the first. */
static int make_studies(void **state)
{
    (void)state;
    command_ok(MODEL "--splits 2 --partitions 1 --replicas 1 --oversubscribe -o timed.db");
    change_database(
        "timed.db",
        "UPDATE unit_cost SET seconds = iif(phase = 'update', 1e-6, 1e-2 * samples) * "
        "  iif(signature LIKE 'conv %', 10, 1);"
        "UPDATE unit_cost SET split_s = seconds, accumulate_s = 0, each_step_s = 0, spread = 0;"
        "UPDATE link_cost SET seconds = 1e-6 + 1e-10 * bytes, cpu_s = 1e-6 + 1e-10 * bytes;"
        "UPDATE profile SET round_spread = 0, rank_spread = 0");
    command_ok("echo '{\"name\": \"pairs\", \"sockets\": 1, \"cores_per_socket\": 2, \"l2\": "
               "\"1M\", \"l3\": \"8M\", \"memory\": \"8G\", \"socket_bandwidth_gb_per_s\": 50, "
               "\"links\": {\"network\": "
               "{\"latency_us\": 1, \"bandwidth_gb_per_s\": 10}}}' > pairs.json");
    command_ok(TUNE "--nodes 1,2,4 --partitions 1 --splits 1 -o whole.db > whole");
    command_ok(TUNE "--nodes 1,2,4 -o free.db > free");
    command_ok(TUNE "--nodes 1,2,4 --splits 1 -o pinned.db && hpf-run both.db --merge pinned.db "
                    "free.db && " PLOT "both.db -o both");
    return 0;
}

static void reports_have_the_column_only_with_splits(void **state)
{
    (void)state;
    assert_contains(figure_text("whole"), "P x R x T  depth");
    assert_contains(figure_text("free"), "P x R x T  splits  depth");
    static const char *const tables[] = {"answers", "plans", "scaling"};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        assert_contains(command_ok(TABLE, "pinned.db", tables[i]).out, "P×R×T");
        assert_null(strstr(command_ok(TABLE, "pinned.db", tables[i]).out, "T,splits"));
        assert_contains(command_ok(TABLE, "free.db", tables[i]).out, "P×R×T,splits");
    }
}

static void splits_count_as_cores(void **state)
{
    (void)state;
    assert_near(query_number("free.db", "SELECT splits > 1 AND answers.cores = 8 AND limited_by != "
                                        "'batch' FROM answers JOIN plans USING (plan_id) "
                                        "WHERE answers.allowed_hosts = 4"),
                1, 0);
    assert_near(query_number("whole.db", "SELECT limited_by = 'batch' AND remedy LIKE '%splits%' "
                                         "FROM answers WHERE allowed_hosts = 4"),
                1, 0);
    static const char *const files[] = {"both/speedup.csv", "both/parts.csv"};
    for (int i = 0; i < COUNT_OF(files); i++)
        figure_agrees("both.db", files[i],
                      "SELECT csv.cores, plans.cores FROM csv JOIN plans USING (plan_id, splits) "
                      "WHERE splits > 1");
    figure_agrees("both.db", "both/layouts.csv",
                  "SELECT count(*), count(DISTINCT \"column\" || ' ' || row) FROM csv");
    assert_contains(figure_text("both/layouts.svg"), "partitions × splits");
    assert_contains(figure_text("both/timeline.svg"), " splits ");
}

static void assert_two_series(const char *csv)
{
    figure_agrees("both.db", csv, "SELECT count(DISTINCT series), 2 FROM csv");
    figure_agrees("both.db", csv,
                  "SELECT max(splits), 1 FROM csv WHERE label LIKE '%without splits'");
    figure_agrees("free.db", csv,
                  "SELECT step_s, predicted_step_s FROM answers LEFT JOIN csv "
                  "ON allowed_nodes = allowed_hosts AND label LIKE '%with splits'");
    figure_agrees("pinned.db", csv,
                  "SELECT step_s, predicted_step_s FROM answers LEFT JOIN csv "
                  "ON nodes = hosts AND label LIKE '%without splits'");
}

static void a_study_with_and_without_splits_has_two_series(void **state)
{
    (void)state;
    assert_two_series("both/throughput.csv");
    command_ok(PLOT "pinned.db free.db -o two -f throughput");
    assert_two_series("two/throughput.csv");
    command_ok(PLOT "free.db -o alone -f throughput");
    assert_null(strstr(figure_text("alone/throughput.csv"), "without splits"));
}

static void layers_have_their_own_costs_or_the_whole_ones(void **state)
{
    (void)state;
    command_ok(PLOT "timed.db -o timed -f layers");
    figure_agrees("timed.db", "timed/layers.csv",
                  "SELECT forward_s, 2e-2 * iif(op = 'conv', 10, 1) FROM csv JOIN plan_units "
                  "USING (plan_id) WHERE unit = first_unit AND op IN ('conv', 'slab_halo')");
    assert_contains(figure_text("timed/layers.svg"), "of one split");

    command_ok(TUNE "--nodes 1 --splits 2 -o scaled.db && " PLOT "scaled.db -o scaled -f layers");
    figure_agrees("scaled.db", "scaled/layers.csv",
                  "SELECT forward_s, 2e-2 * iif(op = 'conv', 10, 0) FROM csv JOIN plan_units "
                  "USING (plan_id) WHERE unit = first_unit AND op IN ('conv', 'slab_halo')");
    assert_contains(figure_text("scaled/layers.svg"), "of whole layers");
}

static void each_rank_has_its_split(void **state)
{
    (void)state;
    command_ok(TUNE "--nodes 6 --partitions 2 --replicas 2 --splits 3 -o ranks.db");
    const struct layout layout = {.partitions = 2, .replicas = 2, .splits = 3};
    struct run run = run_begin(1, "benchmark");
    for (int rank = 0; rank < layout_ranks(&layout); rank++)
        *APPEND(run.ranks, run.rank_count) =
            (struct run_rank){.partition = layout_partition_of(&layout, rank),
                              .replica = layout_replica_of(&layout, rank),
                              .probe_s = 1 + layout_split_of(&layout, rank)};
    study_store("ranks.db", run);
    assert_near(query_number("ranks.db", "SELECT sum(probe_s = 1 + split) FROM ranks"), 12, 0);
}

int main(void)
{
    char *gnuplot = tools_find("gnuplot");
    setenv("GNUPLOT", gnuplot, 1);
    free(gnuplot);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_have_the_column_only_with_splits),
        cmocka_unit_test(splits_count_as_cores),
        cmocka_unit_test(a_study_with_and_without_splits_has_two_series),
        cmocka_unit_test(layers_have_their_own_costs_or_the_whole_ones),
        cmocka_unit_test(each_rank_has_its_split),
    };
    return cmocka_run_group_tests(tests, make_studies, NULL);
}
