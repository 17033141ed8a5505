#include "planner/simulate.h"

#include <math.h>
#include <stdlib.h>

struct timings timings_create(const struct schedule *schedule, const struct plan_tables *tables,
                              int units, int classes)
{
    int channels = tables->wiring.channel_count;
    struct timings timings = {.tables = tables, .chunks = schedule->chunks, .channels = channels};
    timings.class_of = NEW(int, schedule->micro_batches);
    timings.pass_s =
        heap_zeroed((size_t)classes * (size_t)schedule->chunks, sizeof *timings.pass_s);
    timings.messages = NEW(struct message_cost, classes * channels);
    timings.unit_s = heap_zeroed((size_t)units, sizeof *timings.unit_s);
    timings.collectives = NEW(struct collective_cost, tables->collectives.count);
    timings.update_s = NEW(double, schedule->partitions);
    timings.finish_s = NEW(double, schedule->partitions);
    timings.collect_s = NEW(double, schedule->chunks);
    timings.repeated_s = heap_zeroed((size_t)schedule->chunks, sizeof *timings.repeated_s);
    return timings;
}

void timings_free(struct timings *timings)
{
    free(timings->class_of);
    free(timings->pass_s);
    free(timings->messages);
    free(timings->unit_s);
    free(timings->collectives);
    free(timings->update_s);
    free(timings->finish_s);
    free(timings->collect_s);
    free(timings->repeated_s);
}

/* The share of a collective that gets done during computation with so many polls. */
static double share_done(const struct collective_cost *cost, double seconds, double polls)
{
    return fmin(1, fmin(seconds / cost->overlapped_s, polls / cost->polls));
}

/* These wait for no other collective, and are over within the pass, so each micro-batch pays the
 * same for them. */
static double repeated_waits(const struct timings *timings, const struct program *program,
                             enum pass pass)
{
    double waited_s = 0;
    double computed_s = 0;
    double polls = 0;
    for (int i = program->begin[pass]; i < program->begin[pass + 1]; i++) {
        const struct instruction *instruction = &program->instructions[i];
        if (instruction->type == INSTRUCTION_KERNEL) {
            computed_s += timings->unit_s[instruction->unit][instruction->pass];
            polls++;
        } else if (instruction->repeats && instruction->type == INSTRUCTION_START) {
            computed_s = polls = 0;
        } else if (instruction->repeats && instruction->type == INSTRUCTION_WAIT) {
            const struct collective_cost *cost = &timings->collectives[instruction->collective];
            double share = polls > 0 ? share_done(cost, computed_s, polls) : 0;
            waited_s += cost->seconds - share * (cost->seconds - cost->cpu_s);
        }
    }
    return waited_s;
}

void timings_add_repeated(struct timings *timings)
{
    for (int c = 0; c < timings->chunks; c++)
        for (enum pass pass = 0; pass < PASS_COUNT; pass++)
            timings->repeated_s[c][pass] =
                repeated_waits(timings, &timings->tables->programs[c], pass);
}

static const struct message_cost *message_of(const struct timings *timings,
                                             const struct action *action)
{
    return &timings
                ->messages[timings->class_of[action->micro] * timings->channels + action->channel];
}

static double duration_of(const void *context, const struct action *action)
{
    const struct timings *timings = context;
    if (!action_computes(action))
        return message_of(timings, action)->delay_s;
    const double *pass_s =
        timings->pass_s[timings->class_of[action->micro] * timings->chunks + action->chunk];
    return pass_s[action_pass(action)] + timings->repeated_s[action->chunk][action_pass(action)] +
           (action->type == ACTION_BACKWARD ? pass_s[PASS_WEIGHT] : 0);
}

struct durations timings_durations(const struct timings *timings)
{
    return (struct durations){duration_of, timings};
}

struct flight {
    bool posted, sent;
    double posted_s, arrives_s;
    double gone_s; /* when its last byte leaves the sender */
};

struct pending_collective {
    int starts;       /* by so many partitions */
    double started_s; /* the latest of them */
    double left;      /* the share of it that is still to do */
    double owed_s;    /* what waiting for it would take now */
};

struct rank_clock {
    double now_s, link_free_s;
    double inflow_from_s, inflow_until_s; /* the latest stretch in which messages kept arriving */
    int *started, started_count;          /* the collectives of its programs */
    int finished;                         /* the first so many of them */
};

struct simulator {
    const struct schedule *schedule;
    const struct timings *timings;
    struct breakdown *breakdowns;
    struct rank_clock *clocks;
    struct flight *flights;
    struct pending_collective *pending;
};

static struct flight *flight_of(const struct simulator *simulator, const struct action *action)
{
    return &simulator->flights[message_index(simulator->schedule, action->channel, action->micro)];
}

/* Messages that come in at the same time share the receiver's card. Returns when this one is in. */
static double receive(struct rank_clock *clock, double arrives_s, double wire_s)
{
    double from_s = arrives_s - wire_s;
    if (wire_s == 0 || arrives_s <= clock->inflow_from_s)
        return arrives_s;
    if (from_s < clock->inflow_until_s) {
        from_s = fmin(from_s, clock->inflow_from_s);
        arrives_s = from_s + clock->inflow_until_s - clock->inflow_from_s + wire_s;
    }
    clock->inflow_from_s = from_s;
    clock->inflow_until_s = arrives_s;
    return arrives_s;
}

/* The time at which the action ends, or a negative one if that is not known yet. */
static double communicate(const struct simulator *simulator, int partition,
                          const struct action *action)
{
    const struct message_cost *cost = message_of(simulator->timings, action);
    struct flight *flight = flight_of(simulator, action);
    struct rank_clock *clock = &simulator->clocks[partition];
    if (action->type == ACTION_POST_RECEIVE) {
        flight->posted = true;
        flight->posted_s = clock->now_s;
        return clock->now_s;
    }
    if (action->type == ACTION_SEND) {
        double leaves_s = fmax(clock->now_s, clock->link_free_s);
        flight->gone_s = clock->link_free_s = leaves_s + cost->wire_s;
        flight->sent = true;
        flight->arrives_s = leaves_s + cost->delay_s;
        return clock->now_s + cost->cpu_s;
    }
    if (!flight->posted || !flight->sent)
        return -1;
    double arrives_s = fmax(flight->arrives_s, flight->posted_s + cost->delay_s);
    if (action->type == ACTION_WAIT_SEND)
        return fmax(clock->now_s, arrives_s);
    return fmax(clock->now_s + cost->cpu_s, receive(clock, arrives_s, cost->wire_s));
}

static void start(const struct simulator *simulator, int collective, double now_s)
{
    struct pending_collective *pending = &simulator->pending[collective];
    pending->starts++;
    pending->started_s = fmax(pending->started_s, now_s);
    pending->left = 1;
    pending->owed_s = simulator->timings->collectives[collective].seconds;
}

/* Computation with so many polls moves a rank's collectives on, oldest first. What it gets done
 * costs only its CPU time. */
static void overlap(const struct simulator *simulator, struct rank_clock *clock, double seconds,
                    double polls)
{
    for (; clock->finished < clock->started_count; clock->finished++) {
        int c = clock->started[clock->finished];
        const struct collective_cost *cost = &simulator->timings->collectives[c];
        struct pending_collective *pending = &simulator->pending[c];
        double share = fmin(pending->left, share_done(cost, seconds, polls));
        pending->left -= share;
        pending->owed_s -= share * (cost->seconds - cost->cpu_s);
        if (pending->left > 0)
            return;
        seconds -= share > 0 ? share * cost->overlapped_s : 0;
        polls -= share * cost->polls;
    }
}

/* Returns the time taken by a wait for a collective that a program started. */
static double finish(const struct simulator *simulator, int partition, int collective)
{
    struct pending_collective *pending = &simulator->pending[collective];
    double owed_s = pending->owed_s;
    pending->left = pending->owed_s = 0;
    simulator->breakdowns[partition].allreduce_s += owed_s;
    return owed_s;
}

/* Returns the time that `wait` takes for all of them. They share the card evenly with the messages
 * that are still leaving. */
static double finish_all(const struct simulator *simulator, int partition,
                         const struct action *wait)
{
    const struct rank_clock *clock = &simulator->clocks[partition];
    double owed_s = 0;
    double wire_s = 0;
    for (int i = 0; i < clock->started_count; i++) {
        int c = clock->started[i];
        wire_s += simulator->pending[c].left * simulator->timings->collectives[c].wire_s;
        owed_s += finish(simulator, partition, c);
    }
    if (wire_s == 0 || clock->link_free_s <= clock->now_s)
        return owed_s;
    for (const struct action *own = simulator->schedule->lists[partition].actions; own < wait;
         own++)
        if (own->type == ACTION_SEND) {
            struct flight *flight = flight_of(simulator, own);
            flight->arrives_s += fmin(fmax(flight->gone_s - clock->now_s, 0), wire_s);
        }
    double shared_s = fmin(clock->link_free_s - clock->now_s, wire_s);
    simulator->breakdowns[partition].allreduce_s += shared_s;
    return owed_s + shared_s;
}

/* Returns the time that a compute action's program spends in waits. */
static double follow_program(const struct simulator *simulator, int partition,
                             const struct action *action)
{
    const struct timings *timings = simulator->timings;
    const struct program *program = &timings->tables->programs[action->chunk];
    struct rank_clock *clock = &simulator->clocks[partition];
    const int *begin = &program->begin[action_pass(action)];
    if (action->micro < simulator->schedule->micro_batches - 1 || !program->instructions) {
        overlap(simulator, clock, duration_of(timings, action), begin[1] - begin[0]);
        return 0;
    }
    double waited_s = 0;
    for (int i = begin[0]; i < begin[1]; i++) {
        const struct instruction *instruction = &program->instructions[i];
        if (instruction->repeats || instruction->part == PART_BEFORE)
            continue; /* the second part stands for both */
        if (instruction->type == INSTRUCTION_KERNEL)
            overlap(simulator, clock, timings->unit_s[instruction->unit][instruction->pass], 1);
        if (instruction->type == INSTRUCTION_WAIT)
            waited_s += finish(simulator, partition, instruction->collective);
        if (instruction->type == INSTRUCTION_START) {
            start(simulator, instruction->collective, clock->now_s);
            *APPEND(clock->started, clock->started_count) = instruction->collective;
        }
    }
    return waited_s;
}

/* As for communicate. It runs once the last partition of its group has started it. */
static double wait_collective(const struct simulator *simulator, int partition, int collective)
{
    const struct rank_group *group =
        collectives_group(&simulator->timings->tables->collectives, collective);
    const struct pending_collective *pending = &simulator->pending[collective];
    if (pending->starts < group->partition_count)
        return -1;
    double from_s = fmax(simulator->clocks[partition].now_s, pending->started_s);
    double owed_s = pending->owed_s;
    /* The totals are a few bytes, which the polls of the backward pass move on. */
    if (simulator->timings->tables->collectives.items[collective].purpose == PURPOSE_TOTALS)
        owed_s = fmax(pending->started_s + owed_s - from_s, 0);
    struct breakdown *breakdown = &simulator->breakdowns[partition];
    *(group->partition_count > 1 ? &breakdown->transfer_s : &breakdown->allreduce_s) += owed_s;
    return from_s + owed_s;
}

/* Returns its time. A sharded one starts an allgather after each of its equal parts. */
static double update(const struct simulator *simulator, int partition)
{
    const struct collectives *collectives = &simulator->timings->tables->collectives;
    struct rank_clock *clock = &simulator->clocks[partition];
    double update_s = simulator->timings->update_s[partition];
    int parts = 0;
    for (int c = 0; c < collectives->count; c++)
        parts += collectives_is_gather_of(collectives, c, partition);
    for (int c = 0; parts && c < collectives->count; c++)
        if (collectives_is_gather_of(collectives, c, partition)) {
            overlap(simulator, clock, update_s / parts, 1);
            start(simulator, c, clock->now_s);
            *APPEND(clock->started, clock->started_count) = c;
        }
    simulator->breakdowns[partition].update_s = update_s + simulator->timings->finish_s[partition];
    return update_s;
}

static bool attempt(void *context, int partition, struct action *action)
{
    const struct simulator *simulator = context;
    const struct timings *timings = simulator->timings;
    struct breakdown *breakdown = &simulator->breakdowns[partition];
    struct rank_clock *clock = &simulator->clocks[partition];
    double start_s = clock->now_s;
    double end_s = start_s;
    if (action_computes(action)) {
        end_s += duration_of(timings, action);
        if (action->type == schedule_last_pass(simulator->schedule) &&
            action->micro == simulator->schedule->micro_batches - 1)
            end_s += timings->collect_s[action->chunk];
        double repeated_s = timings->repeated_s[action->chunk][action_pass(action)];
        breakdown->allreduce_s += repeated_s;
        breakdown->compute_s += end_s - start_s - repeated_s;
        end_s += follow_program(simulator, partition, action);
    } else if (action_communicates(action)) {
        end_s = communicate(simulator, partition, action);
        /* The part of a wait in which the message was under way. The rest is bubble. */
        const struct message_cost *cost = message_of(timings, action);
        if (end_s >= 0)
            breakdown->transfer_s += fmin(end_s - start_s, fmax(cost->delay_s, cost->cpu_s));
    } else if (action->type == ACTION_START_COLLECTIVE) {
        start(simulator, action->collective, start_s);
    } else if (action->type == ACTION_WAIT_COLLECTIVE) {
        end_s = wait_collective(simulator, partition, action->collective);
    } else if (action->type == ACTION_REDUCE || action->type == ACTION_GATHER) {
        end_s += action->type == ACTION_GATHER ? timings->finish_s[partition] : 0;
        end_s += finish_all(simulator, partition, action);
    } else {
        end_s += update(simulator, partition);
    }
    if (end_s < 0)
        return false;
    action->start_s = start_s;
    action->end_s = clock->now_s = end_s;
    return true;
}

double simulate(struct schedule *schedule, const struct timings *timings,
                struct breakdown *breakdowns)
{
    struct simulator simulator = {
        .schedule = schedule,
        .timings = timings,
        .breakdowns = breakdowns,
        .clocks = NEW(struct rank_clock, schedule->partitions),
        .flights = NEW(struct flight, message_index(schedule, timings->channels, 0)),
        .pending = NEW(struct pending_collective, timings->tables->collectives.count)};
    for (int p = 0; p < schedule->partitions; p++)
        breakdowns[p].compute_s = breakdowns[p].transfer_s = breakdowns[p].allreduce_s = 0;
    double step_s = schedule_walk(schedule, attempt, &simulator, NULL) ? 0 : INFINITY;
    for (int p = 0; p < schedule->partitions; p++)
        step_s = fmax(step_s, simulator.clocks[p].now_s);
    for (struct breakdown *own = breakdowns; own < breakdowns + schedule->partitions; own++)
        own->bubble_s =
            fmax(step_s - own->compute_s - own->transfer_s - own->allreduce_s - own->update_s, 0);
    for (int p = 0; p < schedule->partitions; p++)
        free(simulator.clocks[p].started);
    free(simulator.pending);
    free(simulator.clocks);
    free(simulator.flights);
    return step_s;
}
