/* The pass that adds the starts and waits of collectives to action lists. */
#include "schedule/collectives.h"

#include <stdlib.h>

static void append_all(struct action_list *list, const struct collectives *collectives,
                       int partition, enum action_type type, enum purpose purpose)
{
    for (int c = 0; c < collectives->count && collectives->items[c].purpose <= purpose; c++)
        if (collectives->items[c].purpose == purpose &&
            collectives_includes(collectives, c, partition))
            action_append(list, type, -1, -1, c);
}

/* After the last forward pass, and after its sends, which other partitions wait for. */
static int totals_position(const struct action_list *list)
{
    int position = 0;
    for (int i = 0; i < list->count; i++) {
        const struct action *action = &list->actions[i];
        bool posts = action->type == ACTION_POST_RECEIVE || action->type == ACTION_SEND;
        if (action->type == ACTION_FORWARD || (posts && position == i))
            position = i + 1;
    }
    return position;
}

static void insert_into(struct schedule *schedule, const struct collectives *collectives, int p)
{
    struct action_list old = schedule->lists[p];
    struct action_list list = {0};
    int position = totals_position(&old);
    for (int i = 0; i < old.count; i++) {
        if (i == position)
            append_all(&list, collectives, p, ACTION_START_COLLECTIVE, PURPOSE_TOTALS);
        if (i == position && collectives->totals_at_once)
            append_all(&list, collectives, p, ACTION_WAIT_COLLECTIVE, PURPOSE_TOTALS);
        if (old.actions[i].type == ACTION_UPDATE) {
            append_all(&list, collectives, p, ACTION_START_COLLECTIVE, PURPOSE_TIE);
            append_all(&list, collectives, p, ACTION_WAIT_COLLECTIVE, PURPOSE_TIE);
            if (!collectives->totals_at_once)
                append_all(&list, collectives, p, ACTION_WAIT_COLLECTIVE, PURPOSE_TOTALS);
            append_all(&list, collectives, p, ACTION_START_COLLECTIVE, PURPOSE_NORM);
            append_all(&list, collectives, p, ACTION_WAIT_COLLECTIVE, PURPOSE_NORM);
        }
        *APPEND(list.actions, list.count) = old.actions[i];
    }
    for (int c = 0; c < collectives->count; c++)
        if (collectives_is_gather_of(collectives, c, p)) {
            action_append(&list, ACTION_GATHER, -1, -1, -1);
            break;
        }
    free(old.actions);
    schedule->lists[p] = list;
}

void collectives_insert(struct schedule *schedule, const struct collectives *collectives)
{
    for (int p = 0; p < schedule->partitions; p++)
        for (int i = 0; i < schedule->lists[p].count; i++)
            if (action_is_collective(&schedule->lists[p].actions[i]))
                return;
    for (int p = 0; p < schedule->partitions; p++)
        insert_into(schedule, collectives, p);
}
