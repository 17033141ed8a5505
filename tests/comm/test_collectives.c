/* Every algorithm of every kind, on real ranks. This program runs itself under mpirun, and stands
 * in for the MPI functions that tell it which ranks share a host. */
#include "base/numbers.h"
#include "comm/collective_queue.h"
#include "tests/cli/commands.h"

#include <mpi.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

enum { RANKS = 9, UNTOUCHED = 0x5a };

static const char *host_names; /* a letter for each rank */
static enum { ROOM_ENOUGH, ROOM_NONE, ROOM_TAKEN_MEANWHILE } room;
static int own_rank;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libraries differ in them
int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part)
{
    (void)type;
    (void)info;
    return PMPI_Comm_split(comm, host_names[own_rank], key, part);
}

int statvfs(const char *path, struct statvfs *disk)
{
    (void)path;
    bool is_full = room == ROOM_NONE && host_names[own_rank] == 'b';
    *disk = (struct statvfs){.f_frsize = MIB, .f_blocks = GIB, .f_bavail = is_full ? 1 : GIB};
    return 0;
}

/* Pages past a file's end raise SIGBUS, as do those for which its file system has no room. */
int MPI_Win_shared_query(MPI_Win window, int rank, MPI_Aint *bytes, int *unit, void *base)
{
    int result = PMPI_Win_shared_query(window, rank, bytes, unit, base);
    if (room == ROOM_TAKEN_MEANWHILE && own_rank == 3)
        *(void **)base = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                              memfd_create("empty", 0), 0);
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static size_t value_bytes(const struct collective_call *call)
{
    return call->doubles ? sizeof(double) : sizeof(float);
}

/* Sums of these are rounded, and so show the order of the additions. */
static double term(int rank, size_t i)
{
    return (float)((double)(i % 1009 + 1) / 7 + 1000.0 / 3 * rank);
}

static struct collective_call filled(struct collective_call call)
{
    struct error err;
    assert_ok(collective_prepare(call, &err), &err);
    call.values = heap_zeroed(call.count, value_bytes(&call));
    for (size_t i = 0; i < call.count; i++)
        if (call.doubles)
            ((double *)call.values)[i] = term(comm_rank(call.group), i);
        else
            ((float *)call.values)[i] = (float)term(comm_rank(call.group), i);
    return call;
}

static void check_and_free(struct collective_call call)
{
    enum collective_kind kind = call.algorithm->kind;
    int ranks = comm_size(call.group);
    for (int owner = 0; owner < ranks; owner++) {
        struct share share = algorithm_share(call.count, ranks, owner);
        if (kind == COLLECTIVE_REDUCE_SCATTER && owner != comm_rank(call.group))
            continue;
        for (size_t i = share.first; i < share.first + share.count; i++) {
            double expected = 0;
            for (int rank = 0; rank < ranks; rank++)
                expected += kind != COLLECTIVE_ALLGATHER || rank == owner ? term(rank, i) : 0;
            double found = call.doubles ? ((double *)call.values)[i] : ((float *)call.values)[i];
            if (!(fabs(found - expected) <= expected * (call.doubles ? 1e-15 : 1e-6)))
                fail_msg("%s %s of %zu on hosts %s: value %zu is %g, not %g", call.algorithm->name,
                         collective_kind_names[kind], call.count, host_names, i, found, expected);
        }
    }
    uint64_t hash = text_hash_bytes(TEXT_HASH_START, call.values, call.count * value_bytes(&call));
    uint64_t first = hash;
    comm_broadcast(call.group, &first, sizeof first);
    assert_true(kind == COLLECTIVE_REDUCE_SCATTER || hash == first);
    free(call.values);
}

/* With no more scratch than the algorithm asks for. An urgent call takes the first part of it. */
static void check_alone(struct collective_call call)
{
    call = filled(call);
    size_t bytes = value_bytes(&call) *
                   call.algorithm->scratch_values(MAX(comm_size(call.group), 2), call.count);
    char *scratch = NEW(char, COLLECTIVES_IN_FLIGHT *bytes);
    char *beyond = scratch + (call.urgent ? 1 : 2) * bytes;
    memset(beyond, UNTOUCHED, bytes);
    struct collective_queue *queue =
        collective_queue_create(1, scratch, COLLECTIVES_IN_FLIGHT * bytes, true);
    collective_start(queue, 0, call);
    collective_wait(queue, 0);
    assert_true(beyond[0] == UNTOUCHED && memcmp(beyond, beyond + 1, bytes - 1) == 0);
    collective_queue_destroy(queue);
    free(scratch);
    check_and_free(call);
}

static void check_lengths(struct comm *group, const struct algorithm *algorithm, bool is_long)
{
    const size_t counts[] = {1, 37, 150, 5003, 2 * SEGMENT_VALUES + 77};
    for (int i = 0; i < COUNT_OF(counts) - !is_long; i++)
        check_alone((struct collective_call){.algorithm = algorithm,
                                             .group = group,
                                             .count = counts[i],
                                             .doubles = i % 2,
                                             .urgent = i < 2});
}

/* More calls than places, of all algorithms, and among them urgent ones. The first rank starts the
 * ordinary ones only when it has the urgent ones' results. */
static void check_together(struct comm *group)
{
    enum { ORDINARY = 2 * ALGORITHM_COUNT * COLLECTIVE_HALO };
    enum { CALLS = ORDINARY + ALGORITHM_COUNT };
    struct collective_call calls[CALLS];
    for (int c = 0; c < CALLS; c++)
        calls[c] = filled((struct collective_call){
            .algorithm = algorithm_at(c < ORDINARY ? c % COLLECTIVE_HALO : 0,
                                      c < ORDINARY ? c / 6 : c - ORDINARY),
            .group = group,
            .count = c < ORDINARY && c % 2 ? 40000 : 100 + (size_t)c,
            .urgent = c >= ORDINARY});
    size_t bytes = COLLECTIVES_IN_FLIGHT * sizeof(float) * 80000;
    char *scratch = NEW(char, bytes);
    struct collective_queue *queue = collective_queue_create(CALLS, scratch, bytes, true);
    for (int c = comm_rank(group) ? 0 : ORDINARY; c < CALLS; c++) {
        collective_start(queue, c, calls[c]);
        collective_poll(queue);
    }
    for (int c = ORDINARY; c < CALLS; c++)
        collective_wait(queue, c);
    for (int c = 0; comm_rank(group) == 0 && c < ORDINARY; c++)
        collective_start(queue, c, calls[c]);
    for (int c = ORDINARY - 1; c >= 0; c--)
        collective_wait(queue, c);
    for (int c = 0; c < CALLS; c++)
        check_and_free(calls[c]);
    collective_queue_destroy(queue);
    free(scratch);
}

static struct comm *group_on(const struct comm *world, const char *hosts)
{
    comm_rest(world);
    host_names = hosts;
    return comm_split(world, own_rank < (int)strlen(hosts) ? 0 : -1, own_rank);
}

static void check_hosts(const struct comm *world, const char *hosts, bool only_node, bool is_long)
{
    struct comm *group = group_on(world, hosts);
    for (enum collective_kind kind = 0; group && kind < COLLECTIVE_HALO; kind++)
        for (int a = 0; a < ALGORITHM_COUNT; a++)
            if (!only_node || algorithm_at(kind, a)->method == METHOD_NODE)
                check_lengths(group, algorithm_at(kind, a), is_long);
    if (group && is_long)
        check_together(group);
    comm_free(group);
}

static void check_refusal(const struct comm *world)
{
    struct comm *group = group_on(world, "aabb");
    struct error err;
    struct collective_call call = {.algorithm = algorithm_find(COLLECTIVE_ALLREDUCE, "node"),
                                   .group = group};
    if (group)
        assert_refused(collective_prepare(call, &err), &err,
                       "/dev/shm has no room for the 1.01 MiB");
    comm_free(group);
}

static int run_rank(const char *what)
{
    static const char *const several[] = {"abc",      "aabb",    "aaabbbccc", "aabbccdd", "ababab",
                                          "aaaabbbc", "aaabbcc", "abbbb",     "aabbcc"};
    struct comm *world = comm_start();
    own_rank = comm_rank(world);
    omp_set_num_threads(1 + own_rank % 3); /* which share the copies and sums */
    for (int ranks = 1; text_equal(what, "one") && ranks <= RANKS; ranks++)
        check_hosts(world, &"aaaaaaaaa"[RANKS - ranks], false, ranks == 2 || ranks == 3);
    for (int i = 0; text_equal(what, "several") && i < COUNT_OF(several); i++)
        check_hosts(world, several[i], true, i >= 6);
    for (room = ROOM_NONE; text_equal(what, "full") && room <= ROOM_TAKEN_MEANWHILE; room++)
        check_refusal(world);
    comm_rest(world);
    comm_stop(world);
    return 0;
}

static void every_algorithm_works_on_one_to_nine_ranks(void **state)
{
    (void)state;
    command_run_self(RANKS, "", "one");
}

static void hosts_may_have_any_of_the_ranks(void **state)
{
    (void)state;
    command_run_self(RANKS, "", "several");
}

static void a_host_without_shared_memory_is_an_error_on_every_rank(void **state)
{
    (void)state;
    command_run_self(4, "", "full");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_rank(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_algorithm_works_on_one_to_nine_ranks),
        cmocka_unit_test(hosts_may_have_any_of_the_ranks),
        cmocka_unit_test(a_host_without_shared_memory_is_an_error_on_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
