/* The algorithms of collectives, as patterns of messages. comm/ runs a pattern, schedule/ reserves
 * its memory and planner/ prices it, so it lies below all three and calls no MPI.
 *
 * Every algorithm takes any number of ranks, gives all of them the same bits, and adds in an order
 * that depends only on the buffer's length and on which ranks share a host. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* All work in place, on a buffer that has the same length on every rank. */
enum collective_kind {
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_REDUCE_SCATTER, /* each rank gets the sums of its share; the rest is undefined */
    COLLECTIVE_ALLGATHER,      /* each rank gives its share, and gets all the others */
    COLLECTIVE_HALO,           /* each rank gives a share to either neighbour, and gets theirs */
    COLLECTIVE_KIND_COUNT
};

/* The shares of a halo exchange. The first rank and the last keep one that they would get. */
enum { HALO_TO_PREVIOUS, HALO_TO_NEXT, HALO_FROM_PREVIOUS, HALO_FROM_NEXT, HALO_SHARES };

extern const char *const collective_kind_names[COLLECTIVE_KIND_COUNT];

enum {
    ALGORITHM_COUNT = 5, /* of each kind */
    /* A rank has so many collectives under way at most, of which one is urgent. */
    COLLECTIVES_IN_FLIGHT = 9,
    /* Longer messages go in segments, which bounds the scratch. */
    SEGMENT_VALUES = 128 * 1024,
    SHARE_ALIGNMENT = 16, /* values */
    /* What a rank puts into its host's window at a time, and its whole part of the window. */
    WINDOW_SLOT_BYTES = 128 * 1024,
    WINDOW_BYTES = 4 * WINDOW_SLOT_BYTES + 4096,
};

/* The range of a buffer that a rank owns, under every algorithm. Shares follow each other in the
 * order of the ranks, and have one length, which is a multiple of SHARE_ALIGNMENT. The buffer's end
 * cuts the last ones short, or leaves them empty. */
struct share {
    size_t first, count;
};
struct share algorithm_share(size_t count, int ranks, int rank);

/* How many shares a buffer has: one for each rank, except in a halo exchange. */
static inline int algorithm_shares(enum collective_kind kind, int ranks)
{
    return kind == COLLECTIVE_HALO ? HALO_SHARES : ranks;
}

/* The longest buffer that all algorithms are made for: a segment for each rank, within MPI's ints.
 */
size_t algorithm_bucket_values(int ranks);

/* One rank's send and receive in one round. Ranges count shares, and may wrap around the end. */
struct hop {
    int to, from;
    int out_first, out_count, in_first, in_count;
    bool adds; /* what arrives is added to its range, and otherwise replaces it */
};

enum algorithm_method { METHOD_HOPS, METHOD_MPI, METHOD_NODE };

/* The functions take two ranks or more. */
struct algorithm {
    const char *name;
    enum collective_kind kind;
    enum algorithm_method method;
    int (*hop_count)(int ranks); /* these two for METHOD_HOPS only */
    struct hop (*hop)(int rank, int ranks, int index);
    bool hops_alike; /* each run of ranks - 1 has the same peers and lengths */
    size_t (*scratch_values)(int ranks, size_t count); /* while it is in flight */
};

/* Only an allreduce, or a pattern of hops, may be longer than algorithm_bucket_values. */
bool algorithm_takes(const struct algorithm *algorithm, int ranks, size_t count);

/* NULL for an unknown name. */
const struct algorithm *algorithm_find(enum collective_kind kind, const char *name);
const struct algorithm *algorithm_at(enum collective_kind kind, int index);
int algorithm_index(const struct algorithm *algorithm);

/* What it takes on each rank besides its scratch: the window, or MPI's temporary copies. A group's
 * collectives share that, except that the urgent ones have their own. */
size_t algorithm_group_bytes(const struct algorithm *algorithm, size_t count, size_t value_bytes);

/* The choices within `node`: how the slices cross the network, and whether on a single host every
 * rank adds up the whole buffer, which saves a round of waiting. */
const struct algorithm *algorithm_across_hosts(enum collective_kind kind, int hosts, size_t bytes);
bool algorithm_sums_at_once(int ranks, size_t bytes);
