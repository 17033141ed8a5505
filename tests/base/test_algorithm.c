/* Runs each pattern of hops for all ranks at once, with one number for each share. */
#include "base/algorithm.h"
#include "base/heap.h"
#include "tests/testing.h"

#include <stdlib.h>

enum { MOST_RANKS = 60 };

/* A value has a bit for each rank whose term it holds. Returns the most shares that one sent. */
static int run_hop(const struct algorithm *algorithm, int ranks, int index, uint64_t *values)
{
    uint64_t *before = COPY(values, ranks * ranks);
    int most = 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct hop own = algorithm->hop(rank, ranks, index);
        if (own.out_count)
            assert_int_equal(algorithm->hop(own.to, ranks, index).in_count, own.out_count);
        most = own.out_count > most ? own.out_count : most;
        if (!own.in_count)
            continue;
        struct hop other = algorithm->hop(own.from, ranks, index);
        assert_int_equal(other.to, rank);
        assert_int_equal(other.out_first, own.in_first);
        assert_int_equal(other.out_count, own.in_count);
        for (int i = own.in_first; i < own.in_first + own.in_count; i++) {
            uint64_t *in = &values[rank * ranks + i % ranks];
            uint64_t out = before[own.from * ranks + i % ranks];
            assert_false(own.adds && (*in & out));
            *in = own.adds ? *in | out : out;
        }
    }
    free(before);
    return most;
}

/* Returns how many shares its hops took to send. */
static int check_pattern(const struct algorithm *algorithm, int ranks)
{
    uint64_t *values = NEW(uint64_t, ranks * ranks);
    for (int i = 0; i < ranks * ranks; i++)
        values[i] = (uint64_t)1 << i / ranks;
    int sent = 0;
    for (int index = 0; index < algorithm->hop_count(ranks); index++)
        sent += run_hop(algorithm, ranks, index, values);
    for (int i = 0; i < ranks * ranks; i++)
        if (algorithm->kind == COLLECTIVE_ALLGATHER)
            assert_int_equal(values[i], (uint64_t)1 << i % ranks);
        else if (algorithm->kind == COLLECTIVE_ALLREDUCE || i / ranks == i % ranks)
            assert_int_equal(values[i], ((uint64_t)1 << ranks) - 1);
    free(values);
    return sent;
}

static void every_pattern_delivers_every_term_once(void **state)
{
    (void)state;
    for (enum collective_kind kind = 0; kind < COLLECTIVE_HALO; kind++)
        for (int ranks = 2; ranks <= MOST_RANKS; ranks++) {
            int least = (kind == COLLECTIVE_ALLREDUCE ? 2 : 1) * (ranks - 1);
            assert_int_equal(check_pattern(algorithm_find(kind, "ring"), ranks), least);
            assert_int_equal(check_pattern(algorithm_find(kind, "halving"), ranks), least);
            check_pattern(algorithm_find(kind, "doubling"), ranks);
        }
}

static void halving_sends_its_longest_messages_within_a_host(void **state)
{
    (void)state;
    const struct algorithm *halving = algorithm_find(COLLECTIVE_ALLREDUCE, "halving");
    for (int rank = 0; rank < 3 * 8; rank++)
        for (int index = 0; index < 3; index++)
            assert_int_equal(halving->hop(rank, 3 * 8, index).to / 8, rank / 8);
}

static void shares_cover_the_buffer_in_order(void **state)
{
    (void)state;
    for (int ranks = 1; ranks <= 9; ranks++)
        for (size_t count = 1; count < 400; count++) {
            size_t end = 0;
            for (int rank = 0; rank < ranks; rank++) {
                struct share share = algorithm_share(count, ranks, rank);
                assert_int_equal(share.first, end);
                assert_true(share.first % SHARE_ALIGNMENT == 0 || share.count == 0);
                assert_true(share.count <= count / (size_t)ranks + SHARE_ALIGNMENT);
                end += share.count;
            }
            assert_int_equal(end, count);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pattern_delivers_every_term_once),
        cmocka_unit_test(halving_sends_its_longest_messages_within_a_host),
        cmocka_unit_test(shares_cover_the_buffer_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
