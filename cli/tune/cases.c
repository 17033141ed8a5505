#include "cli/tune/cases.h"

#include "base/numbers.h"
#include "cli/options.h"
#include "planner/space.h"
#include "schedule/generator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CASES = 4096 };

const char *tune_strategy_word(int index)
{
    return index < STRATEGY_COUNT ? strategy_names[index] : NULL;
}

const char *tune_schedule_word(int index)
{
    if (index == 0)
        return "auto";
    return generator_at(index - 1) ? generator_at(index - 1)->name : NULL;
}

#define AT(member) offsetof(struct tune_case, member)

static const struct axis {
    const char *option;
    size_t offset;
    const char *(*word)(int index); /* NULL for numbers */
} axes[AXIS_COUNT] = {
    [AXIS_NODES] = {"nodes", AT(nodes)},
    [AXIS_CORES] = {"cores", AT(cores)},
    [AXIS_BATCH] = {"batch", AT(batch)},
    [AXIS_BATCH_PER_NODE] = {"batch-per-node", AT(batch_per_node)},
    [AXIS_BATCH_PER_CORE] = {"batch-per-core", AT(batch_per_core)},
    [AXIS_STRATEGY] = {"strategy", AT(strategy), tune_strategy_word},
    [AXIS_PARTITIONS] = {"partitions", AT(partitions)},
    [AXIS_REPLICAS] = {"replicas", AT(replicas)},
    [AXIS_SPLITS] = {"splits", AT(splits)},
    [AXIS_THREADS] = {"threads", AT(threads)},
    [AXIS_SCHEDULE] = {"schedule", AT(schedule), tune_schedule_word},
    [AXIS_MICRO_BATCHES] = {"micro-batches", AT(micro_batches)},
};

static bool parse_value(const struct axis *axis, const char *text, int *value, struct error *err)
{
    int64_t number = 0;
    if (!axis->word) {
        bool ok = text_parse_integer(text, &number) && number >= 1 && number <= 1 << 30;
        *value = (int)number;
        return ok || error_input(err, "--%s takes a whole number from 1 to 2^30, not '%s'",
                                 axis->option, text);
    }
    for (*value = 0; axis->word(*value); ++*value)
        if (text_equal(axis->word(*value), text))
            return true;
    char *words = options_join_words(axis->word);
    error_set(err, STATUS_BAD_INPUT, "--%s takes %s, not '%s'", axis->option, words, text);
    free(words);
    return false;
}

struct values {
    int *items, count;
};

/* In the user's order, without repeats. */
static bool parse_list(const struct axis *axis, const char *list, struct values *values,
                       struct error *err)
{
    char *copy = heap_string(list);
    bool ok = true;
    for (char *rest = copy; ok && rest && values->count <= MOST_CASES;) {
        int value = 0;
        ok = parse_value(axis, strsep(&rest, ","), &value, err);
        bool repeats = false;
        for (int i = 0; i < values->count; i++)
            repeats |= values->items[i] == value;
        if (!repeats)
            *APPEND(values->items, values->count) = value;
    }
    free(copy);
    return ok;
}

static void set_value(struct tune_case *own, const struct axis *axis, int value, bool varies)
{
    *(int *)((char *)own + axis->offset) = value;
    size_t used = strlen(own->label);
    char number[16];
    snprintf(number, sizeof number, "%d", value);
    if (varies)
        snprintf(own->label + used, sizeof own->label - used, "%s--%s %s", used ? " " : "",
                 axis->option, axis->word ? axis->word(value) : number);
}

struct tune_case *tune_cases_list(const char *const lists[AXIS_COUNT], int *count,
                                  struct error *err)
{
    struct values values[AXIS_COUNT] = {0};
    *count = 1;
    bool ok =
        !!lists[AXIS_BATCH] + !!lists[AXIS_BATCH_PER_NODE] + !!lists[AXIS_BATCH_PER_CORE] <= 1 ||
        error_input(err, "give only one of --batch, --batch-per-node and --batch-per-core");
    for (int a = 0; ok && a < AXIS_COUNT; a++) {
        ok = !lists[a] || parse_list(&axes[a], lists[a], &values[a], err);
        *count *= MAX(values[a].count, 1);
        if (ok && *count > MOST_CASES)
            ok = error_input(err, "a study may have at most %d combinations", MOST_CASES);
    }
    struct tune_case *cases = ok ? NEW(struct tune_case, *count) : NULL;
    for (int a = 0, run = *count; a < AXIS_COUNT; a++) {
        run /= MAX(values[a].count, 1); /* so many cases in a row share a value */
        for (int i = 0; ok && lists[a] && i < *count; i++)
            set_value(&cases[i], &axes[a], values[a].items[i / run % values[a].count],
                      values[a].count > 1);
        free(values[a].items);
    }
    return cases;
}
