/* The node-aware algorithm. The buffer is cut into a slice for each rank of the smallest host, and
 * on every host the rank with a slice's number looks after it.
 *
 *     scatter   through the window, each slice gets the sum of its host
 *     across    the ranks that have the same slice sum it over the network
 *     gather    through the window, every rank gets every slice
 *
 * A slice of an allreduce is one run of values. For the other kinds it is the shares of the ranks
 * that look after it, so that a reduce-scatter ends halfway across, and an allgather begins there.
 * That takes regular hosts. On others, the first is an allreduce and the second uses no window. */
#include "base/numbers.h"
#include "comm/running.h"

static struct strided slice_of(const struct running *running, int slice)
{
    return strided_part(&running->buffer, running->slice_run, running->group->window->slices,
                        slice);
}

static void begin_across(struct running *running, enum collective_kind kind)
{
    const struct shared_window *window = running->group->window;
    if (window->hosts == 1 || window->local->rank >= window->slices)
        return;
    struct strided slice = slice_of(running, window->local->rank);
    size_t bytes = running->buffer.count * running->buffer.value_bytes;
    running->hops = (struct hop_sequence){
        .pattern = algorithm_across_hosts(kind, window->hosts, bytes),
        .peers = window->peers,
        .rank = window->host,
        .ranks = window->hosts,
        .values = slice,
        .share_values = kind == COLLECTIVE_ALLREDUCE
                            ? algorithm_share(slice.count, window->hosts, 0).count
                            : running->slice_run};
}

static void begin(struct running *running)
{
    const struct shared_window *window = running->group->window;
    size_t count = running->buffer.count;
    int ranks = running->group->size;
    enum collective_kind kind = running->algorithm->kind;
    if (kind == COLLECTIVE_ALLGATHER && !window->regular) {
        hops_method.begin(running);
        running->hops.pattern = algorithm_find(kind, "halving");
        running->phase = running->last_phase = NODE_ACROSS;
        return;
    }
    if (!window->regular)
        kind = COLLECTIVE_ALLREDUCE;
    running->slice_run =
        algorithm_share(count, kind == COLLECTIVE_ALLREDUCE ? window->slices : ranks, 0).count;
    running->phase = kind == COLLECTIVE_ALLGATHER ? NODE_ACROSS : NODE_SCATTER;
    running->last_phase = kind == COLLECTIVE_REDUCE_SCATTER ? NODE_ACROSS : NODE_GATHER;
    if (kind == COLLECTIVE_ALLREDUCE && window->hosts == 1 &&
        algorithm_sums_at_once(ranks, count * running->buffer.value_bytes))
        running->phase = running->last_phase = NODE_AT_ONCE;
    if (running->phase != NODE_ACROSS)
        running_take_turn(running, TURN_SCATTER);
    if (running->last_phase == NODE_GATHER)
        running_take_turn(running, TURN_GATHER);
    begin_across(running, kind);
}

/* How much of each slice a round moves. */
static size_t round_values(const struct running *running)
{
    size_t most =
        WINDOW_SLOT_BYTES / running->buffer.value_bytes / (size_t)running->group->window->slices;
    return most > SHARE_ALIGNMENT ? most - most % SHARE_ALIGNMENT : most;
}

/* Moves this round's part of a slice. False if there is none, nor of any later slice. */
static bool move_slice(const struct running *running, int slice, char *packed,
                       enum strided_move move)
{
    if (slice >= running->group->window->slices)
        return false;
    struct strided values = slice_of(running, slice);
    if (values.count <= running->done)
        return false;
    struct value_range range = {.first = running->done,
                                .count = MIN(values.count - running->done, round_values(running))};
    strided_move_share(&values, range, packed, move);
    return true;
}

static void at_once_write(const struct running *running, const struct shared_window *window)
{
    strided_move_share(&running->buffer, (struct value_range){.count = running->buffer.count},
                       window_slot(window, AREA_SCATTER, window->local->rank), MOVE_PACK);
}

static void at_once_read(const struct running *running, const struct shared_window *window)
{
    for (int rank = 0; rank < window->local->size; rank++)
        strided_move_share(&running->buffer, (struct value_range){.count = running->buffer.count},
                           window_slot(window, AREA_SCATTER, rank), rank ? MOVE_ADD : MOVE_UNPACK);
}

/* A slot has a place for each slice. */
static char *scatter_place(const struct running *running, int rank, int slice)
{
    return window_slot(running->group->window, AREA_SCATTER, rank) +
           (size_t)slice * round_values(running) * running->buffer.value_bytes;
}

static void scatter_write(const struct running *running, const struct shared_window *window)
{
    int own = window->local->rank;
    for (int slice = 0; slice < window->slices; slice++)
        if (slice != own &&
            !move_slice(running, slice, scatter_place(running, own, slice), MOVE_PACK))
            return;
}

static void scatter_read(const struct running *running, const struct shared_window *window)
{
    int own = window->local->rank;
    for (int rank = 0; own < window->slices && rank < window->local->size; rank++)
        if (rank != own && !move_slice(running, own, scatter_place(running, rank, own), MOVE_ADD))
            return;
}

static void gather_write(const struct running *running, const struct shared_window *window)
{
    int own = window->local->rank;
    move_slice(running, own, window_slot(window, AREA_GATHER, own), MOVE_PACK);
}

static void gather_read(const struct running *running, const struct shared_window *window)
{
    for (int slice = 0; slice < window->slices; slice++)
        if (slice != window->local->rank &&
            !move_slice(running, slice, window_slot(window, AREA_GATHER, slice), MOVE_UNPACK))
            return;
}

static const struct window_phase {
    enum window_area area;
    enum turn turn;
    void (*write)(const struct running *running, const struct shared_window *window);
    void (*read)(const struct running *running, const struct shared_window *window);
} window_phases[] = {
    [NODE_AT_ONCE] = {AREA_SCATTER, TURN_SCATTER, at_once_write, at_once_read},
    [NODE_SCATTER] = {AREA_SCATTER, TURN_SCATTER, scatter_write, scatter_read},
    [NODE_GATHER] = {AREA_GATHER, TURN_GATHER, gather_write, gather_read},
};

static void move_round(const struct running *running,
                       void (*move)(const struct running *running,
                                    const struct shared_window *window))
{
    const struct shared_window *window = running->group->window;
    size_t values = MIN(running->buffer.count, round_values(running) * (size_t)window->slices);
    if (!strided_threads_pay_off(values * running->buffer.value_bytes)) {
        move(running, window);
        return;
    }
#pragma omp parallel
    move(running, window);
}

static enum advance advance_at_window(struct running *running)
{
    const struct window_phase *phase = &window_phases[running->phase];
    struct shared_window *window = running->group->window;
    if (window->local->size == 1)
        return ADVANCE_FINISHED;
    if (!running_has_turn(running, phase->turn))
        return ADVANCE_BLOCKED;
    if (!running->pending) {
        move_round(running, phase->write);
        window_publish(window, phase->area);
        running->pending = true;
        return ADVANCE_MOVED;
    }
    if (!window_all_published(window, phase->area))
        return ADVANCE_BLOCKED;
    move_round(running, phase->read);
    window_end_round(window, phase->area);
    running->pending = false;
    running->done += round_values(running);
    if (running->phase != NODE_AT_ONCE && running->done < slice_of(running, 0).count)
        return ADVANCE_MOVED;
    running->done = 0;
    running->group->served[phase->turn]++;
    return ADVANCE_FINISHED;
}

static enum advance advance(struct running *running)
{
    enum advance result = ADVANCE_FINISHED;
    if (running->phase != NODE_ACROSS)
        result = advance_at_window(running);
    else if (running->hops.values.count)
        result = hops_method.advance(running);
    if (result != ADVANCE_FINISHED || running->phase == running->last_phase)
        return result;
    running->phase++;
    return ADVANCE_MOVED;
}

const struct method node_method = {.begin = begin, .advance = advance};
