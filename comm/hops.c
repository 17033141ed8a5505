/* Runs a pattern of hops over point-to-point messages, a segment at a time. */
#include "base/numbers.h"
#include "comm/running.h"

static void begin(struct running *running)
{
    const struct comm *group = running->group;
    int shares = algorithm_shares(running->algorithm->kind, group->size);
    running->hops = (struct hop_sequence){
        .pattern = running->algorithm,
        .rank = group->rank,
        .ranks = group->size,
        .values = running->buffer,
        .share_values = algorithm_share(running->buffer.count, shares, 0).count};
}

static size_t share_start(const struct hop_sequence *hops, int share)
{
    size_t count = hops->values.count;
    int shares = algorithm_shares(hops->pattern->kind, hops->ranks);
    size_t laps = (size_t)(share / shares);
    return laps * count + MIN((size_t)(share % shares) * hops->share_values, count);
}

/* What has not been sent or received yet of so many shares. */
static struct value_range rest_of(const struct hop_sequence *hops, int first, int count)
{
    size_t end = share_start(hops, first + count);
    size_t start = MIN(share_start(hops, first) + hops->done, end);
    return (struct value_range){.first = start, .count = end - start};
}

static int peer_of(const struct hop_sequence *hops, int rank)
{
    return hops->peers ? hops->peers[rank] : rank;
}

static void post_receive(struct running *running, const struct hop *hop, struct value_range segment)
{
    struct hop_sequence *hops = &running->hops;
    void *address = hop->adds ? NULL : strided_address(&hops->values, segment);
    if (!address) {
        address = running->scratch;
        hops->arriving = segment;
        hops->move = hop->adds ? MOVE_ADD : MOVE_UNPACK;
    }
    MPI_Irecv(address, (int)segment.count, hops->values.type, peer_of(hops, hop->from),
              running->tag, running->group->handle, &running->requests[0]);
}

static void post_send(struct running *running, const struct hop *hop, struct value_range segment)
{
    const struct hop_sequence *hops = &running->hops;
    void *address = strided_address(&hops->values, segment);
    if (!address) {
        address = running->scratch + hops->arriving.count * hops->values.value_bytes;
        strided_move(&hops->values, segment, address, MOVE_PACK);
    }
    (running->synchronous ? MPI_Issend : MPI_Isend)(address, (int)segment.count, hops->values.type,
                                                    peer_of(hops, hop->to), running->tag,
                                                    running->group->handle, &running->requests[1]);
}

static void post_segment(struct running *running)
{
    struct hop_sequence *hops = &running->hops;
    struct hop hop = hops->pattern->hop(hops->rank, hops->ranks, hops->index);
    struct value_range in = rest_of(hops, hop.in_first, hop.in_count);
    struct value_range out = rest_of(hops, hop.out_first, hop.out_count);
    bool is_last = MAX(in.count, out.count) <= SEGMENT_VALUES;
    hops->index += is_last;
    hops->done = is_last ? 0 : hops->done + SEGMENT_VALUES;
    in.count = MIN(in.count, SEGMENT_VALUES);
    out.count = MIN(out.count, SEGMENT_VALUES);
    if (in.count)
        post_receive(running, &hop, in);
    if (out.count)
        post_send(running, &hop, out);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): a later call tests the requests
static enum advance advance(struct running *running)
{
    struct hop_sequence *hops = &running->hops;
    int done = 0;
    MPI_Testall(2, running->requests, &done, MPI_STATUSES_IGNORE);
    if (!done)
        return ADVANCE_BLOCKED;
    strided_move(&hops->values, hops->arriving, running->scratch, hops->move);
    hops->arriving.count = 0;
    if (hops->index == hops->pattern->hop_count(hops->ranks))
        return ADVANCE_FINISHED;
    post_segment(running);
    return ADVANCE_MOVED;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

const struct method hops_method = {.begin = begin, .advance = advance};
