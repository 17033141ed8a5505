/* No MPI call in a step lies outside the lists and programs. This program stands in for MPI's
 * functions, through MPI's profiling interface, and runs itself under mpirun to count their calls.
 */
#include "db/store.h"
#include "executor/step.h"
#include "tests/cli/commands.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct mpi_calls {
    size_t sends, receives, allreduces, others;
};

static struct mpi_calls calls;

#define COUNTED(counter, name, parameters, ...)                                                    \
    int MPI_##name parameters                                                                      \
    {                                                                                              \
        calls.counter++;                                                                           \
        return PMPI_##name(__VA_ARGS__);                                                           \
    }
#define BUFFER(qualifier) qualifier void *buf, int count, MPI_Datatype type
#define PEER int peer, int tag, MPI_Comm comm

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): MPI libraries differ in them
// clang-format off
COUNTED(sends, Issend, (BUFFER(const), PEER, MPI_Request *r), buf, count, type, peer, tag, comm, r)
COUNTED(receives, Irecv, (BUFFER(), PEER, MPI_Request *r), buf, count, type, peer, tag, comm, r)
COUNTED(allreduces, Iallreduce, (const void *in, BUFFER(), MPI_Op op, MPI_Comm comm,
        MPI_Request *r), in, buf, count, type, op, comm, r)
COUNTED(allreduces, Ireduce_scatter, (const void *in, void *buf, const int *counts,
        MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request *r),
        in, buf, counts, type, op, comm, r)
COUNTED(allreduces, Iallgatherv, (BUFFER(const), void *all, const int *counts, const int *firsts,
        MPI_Datatype as, MPI_Comm comm, MPI_Request *r),
        buf, count, type, all, counts, firsts, as, comm, r)
COUNTED(others, Win_allocate_shared, (MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm,
        void *base, MPI_Win *window), bytes, unit, info, comm, base, window)
COUNTED(others, Win_free, (MPI_Win *window), window)
COUNTED(others, Isend, (BUFFER(const), PEER, MPI_Request *r), buf, count, type, peer, tag, comm, r)
COUNTED(others, Send, (BUFFER(const), PEER), buf, count, type, peer, tag, comm)
COUNTED(others, Recv, (BUFFER(), PEER, MPI_Status *s), buf, count, type, peer, tag, comm, s)
COUNTED(others, Allreduce, (const void *in, BUFFER(), MPI_Op op, MPI_Comm comm),
        in, buf, count, type, op, comm)
COUNTED(others, Allgather, (BUFFER(const), void *all, int each, MPI_Datatype as, MPI_Comm comm),
        buf, count, type, all, each, as, comm)
COUNTED(others, Bcast, (BUFFER(), int root, MPI_Comm comm), buf, count, type, root, comm)
COUNTED(others, Barrier, (MPI_Comm comm), comm)
COUNTED(others, Ibarrier, (MPI_Comm comm, MPI_Request *r), comm, r)
COUNTED(others, Comm_split, (MPI_Comm comm, int colour, int key, MPI_Comm *part),
        comm, colour, key, part)
COUNTED(others, Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part),
        comm, type, key, info, part)
COUNTED(others, Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *part),
        comm, group, tag, part)
COUNTED(others, Comm_free, (MPI_Comm *comm), comm)
// clang-format on
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static bool has_values(size_t count, int ranks, int first_share, int shares)
{
    return shares &&
           (first_share + shares > ranks || algorithm_share(count, ranks, first_share).count);
}

static void expect_collective(const struct stage *stage, int index, struct mpi_calls *expected)
{
    const struct collective *collective = &stage->tables.collectives.items[index];
    const struct algorithm *algorithm = collective->algorithm;
    int ranks = collectives_ranks(&stage->tables.collectives, index);
    if (ranks == 1)
        return;
    /* The buffers are shorter than a piece, and on one host `node` calls no MPI. */
    expected->allreduces += algorithm->method == METHOD_MPI;
    int rank = comm_rank(stage->groups[collective->group]);
    for (int i = 0; algorithm->hop && i < algorithm->hop_count(ranks); i++) {
        struct hop hop = algorithm->hop(rank, ranks, i);
        expected->sends += has_values(collective->count, ranks, hop.out_first, hop.out_count);
        expected->receives += has_values(collective->count, ranks, hop.in_first, hop.in_count);
    }
}

static struct mpi_calls expect_step(const struct stage *stage)
{
    struct mpi_calls expected = {0};
    const struct channel *channels = stage->tables.wiring.channels;
    for (int i = 0; i < stage->actions.count; i++) {
        const struct action *action = &stage->actions.actions[i];
        if (action->type == ACTION_SEND)
            expected.sends += (size_t)channels[action->channel].tensor_count;
        if (action->type == ACTION_POST_RECEIVE)
            expected.receives += (size_t)channels[action->channel].tensor_count;
        if (action->type == ACTION_START_COLLECTIVE)
            expect_collective(stage, action->collective, &expected);
        for (int c = 0; action->type == ACTION_GATHER && c < stage->tables.collectives.count; c++)
            if (collectives_is_gather_of(&stage->tables.collectives, c, stage->partition))
                expect_collective(stage, c, &expected);
    }
    /* From the programs that the verifier and the simulator follow, and not the stage's own. */
    for (int c = 0; c < stage->memory.chunk_count; c++) {
        const struct program *program = &stage->tables.programs[stage->memory.chunks[c].index];
        for (int i = 0; i < program->instruction_count; i++)
            if (program->instructions[i].type == INSTRUCTION_START)
                expect_collective(stage, program->instructions[i].collective, &expected);
    }
    return expected;
}

/* The last rank asks to stop in the second step, and the first for a checkpoint in the third. */
static void check_steps(struct stage *stage, struct feed *feed)
{
    const struct comm *world = stage->execution.world;
    int batch = stage->execution.recipe->batch;
    struct mpi_calls expected = expect_step(stage);
    assert_true(expected.sends > 0);
    for (int step = 0; step < 3; step++) {
        struct selection all = {.split = SPLIT_TRAIN, .samples = batch, .training = true};
        calls = (struct mpi_calls){0};
        struct step_spec spec = {.exchange = feed_select(feed, &all),
                                 .samples = batch,
                                 .training = true,
                                 .step = step,
                                 .checked = feed,
                                 .stop = step == 1 && comm_rank(world) == comm_size(world) - 1,
                                 .checkpoint = step == 2 && comm_rank(world) == 0};
        struct step_result result = step_run(stage, &spec);
        assert_memory_equal(&calls, &expected, sizeof calls);
        assert_int_equal(result.stop, step == 1);
        assert_int_equal(result.checkpoint, step == 2);
        assert_false(result.bad_samples);
    }
}

static int run_rank(const char *path)
{
    struct error err;
    struct database *db = database_open(path, &err);
    int64_t id = 0;
    assert_ok(db && find_plan(db, 0, &id, &err), &err);
    struct search search;
    struct graph graph;
    struct plan plan;
    load_search(db, find_search_of(db, id), &search);
    load_model(db, search.model_id, &search.recipe, &graph);
    load_plan(db, id, &graph, &plan);
    assert_ok(database_check(db, &err), &err);
    database_close(db);

    struct comm *world = comm_start();
    struct execution execution = {.graph = &graph,
                                  .recipe = &search.recipe,
                                  .plan = &plan,
                                  .world = world,
                                  .synchronous_sends = true};
    struct feed *feed = feed_open(&execution, NULL, USE_TRAIN, &err);
    assert_ok(feed, &err);
    struct stage stage;
    assert_ok(stage_create(&stage, &execution, NULL, 0, &err), &err);
    check_steps(&stage, feed);
    stage_destroy(&stage);
    feed_close(feed);
    comm_stop(world);
    plan_free(&plan);
    graph_free(&graph);
    free(search.links);
    return 0;
}

static void check_plan(const char *model, const char *options)
{
    command_ok("hpf-tune \"$F/%s.json\"" PINNED
               " -o step.db --batch 8 --oversubscribe --partitions 2 "
               "--replicas 2 --micro-batches 2 --threads 1 %s",
               model, options);
    command_run_self(4, "OMP_NUM_THREADS=1", "step.db");
}

static void a_step_makes_the_calls_of_its_lists_and_no_others(void **state)
{
    (void)state;
    check_plan("tangled",
               "--norm-group 2 --schedule zb-v --recompute all --shard on --allreduce mpi");
    check_plan("tagger", "--schedule 1f1b --shard off --allreduce halving");
    check_plan("tagger", "--schedule 1f1b --shard on --allreduce node");
}

/* A function that hpf uses and this program does not define would escape the count. */
static void every_function_that_communicates_is_counted(void **state)
{
    (void)state;
    const char *uncounted =
        command_ok("nm -u /proc/%d/exe | grep -o '\\bMPI_[A-Za-z_]*' | LC_ALL=C sort | xargs",
                   getpid())
            .out;
    assert_string_equal(uncounted,
                        "MPI_Abort MPI_Comm_group MPI_Comm_rank MPI_Comm_size MPI_Finalize "
                        "MPI_Get_library_version MPI_Group_free MPI_Group_incl "
                        "MPI_Init_thread MPI_Iprobe MPI_Test MPI_Testall "
                        "MPI_Win_shared_query\n");
}

/* The first partition starts the two ties of a shared layer in the other order. */
static void stored_lists_that_disagree_do_not_run(void **state)
{
    (void)state;
    command_ok("hpf-tune \"$F/tangled.json\"" PINNED
               " -o order.db --batch 8 --oversubscribe --partitions 2 "
               "--replicas 1 --threads 1 --schedule zb-v --cuts dense_2,dense_3,dense_4");
    change_database("order.db", "UPDATE plan_action SET channel = 3 - channel "
                                "WHERE partition = 0 AND letter = 'C' AND channel IN (1, 2)");
    assert_outcome(command_run("hpf-run order.db"), 1,
                   "partition 0 starts collective 2 before collective 1, and partition 1 after it");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_rank(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_makes_the_calls_of_its_lists_and_no_others),
        cmocka_unit_test(every_function_that_communicates_is_counted),
        cmocka_unit_test(stored_lists_that_disagree_do_not_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
