#include "planner/simulate.h"

#include <math.h>
#include <stdlib.h>

struct timings timings_create(const struct schedule *schedule, int channels, int classes)
{
    struct timings timings = {.chunks = schedule->chunks, .channels = channels};
    timings.class_of = NEW(int, schedule->micro_batches);
    timings.pass_s =
        heap_zeroed((size_t)classes * (size_t)schedule->chunks, sizeof *timings.pass_s);
    timings.messages = NEW(struct message_cost, classes * channels);
    timings.reduce_s = NEW(double, schedule->partitions);
    timings.update_s = NEW(double, schedule->partitions);
    timings.collect_s = NEW(double, schedule->chunks);
    return timings;
}

void timings_free(struct timings *timings)
{
    free(timings->class_of);
    free(timings->pass_s);
    free(timings->messages);
    free(timings->reduce_s);
    free(timings->update_s);
    free(timings->collect_s);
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
    return pass_s[action_pass(action)] +
           (action->type == ACTION_BACKWARD ? pass_s[PASS_WEIGHT] : 0);
}

struct durations timings_durations(const struct timings *timings)
{
    return (struct durations){duration_of, timings};
}

struct flight {
    bool posted, sent;
    double posted_s, arrives_s;
};

struct clock {
    double now_s, link_free_s;
};

struct simulator {
    const struct schedule *schedule;
    const struct timings *timings;
    struct breakdown *breakdowns;
    struct clock *clocks;
    struct flight *flights;
};

/* The time at which the action ends, or a negative one if that is not known yet. */
static double communicate(const struct simulator *simulator, int partition,
                          const struct action *action)
{
    const struct message_cost *cost = message_of(simulator->timings, action);
    struct flight *flight =
        &simulator->flights[message_index(simulator->schedule, action->channel, action->micro)];
    struct clock *clock = &simulator->clocks[partition];
    if (action->type == ACTION_POST_RECEIVE) {
        flight->posted = true;
        flight->posted_s = clock->now_s;
        return clock->now_s;
    }
    if (action->type == ACTION_SEND) {
        double leaves_s = fmax(clock->now_s, clock->link_free_s);
        clock->link_free_s = leaves_s + cost->wire_s;
        flight->sent = true;
        flight->arrives_s = leaves_s + cost->delay_s;
        return clock->now_s + cost->cpu_s;
    }
    if (!flight->posted || !flight->sent)
        return -1;
    double arrives_s = fmax(flight->arrives_s, flight->posted_s + cost->delay_s);
    return fmax(clock->now_s + (action->type == ACTION_WAIT_RECEIVE ? cost->cpu_s : 0), arrives_s);
}

static bool attempt(void *context, int partition, struct action *action)
{
    const struct simulator *simulator = context;
    const struct timings *timings = simulator->timings;
    struct breakdown *breakdown = &simulator->breakdowns[partition];
    double start_s = simulator->clocks[partition].now_s;
    double end_s = start_s;
    if (action_computes(action)) {
        end_s += duration_of(timings, action);
        if (action->type == schedule_last_pass(simulator->schedule) &&
            action->micro == simulator->schedule->micro_batches - 1)
            end_s += timings->collect_s[action->chunk];
        breakdown->compute_s += end_s - start_s;
    } else if (action_communicates(action)) {
        end_s = communicate(simulator, partition, action);
        if (end_s < 0)
            return false;
        /* The part of a wait in which the message was under way. The rest is bubble. */
        const struct message_cost *cost = message_of(timings, action);
        breakdown->transfer_s += fmin(end_s - start_s, fmax(cost->delay_s, cost->cpu_s));
    } else if (action->type == ACTION_REDUCE) {
        end_s += breakdown->allreduce_s = timings->reduce_s[partition];
    } else {
        end_s += breakdown->update_s = timings->update_s[partition];
    }
    action->start_s = start_s;
    action->end_s = simulator->clocks[partition].now_s = end_s;
    return true;
}

/* The update ends each list, so nothing else moves with it. */
static void delay_updates(const struct simulator *simulator)
{
    const struct schedule *schedule = simulator->schedule;
    const struct timings *timings = simulator->timings;
    double met_s = 0;
    for (int p = 0; p < schedule->partitions; p++)
        met_s = fmax(met_s, simulator->clocks[p].now_s - timings->update_s[p]);
    for (int p = 0; p < schedule->partitions; p++) {
        struct action *update = &schedule->lists[p].actions[schedule->lists[p].count - 1];
        update->end_s = simulator->clocks[p].now_s =
            met_s + timings->meeting_s + timings->update_s[p];
        simulator->breakdowns[p].transfer_s += timings->meeting_s;
    }
}

double simulate(struct schedule *schedule, const struct timings *timings,
                struct breakdown *breakdowns)
{
    struct simulator simulator = {
        schedule, timings, breakdowns, NEW(struct clock, schedule->partitions),
        NEW(struct flight, message_index(schedule, timings->channels, 0))};
    for (int p = 0; p < schedule->partitions; p++)
        breakdowns[p].compute_s = breakdowns[p].transfer_s = 0;
    double step_s = schedule_walk(schedule, attempt, &simulator, NULL) ? 0 : INFINITY;
    if (timings->meets)
        delay_updates(&simulator);
    for (int p = 0; p < schedule->partitions; p++)
        step_s = fmax(step_s, simulator.clocks[p].now_s);
    for (struct breakdown *own = breakdowns; own < breakdowns + schedule->partitions; own++)
        own->bubble_s =
            fmax(step_s - own->compute_s - own->transfer_s - own->allreduce_s - own->update_s, 0);
    free(simulator.clocks);
    free(simulator.flights);
    return step_s;
}
