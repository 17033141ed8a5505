#include "base/algorithm.h"

#include "base/numbers.h"

#include <string.h>

const char *const collective_kind_names[COLLECTIVE_KIND_COUNT] = {"allreduce", "reduce_scatter",
                                                                  "allgather", "halo"};

struct share algorithm_share(size_t count, int ranks, int rank)
{
    size_t each = round_up(count, SHARE_ALIGNMENT * (size_t)ranks) / (size_t)ranks;
    size_t first = MIN(each * (size_t)rank, count);
    return (struct share){.first = first, .count = MIN(each, count - first)};
}

size_t algorithm_bucket_values(int ranks)
{
    return MIN(SEGMENT_VALUES * (size_t)ranks, GIB);
}

/* An allgather is a reduce-scatter played backwards, and an allreduce is one and then the other. */
static struct hop reversed(struct hop hop)
{
    return (struct hop){.to = hop.from,
                        .from = hop.to,
                        .out_first = hop.in_first,
                        .out_count = hop.in_count,
                        .in_first = hop.out_first,
                        .in_count = hop.out_count};
}

/* The ring: each share travels from neighbour to neighbour, and ends at its owner. */

static int ring_hops(int ranks)
{
    return ranks - 1;
}

static struct hop ring_scatter(int rank, int ranks, int index)
{
    return (struct hop){.to = (rank + 1) % ranks,
                        .from = (rank + ranks - 1) % ranks,
                        .out_first = (rank + ranks - 1 - index) % ranks,
                        .out_count = 1,
                        .in_first = (rank + ranks - 2 - index) % ranks,
                        .in_count = 1,
                        .adds = true};
}

static struct hop ring_gather(int rank, int ranks, int index)
{
    return reversed(ring_scatter(rank, ranks, ring_hops(ranks) - 1 - index));
}

static int ring_allreduce_hops(int ranks)
{
    return 2 * ring_hops(ranks);
}

static struct hop ring_allreduce(int rank, int ranks, int index)
{
    int half = ring_hops(ranks);
    return index < half ? ring_scatter(rank, ranks, index) : ring_gather(rank, ranks, index - half);
}

/* Recursive halving: a rank holds the shares from its own onwards, and in each hop hands the
 * further half to the rank that owns the first of those. Since the ranges wrap around, any number
 * of ranks sends as few values as the ring. */

static int floor_log2(int number)
{
    return ilogb(number);
}

static int halving_hops(int ranks)
{
    return floor_log2(2 * ranks - 1);
}

static struct hop halving_scatter(int rank, int ranks, int index)
{
    int held = divide_up(ranks, 1 << index);
    int kept = divide_up(held, 2);
    return (struct hop){.to = (rank + kept) % ranks,
                        .from = (rank + ranks - kept) % ranks,
                        .out_first = (rank + kept) % ranks,
                        .out_count = held - kept,
                        .in_first = rank,
                        .in_count = held - kept,
                        .adds = true};
}

static struct hop halving_gather(int rank, int ranks, int index)
{
    return reversed(halving_scatter(rank, ranks, halving_hops(ranks) - 1 - index));
}

static int halving_allreduce_hops(int ranks)
{
    return 2 * halving_hops(ranks);
}

/* The bits of a number below `power`, a power of two, in the opposite order. */
static int mirrored(int number, int power)
{
    int mirror = 0;
    for (int bit = 1; bit < power; bit *= 2)
        mirror = 2 * mirror + ((number & bit) != 0);
    return mirror;
}

/* An allreduce may give any share to any rank. So the ranks take places that send the longest
 * messages between neighbours, which are likely to share a host. */
static struct hop halving_allreduce(int rank, int ranks, int index)
{
    int power = ranks & -ranks;
    int odd = ranks / power;
    int place = mirrored(rank % power, power) * odd + rank / power;
    int half = halving_hops(ranks);
    struct hop hop = index < half ? halving_scatter(place, ranks, index)
                                  : halving_gather(place, ranks, index - half);
    hop.to = hop.to % odd * power + mirrored(hop.to / odd, power);
    hop.from = hop.from % odd * power + mirrored(hop.from / odd, power);
    return hop;
}

/* Recursive doubling: pairs exchange their whole sums, at twice the distance in each hop. That
 * takes a power of two, so some odd ranks first give their terms to the rank before them, and get
 * the result from it in the end. */

static int doubling_hops(int ranks)
{
    return floor_log2(ranks) + (ranks & (ranks - 1) ? 2 : 0);
}

static struct hop doubling_fold(int rank, int ranks, int spare)
{
    int count = rank < 2 * spare ? ranks : 0;
    return rank % 2 ? (struct hop){.to = rank - 1, .out_count = count, .adds = true}
                    : (struct hop){.from = rank + 1, .in_count = count, .adds = true};
}

static struct hop doubling_allreduce(int rank, int ranks, int index)
{
    int spare = ranks - (1 << floor_log2(ranks));
    if (spare && index == 0)
        return doubling_fold(rank, ranks, spare);
    if (spare && index == doubling_hops(ranks) - 1)
        return reversed(doubling_fold(rank, ranks, spare));
    if (rank < 2 * spare && rank % 2)
        return (struct hop){0};
    int place = (rank < 2 * spare ? rank / 2 : rank - spare) ^ (1 << (index - (spare > 0)));
    int peer = place < spare ? 2 * place : place + spare;
    return (struct hop){
        .to = peer, .from = peer, .out_count = ranks, .in_count = ranks, .adds = true};
}

/* Halos: even ranks meet their next neighbours first, and then their previous ones. */

static int halo_hops(int ranks)
{
    return MIN(ranks - 1, 2);
}

static struct hop halo_exchange(int rank, int ranks, int index)
{
    bool next = rank % 2 == index;
    int peer = next ? rank + 1 : rank - 1;
    int count = peer >= 0 && peer < ranks;
    return (struct hop){.to = peer,
                        .from = peer,
                        .out_first = HALO_TO_PREVIOUS + next,
                        .out_count = count,
                        .in_first = HALO_FROM_PREVIOUS + next,
                        .in_count = count};
}

static size_t no_scratch(int ranks, size_t count)
{
    (void)ranks, (void)count;
    return 0;
}

static size_t one_share(int ranks, size_t count)
{
    return MIN(algorithm_share(count, ranks, 0).count, SEGMENT_VALUES);
}

static size_t one_segment(int ranks, size_t count)
{
    (void)ranks;
    return MIN(count, SEGMENT_VALUES);
}

/* A segment that is not contiguous is packed before it is sent. */
static size_t two_segments(int ranks, size_t count)
{
    return 2 * one_segment(ranks, count);
}

/* MPI is told each share's start and length. */
static size_t two_ints_a_rank(int ranks, size_t count)
{
    (void)count;
    return 2 * (size_t)ranks;
}

#define ROW(of, title, scratch, ...)                                                               \
    {                                                                                              \
        .kind = COLLECTIVE_##of, .name = (title), .scratch_values = (scratch), __VA_ARGS__         \
    }
#define HOPS(count, each) .method = METHOD_HOPS, .hop_count = (count), .hop = (each)
#define HALO_ROW(title) ROW(HALO, title, no_scratch, HOPS(halo_hops, halo_exchange))

/* Doubling has no reduce-scatter shorter than its allreduce, and its allgather is halving's. There
 * is only one way to exchange halos. */
static const struct algorithm algorithms[COLLECTIVE_KIND_COUNT][ALGORITHM_COUNT] = {
    {ROW(ALLREDUCE, "ring", one_share, HOPS(ring_allreduce_hops, ring_allreduce),
         .hops_alike = true),
     ROW(ALLREDUCE, "halving", two_segments, HOPS(halving_allreduce_hops, halving_allreduce)),
     ROW(ALLREDUCE, "doubling", one_segment, HOPS(doubling_hops, doubling_allreduce)),
     ROW(ALLREDUCE, "node", two_segments, .method = METHOD_NODE),
     ROW(ALLREDUCE, "mpi", one_segment, .method = METHOD_MPI)},
    {ROW(REDUCE_SCATTER, "ring", one_share, HOPS(ring_hops, ring_scatter), .hops_alike = true),
     ROW(REDUCE_SCATTER, "halving", two_segments, HOPS(halving_hops, halving_scatter)),
     ROW(REDUCE_SCATTER, "doubling", one_segment, HOPS(doubling_hops, doubling_allreduce)),
     ROW(REDUCE_SCATTER, "node", two_segments, .method = METHOD_NODE),
     ROW(REDUCE_SCATTER, "mpi", two_ints_a_rank, .method = METHOD_MPI)},
    {ROW(ALLGATHER, "ring", one_share, HOPS(ring_hops, ring_gather), .hops_alike = true),
     ROW(ALLGATHER, "halving", two_segments, HOPS(halving_hops, halving_gather)),
     ROW(ALLGATHER, "doubling", two_segments, HOPS(halving_hops, halving_gather)),
     ROW(ALLGATHER, "node", two_segments, .method = METHOD_NODE),
     ROW(ALLGATHER, "mpi", two_ints_a_rank, .method = METHOD_MPI)},
    {HALO_ROW("ring"), HALO_ROW("halving"), HALO_ROW("doubling"), HALO_ROW("node"),
     HALO_ROW("mpi")},
};

bool algorithm_takes(const struct algorithm *algorithm, int ranks, size_t count)
{
    return algorithm->kind == COLLECTIVE_ALLREDUCE || algorithm->method == METHOD_HOPS ||
           count <= algorithm_bucket_values(ranks);
}

const struct algorithm *algorithm_at(enum collective_kind kind, int index)
{
    return &algorithms[kind][index];
}

int algorithm_index(const struct algorithm *algorithm)
{
    return (int)(algorithm - algorithms[algorithm->kind]);
}

const struct algorithm *algorithm_find(enum collective_kind kind, const char *name)
{
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        if (strcmp(algorithms[kind][i].name, name) == 0)
            return &algorithms[kind][i];
    return NULL;
}

size_t algorithm_group_bytes(const struct algorithm *algorithm, size_t count, size_t value_bytes)
{
    if (algorithm->method == METHOD_NODE)
        return WINDOW_BYTES;
    if (algorithm->method == METHOD_HOPS || algorithm->kind == COLLECTIVE_ALLGATHER)
        return 0;
    /* As Open MPI: one copy of what an allreduce is given, and two for a reduce-scatter. */
    return value_bytes *
           (algorithm->kind == COLLECTIVE_ALLREDUCE ? MIN(count, SEGMENT_VALUES) : 2 * count);
}

const struct algorithm *algorithm_across_hosts(enum collective_kind kind, int hosts, size_t bytes)
{
    /* A fast network carries about this much in the time of one hop's latency. */
    const size_t short_bytes = 16 * KIB;
    bool doubles = kind == COLLECTIVE_ALLREDUCE && (hosts == 2 || bytes <= short_bytes);
    return algorithm_find(kind, doubles ? "doubling" : "halving");
}

bool algorithm_sums_at_once(int ranks, size_t bytes)
{
    return (size_t)ranks * bytes <= 16 * KIB;
}
