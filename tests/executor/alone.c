#include "tests/executor/alone.h"

#include "schedule/collectives.h"
#include "schedule/generator.h"
#include "schedule/memory.h"
#include "schedule/messages.h"

#include <stdlib.h>

static double no_time(const void *context, const struct action *action)
{
    (void)context, (void)action;
    return 0;
}

void insert_messages(const struct graph *model, const struct recipe *own, struct plan *plan)
{
    struct plan_tables tables = plan_tables_create(model, own, plan);
    assert_true(
        messages_insert(&plan->schedule, &tables.wiring, (struct durations){.of = no_time}));
    plan_tables_free(&tables);
}

struct plan plan_alone(const struct graph *model, const struct recipe *own)
{
    struct plan made = {0};
    made.layout = (struct layout){.partitions = 1,
                                  .replicas = 1,
                                  .micro_batches = graph_uses_groups(model) ? 1 : 2,
                                  .threads = 1,
                                  .hosts = 1};
    made.schedule = generator_run(generator_find("1f1b"), 1, made.layout.micro_batches);
    made.chunks = NEW(struct plan_chunk, 1);
    made.chunks->unit_count = model->unit_count;
    made.kernels = NEW(struct kernel_choice, model->kind_count);
    insert_messages(model, own, &made);
    struct plan_tables tables = plan_tables_create(model, own, &made);
    collectives_insert(&made.schedule, &tables.collectives);
    plan_tables_free(&tables);
    return made;
}

/* Open MPI's plug-ins leak, and are unloaded before a suppression could name them. */
const char *__asan_default_options(void); // NOLINT
const char *__asan_default_options(void)  // NOLINT
{
    return "detect_leaks=0";
}

struct comm *start_alone(void)
{
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_orte_top_session_dir", scratch_path("mpi"), 1);
    return comm_start();
}

struct step_report take_steps(struct trainer *trainer, int count)
{
    struct error err;
    struct step_report report;
    for (int i = 0; i < count; i++)
        assert_ok(trainer_step(trainer, (struct trainer_requests){0}, &report, &err), &err);
    return report;
}

bool keep_outputs(void *context, int port, const float *values, int samples, struct error *err)
{
    (void)err;
    assert_int_equal(port, 0);
    for (int n = 0; n < samples; n++)
        series_add(context, values[n]);
    return true;
}
