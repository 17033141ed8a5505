#include "schedule/action.h"

#include <stdio.h>
#include <stdlib.h>

const char *const action_names[ACTION_TYPE_COUNT] = {
    "forward", "backward",     "input_gradient", "weight_gradient", "post_receive",
    "send",    "wait_receive", "wait_send",      "reduce",          "update"};

bool action_computes(const struct action *action)
{
    return action->type <= ACTION_WEIGHT_GRADIENT;
}

bool action_communicates(const struct action *action)
{
    return action->type >= ACTION_POST_RECEIVE && action->type <= ACTION_WAIT_SEND;
}

enum pass action_pass(const struct action *action)
{
    if (action->type == ACTION_FORWARD)
        return PASS_FORWARD;
    return action->type == ACTION_WEIGHT_GRADIENT ? PASS_WEIGHT : PASS_BACKWARD;
}

struct phrase action_text(const struct action *action)
{
    struct phrase phrase;
    if (action->chunk < 0)
        TEXT_SET(phrase.text, action_names[action->type]);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s(chunk %d, micro-batch %d)",
                 action_names[action->type], action->chunk, action->micro);
    return phrase;
}

void action_append(struct action_list *list, enum action_type type, int chunk, int micro,
                   int channel)
{
    *APPEND(list->actions, list->count) = (struct action){type, chunk, micro, channel, 0, 0};
}

enum action_type schedule_last_pass(const struct schedule *schedule)
{
    return schedule->split ? ACTION_WEIGHT_GRADIENT : ACTION_BACKWARD;
}

bool schedule_walk(const struct schedule *schedule,
                   bool (*attempt)(void *context, int partition, struct action *action),
                   void *context, int *positions)
{
    int count = schedule->partitions;
    int *next = NEW(int, count);
    bool finished = false;
    /* Sweeps alternate in direction, as activations and gradients do. */
    for (bool moved = true, upward = true; moved && !finished; upward = !upward) {
        moved = false;
        finished = true;
        for (int i = 0; i < count; i++) {
            int p = upward ? i : count - 1 - i;
            const struct action_list *list = &schedule->lists[p];
            for (; next[p] < list->count && attempt(context, p, &list->actions[next[p]]); next[p]++)
                moved = true;
            finished &= next[p] == list->count;
        }
    }
    for (int p = 0; positions && p < count; p++)
        positions[p] = next[p];
    free(next);
    return finished;
}

struct schedule schedule_copy(const struct schedule *schedule)
{
    struct schedule copy = *schedule;
    copy.partition_of = COPY(copy.partition_of, copy.chunks);
    copy.lists = COPY(copy.lists, copy.partitions);
    for (int p = 0; p < copy.partitions; p++)
        copy.lists[p].actions = COPY(copy.lists[p].actions, copy.lists[p].count);
    return copy;
}

void schedule_free(struct schedule *schedule)
{
    for (int p = 0; schedule->lists && p < schedule->partitions; p++)
        free(schedule->lists[p].actions);
    free(schedule->lists);
    free(schedule->partition_of);
    *schedule = (struct schedule){0};
}
