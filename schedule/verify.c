#include "schedule/verify.h"

#include "schedule/messages.h"
#include "schedule/narrowing.h"
#include "schedule/turns.h"

#include <stdlib.h>

/* Micro-batches pass through everything in order, so progress is a count. */
struct progress_counts {
    int done[ACTION_TYPE_COUNT];
};

struct verifier {
    const struct schedule *schedule;
    const struct wiring *wiring;
    const struct plan_tables *tables;
    struct progress_counts *chunks, *channels, *partitions;
    struct turns *turns;
    int *next_instruction; /* for each chunk, in its last micro-batch */
    const char *fault;
    int faulty_partition;
    struct action faulty_action;
};

static enum action_type first_backward(const struct schedule *schedule)
{
    return schedule->split ? ACTION_INPUT_GRADIENT : ACTION_BACKWARD;
}

static bool all_reached(const struct verifier *verifier, struct port port, enum action_type type,
                        int micro)
{
    for (int i = 0; i < port.count; i++)
        if (verifier->channels[port.channels[i]].done[type] <= micro)
            return false;
    return true;
}

static bool is_own_repeated(const struct verifier *verifier, int chunk, int collective)
{
    const struct collectives *collectives = &verifier->tables->collectives;
    if (collective < 0 || collective >= collectives->count ||
        !collectives->items[collective].repeats)
        return false;
    const struct rank_group *group = collectives_group(collectives, collective);
    return group->partition_count == 1 &&
           group->partitions[0] == verifier->schedule->partition_of[chunk];
}

/* A collective that repeats is among ranks that run one program, so it cannot deadlock. It must be
 * cleared, started and awaited within one pass and before the next one, and its buffer left alone
 * while it is under way. */
static const char *repeated_fault(const struct verifier *verifier, const struct action *action)
{
    const struct program *program = &verifier->tables->programs[action->chunk];
    const struct instruction *latest = &(struct instruction){.type = INSTRUCTION_WAIT};
    const int *begin = &program->begin[action_pass(action)];
    for (int i = begin[0]; i < begin[1]; i++) {
        const struct instruction *own = &program->instructions[i];
        bool is_open = latest->type != INSTRUCTION_WAIT && own->shared == latest->shared;
        if (own->part == PART_BEFORE && !(is_open && latest->type == INSTRUCTION_CLEAR))
            return "sums what has not been computed";
        if (own->part == PART_AFTER && is_open)
            return "reads a sum that it has not waited for";
        if (!own->repeats)
            continue;
        if (!is_own_repeated(verifier, action->chunk, own->collective))
            return "names no collective of this partition";
        enum instruction_type follows = own->type == INSTRUCTION_CLEAR   ? INSTRUCTION_WAIT
                                        : own->type == INSTRUCTION_START ? INSTRUCTION_CLEAR
                                                                         : INSTRUCTION_START;
        if (latest->type != follows ||
            (follows != INSTRUCTION_WAIT && (!is_open || own->collective != latest->collective)))
            return "runs the steps of a collective out of order";
        latest = own;
    }
    return latest->type == INSTRUCTION_WAIT ? NULL : "has not waited for every collective";
}

static const char *compute_fault(const struct verifier *verifier, const struct action *action)
{
    const struct schedule *schedule = verifier->schedule;
    const int *done = verifier->chunks[action->chunk].done;
    if (action->type != ACTION_FORWARD && (action->type != ACTION_BACKWARD) != schedule->split)
        return "does not belong in this schedule";
    if (done[action->type] != action->micro)
        return "is repeated or out of order";
    if (!all_reached(verifier, messages_needed(verifier->wiring, action), ACTION_WAIT_RECEIVE,
                     action->micro))
        return "runs before its input has arrived";
    if (action->micro == 0 && action->type == ACTION_FORWARD &&
        !narrowing_is_sound(&verifier->tables->programs[action->chunk]))
        return "keeps a tensor in bfloat16 that is then read as float32, or the reverse";
    const char *fault = action->micro == 0 ? repeated_fault(verifier, action) : NULL;
    if (fault || action->type == ACTION_FORWARD)
        return fault;
    bool weights = action->type == ACTION_WEIGHT_GRADIENT;
    return done[weights ? ACTION_INPUT_GRADIENT : ACTION_FORWARD] > action->micro
               ? NULL
               : "runs before the pass that it follows";
}

static const char *message_fault(const struct verifier *verifier, const struct action *action)
{
    if (action->channel < 0 || action->channel >= verifier->wiring->channel_count)
        return "names no channel";
    const struct channel *channel = &verifier->wiring->channels[action->channel];
    const int *done = verifier->channels[action->channel].done;
    bool sends = action->type == ACTION_SEND || action->type == ACTION_WAIT_SEND;
    if (action->chunk != (sends ? channel->from : channel->to))
        return "is on the wrong end of its channel";
    if (done[action->type] != action->micro)
        return "is repeated or out of order";
    enum action_type producer =
        channel->gradients ? first_backward(verifier->schedule) : ACTION_FORWARD;
    if (action->type == ACTION_SEND &&
        verifier->chunks[action->chunk].done[producer] <= action->micro)
        return "sends what has not been computed";
    if ((action->type == ACTION_WAIT_SEND && done[ACTION_SEND] <= action->micro) ||
        (action->type == ACTION_WAIT_RECEIVE && done[ACTION_POST_RECEIVE] <= action->micro))
        return "waits for what has not been started";
    return NULL;
}

/* The collectives that a partition has yet to wait for before it may update. */
static int sums_left(const struct verifier *verifier, int partition)
{
    int left = turns_left(verifier->turns, partition);
    for (int c = 0; c < verifier->tables->collectives.count; c++)
        left -= collectives_is_gather_of(&verifier->tables->collectives, c, partition);
    return left;
}

/* The reduce follows all of a partition's computation, and only a gather follows the update. */
static const char *closing_fault(const struct verifier *verifier, int partition,
                                 const struct action *action)
{
    const struct schedule *schedule = verifier->schedule;
    const int *done = verifier->partitions[partition].done;
    if (done[action->type] || (action->type == ACTION_UPDATE && !done[ACTION_REDUCE]) ||
        (action->type == ACTION_GATHER && !done[ACTION_UPDATE]))
        return "is repeated or out of order";
    for (int chunk = 0; chunk < schedule->chunks; chunk++) {
        if (schedule->partition_of[chunk] != partition)
            continue;
        if (verifier->chunks[chunk].done[schedule_last_pass(schedule)] < schedule->micro_batches)
            return "runs before the last gradient";
        for (int gradients = 0; action->type == ACTION_UPDATE && gradients < 2; gradients++)
            if (!all_reached(verifier, verifier->wiring->outputs[chunk][gradients],
                             ACTION_WAIT_SEND, schedule->micro_batches - 1))
                return "leaves a send unfinished";
    }
    if (action->type == ACTION_UPDATE && sums_left(verifier, partition))
        return "has not waited for every collective";
    return NULL;
}

static const char *turn_fault(const struct verifier *verifier, int partition, int collective,
                              bool starts)
{
    enum turn_state state = turns_state(verifier->turns, partition, collective);
    if (state == TURN_NOT_MEMBER)
        return "names no collective of this partition";
    if (state == TURN_UNSTARTED)
        return starts ? NULL : "waits for what has not been started";
    return state == TURN_STARTED && !starts ? NULL : "repeats a collective";
}

static bool has_read_all_data(const struct verifier *verifier, int partition)
{
    const struct schedule *schedule = verifier->schedule;
    for (int chunk = 0; chunk < schedule->chunks; chunk++)
        if (schedule->partition_of[chunk] == partition &&
            verifier->chunks[chunk].done[ACTION_FORWARD] < schedule->micro_batches)
            return false;
    return true;
}

/* A sum must not start before its terms are final. The norm is of what all the others give. */
static const char *collective_fault(const struct verifier *verifier, int partition,
                                    const struct action *action)
{
    bool starts = action->type == ACTION_START_COLLECTIVE;
    const char *fault = turn_fault(verifier, partition, action->collective, starts);
    if (fault || !starts)
        return fault;
    enum purpose purpose = verifier->tables->collectives.items[action->collective].purpose;
    bool ready = verifier->partitions[partition].done[ACTION_REDUCE] && purpose != PURPOSE_GATHER;
    if (purpose == PURPOSE_TOTALS)
        ready = has_read_all_data(verifier, partition);
    if (purpose == PURPOSE_NORM)
        ready &= sums_left(verifier, partition) == 1;
    return ready ? NULL : "sums what has not been computed";
}

static const char *fault_of(const struct verifier *verifier, int partition,
                            const struct action *action)
{
    const struct schedule *schedule = verifier->schedule;
    if (action_is_collective(action))
        return collective_fault(verifier, partition, action);
    if (!action_computes(action) && !action_communicates(action))
        return closing_fault(verifier, partition, action);
    if (action->chunk < 0 || action->chunk >= schedule->chunks || action->micro < 0 ||
        action->micro >= schedule->micro_batches ||
        schedule->partition_of[action->chunk] != partition)
        return "is not this partition's";
    return action_computes(action) ? compute_fault(verifier, action)
                                   : message_fault(verifier, action);
}

/* False at a fault, or at a wait from which it goes on when it is called again. */
static bool follow_program(struct verifier *verifier, int partition, const struct action *action)
{
    const struct program *program = &verifier->tables->programs[action->chunk];
    int *next = &verifier->next_instruction[action->chunk];
    for (; *next < program->begin[action_pass(action) + 1]; ++*next) {
        const struct instruction *instruction = &program->instructions[*next];
        bool starts = instruction->type == INSTRUCTION_START;
        if (instruction->repeats || (!starts && instruction->type != INSTRUCTION_WAIT))
            continue;
        verifier->fault = turn_fault(verifier, partition, instruction->collective, starts);
        if (verifier->fault)
            return false;
        if (starts)
            turns_start(verifier->turns, partition, instruction->collective);
        else if (!turns_wait(verifier->turns, partition, instruction->collective))
            return false;
    }
    return true;
}

static bool wait_for_all(const struct verifier *verifier, int partition, enum purpose purpose)
{
    const struct collectives *collectives = &verifier->tables->collectives;
    for (int c = 0; c < collectives->count; c++)
        if (collectives->items[c].purpose == purpose &&
            turns_state(verifier->turns, partition, c) == TURN_STARTED &&
            !turns_wait(verifier->turns, partition, c))
            return false;
    return true;
}

/* Starts and awaits whatever collectives the action does. False if it has to wait. */
static bool take_turns(struct verifier *verifier, int partition, const struct action *action)
{
    if (action->type == ACTION_START_COLLECTIVE)
        turns_start(verifier->turns, partition, action->collective);
    if (action->type == ACTION_WAIT_COLLECTIVE)
        return turns_wait(verifier->turns, partition, action->collective);
    if (action_computes(action) && action->micro == verifier->schedule->micro_batches - 1)
        return follow_program(verifier, partition, action);
    const struct collectives *collectives = &verifier->tables->collectives;
    for (int c = 0; action->type == ACTION_UPDATE && c < collectives->count; c++)
        if (collectives_is_gather_of(collectives, c, partition))
            turns_start(verifier->turns, partition, c);
    if (action->type == ACTION_GATHER)
        return wait_for_all(verifier, partition, PURPOSE_GATHER);
    return action->type != ACTION_REDUCE || wait_for_all(verifier, partition, PURPOSE_BUCKET);
}

static bool attempt(void *context, int partition, struct action *action)
{
    struct verifier *verifier = context;
    if (verifier->fault)
        return false;
    verifier->faulty_partition = partition;
    verifier->faulty_action = *action;
    verifier->fault = fault_of(verifier, partition, action);
    if (verifier->fault || !take_turns(verifier, partition, action))
        return false;
    int *done = verifier->partitions[partition].done;
    if (action_computes(action))
        done = verifier->chunks[action->chunk].done;
    if (action_communicates(action))
        done = verifier->channels[action->channel].done;
    if ((action->type == ACTION_SEND && done[ACTION_POST_RECEIVE] <= action->micro) ||
        (action->type == ACTION_WAIT_RECEIVE && done[ACTION_SEND] <= action->micro))
        return false;
    done[action->type]++;
    return true;
}

static bool report_deadlock(const struct schedule *schedule, const int *positions,
                            struct error *err)
{
    struct text blocked = {0};
    for (int p = 0; p < schedule->partitions; p++)
        if (positions[p] < schedule->lists[p].count)
            text_append(&blocked, "; partition %d is blocked at %s", p,
                        action_text(&schedule->lists[p].actions[positions[p]]).text);
    error_set(err, STATUS_FAILED, "the schedule can deadlock%s", blocked.chars);
    free(blocked.chars);
    return false;
}

bool schedule_verify(const struct schedule *schedule, const struct plan_tables *tables,
                     struct error *err)
{
    const struct wiring *wiring = &tables->wiring;
    struct verifier verifier = {.schedule = schedule, .wiring = wiring, .tables = tables};
    verifier.turns = turns_create(&tables->collectives, schedule->partitions);
    verifier.next_instruction = NEW(int, schedule->chunks);
    verifier.chunks = NEW(struct progress_counts, schedule->chunks);
    verifier.channels = NEW(struct progress_counts, wiring->channel_count);
    verifier.partitions = NEW(struct progress_counts, schedule->partitions);
    int *positions = NEW(int, schedule->partitions);

    bool ok = schedule_walk(schedule, attempt, &verifier, positions);
    if (verifier.fault)
        ok = error_failed(err, "the schedule is invalid: %s of partition %d %s",
                          action_text(&verifier.faulty_action).text, verifier.faulty_partition,
                          verifier.fault);
    else if (!ok && turns_check_order(verifier.turns, err))
        report_deadlock(schedule, positions, err);
    for (int p = 0; ok && p < schedule->partitions; p++)
        if (!verifier.partitions[p].done[ACTION_UPDATE])
            ok = error_failed(err, "the schedule is invalid: partition %d never updates", p);
        else if (turns_left(verifier.turns, p))
            ok = error_failed(err, "the schedule is invalid: partition %d never gathers", p);

    free(verifier.chunks);
    free(verifier.channels);
    free(verifier.partitions);
    turns_destroy(verifier.turns);
    free(verifier.next_instruction);
    free(positions);
    return ok;
}

bool plan_verify(const struct graph *graph, const struct recipe *recipe, const struct plan *plan,
                 struct error *err)
{
    struct plan_tables tables = plan_tables_create(graph, recipe, plan);
    struct schedule schedule = schedule_copy(&plan->schedule);
    collectives_insert(&schedule, &tables.collectives);
    bool ok = schedule_verify(&schedule, &tables, err);
    schedule_free(&schedule);
    plan_tables_free(&tables);
    return ok;
}
