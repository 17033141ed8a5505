/* Every figure and table. A new figure is a row here, and NAME.sql and NAME.gp in figures/. */
#include "base/embed.h"
#include "plots/private.h"

#include <string.h>

#define NEEDS_COUNTS "plans for two core or node counts", "one_count"
#define NEEDS_EPOCHS "a training run of at least one epoch", "no_training"
#define NEEDS_PLAN "a plan", "no_plan"

// clang-format off
#define FIGURES(X)                                                                                 \
    X(speedup, "speedup against cores or nodes", NEEDS_COUNTS)                                     \
    X(efficiency, "parallel efficiency against cores or nodes", NEEDS_COUNTS)                      \
    X(throughput, "throughput against cores or nodes", NEEDS_COUNTS)                               \
    X(parts, "the step's parts against cores or nodes", NEEDS_COUNTS)                              \
    X(cost, "time to train against node-hours",                                                    \
      "a study of two core or node counts, with the samples of an epoch", "no_goal")               \
    X(baselines, "the plan's speedup beside its baselines'",                                       \
      "a plan that is not oversubscribed, and a baseline that fits in memory", "")                 \
    X(batch, "throughput against batch size",                                                      \
      "plans for two batch sizes on the same cores", "one_batch")                                  \
    X(depth, "throughput against pipeline depth", "one pipeline at two depths", "one_depth")       \
    X(layouts, "throughput by partitions, splits and replicas, as a heat map",                     \
      "plans with two layouts at one batch", "one_core")                                           \
    X(prediction, "predicted against measured step time",                                          \
      "a benchmark that is not oversubscribed", "no_benchmark")                                    \
    X(timeline, "one step of the plan, simulated above measured", NEEDS_PLAN)                      \
    X(time, "where each partition's time goes", NEEDS_PLAN)                                        \
    X(memory, "where each partition's memory goes", NEEDS_PLAN)                                    \
    X(layers, "cost by layer, with the plan's cuts", NEEDS_PLAN)                                   \
    X(links, "message and allreduce times, with their fits", "link timings", "one_core")           \
    X(loss, "loss by epoch", NEEDS_EPOCHS)                                                         \
    X(accuracy, "accuracy by epoch", "a classifier, and " NEEDS_EPOCHS)

#define TABLES(X)                                                                                  \
    X(recommendation, "how much to ask for", "a study of two core or node counts", "one_count")    \
    X(answers, "what each count takes, and what limits it", NEEDS_PLAN)                            \
    X(plan, "the plan", NEEDS_PLAN)                                                                \
    X(scaling, "throughput, speedup and efficiency by cores or nodes", NEEDS_COUNTS)               \
    X(plans, "the candidates and baselines of the plan's search", NEEDS_PLAN)                      \
    X(partitions, "the plan's layers, time and memory by partition", NEEDS_PLAN)                   \
    X(runs, "every run", "a run", "no_benchmark")                                                  \
    X(layers, "the cost and kernels of each of the plan's units", NEEDS_PLAN)

#define SHARED(X)                                                                                  \
    X(setup, sql) X(gather, sql) X(pool, sql) X(finish, sql) X(slice, sql) X(strategies, sql)      \
    X(points, sql) X(scaling, sql) X(speedups, sql) X(plan, sql) X(trace, sql) X(events, sql)      \
    X(lanes, sql) X(units, sql) X(epochs, sql) X(counts, sql) X(answer, sql)                       \
    X(splits, sql) X(split_column, sql)                                                            \
    X(style, gp) X(frame, gp) X(axes, gp) X(curves, gp) X(lanes, gp)

#define EMBED_FIGURE(name, ...)                                                                    \
    EMBED_TEXT(figure_##name##_sql, "plots/figures/" #name ".sql");                                \
    EMBED_TEXT(figure_##name##_gp, "plots/figures/" #name ".gp");
#define EMBED_TABLE(name, ...) EMBED_TEXT(table_##name##_sql, "plots/tables/" #name ".sql");
#define EMBED_SHARED(name, type) EMBED_TEXT(shared_##name##_##type, "plots/shared/" #name "." #type);
FIGURES(EMBED_FIGURE)
TABLES(EMBED_TABLE)
SHARED(EMBED_SHARED)

#define FIGURE_ROW(name, about, ...) {#name, about, figure_##name##_sql, figure_##name##_gp, __VA_ARGS__},
#define TABLE_ROW(name, about, ...) {#name, about, table_##name##_sql, NULL, __VA_ARGS__},
const struct exhibit plot_figures[] = {FIGURES(FIGURE_ROW) {0}};
const struct exhibit plot_tables[] = {TABLES(TABLE_ROW) {0}};

#define LINE_sql(name) ".read " #name ".sql"
#define LINE_gp(name) "load '" #name ".gp'"
#define SHARED_ROW(name, type) {LINE_##type(name), shared_##name##_##type},
static const struct {
    const char *line, *text;
} shared_files[] = {SHARED(SHARED_ROW)};
// clang-format on

static const char *shared_text(const char *line, size_t length)
{
    for (int i = 0; i < COUNT_OF(shared_files); i++)
        if (strlen(shared_files[i].line) == length && text_starts_with(line, shared_files[i].line))
            return shared_files[i].text;
    return NULL;
}

void catalog_expand(struct text *text, const char *source, int indent)
{
    /* No file loads itself, so this is as deep as they can nest. */
    const char *rests[COUNT_OF(shared_files) + 1] = {source};
    for (int depth = 0; depth >= 0;) {
        const char *line = rests[depth];
        size_t length = strcspn(line, "\n");
        rests[depth] += length + (line[length] == '\n');
        const char *shared = shared_text(line, length);
        if (!*line)
            depth--;
        else if (shared)
            rests[++depth] = shared;
        else
            text_append(text, "%*s%.*s\n", length ? indent : 0, "", (int)length, line);
    }
}
