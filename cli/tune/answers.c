#include "cli/tune/answers.h"

#include "base/printable.h"
#include "cli/report.h"
#include "cli/tune/report.h"

#include <inttypes.h>
#include <math.h>

struct study_row answers_row(const struct search *search, const struct plan *chosen)
{
    struct study_row row = {.hosts = search->hosts,
                            .cores = search->cores,
                            .batch = search->recipe.batch,
                            .layout = chosen->layout,
                            .step_s = chosen->predicted_step_s,
                            .peak_bytes = chosen->predicted_peak_bytes};
    TEXT_SET(row.strategy, search->strategy);
    return row;
}

void answers_print_json(struct study_row *row, const struct goal *goal)
{
    const struct answer *answer = &row->answer;
    json_object_set_new(row->object, "limited_by", json_string(answer->limited_by));
    report_set_real(row->object, "predicted_training_s", answer->training_s);
    report_set_real(row->object, "node_hours", answer->node_hours);
    report_set_real(row->object, "efficiency", goal->samples ? answer->efficiency : NAN);
    json_object_set_new(row->object, "recommended",
                        goal->samples ? json_boolean(answer->recommended) : json_null());
    report_json(row->object);
    row->object = NULL;
}

static void print_training(const struct answer *answer, const struct goal *goal)
{
    if (goal->samples)
        printf("Simulated training: %s and %.*f node-hours, for %s of %s.\n",
               text_seconds(answer->training_s).text, printable_decimals(answer->node_hours),
               answer->node_hours, text_count(goal->epochs, "epoch", "epochs").text,
               text_count(goal->samples, "sample", "samples").text);
}

void answers_print_plan(const struct study_row *row, const struct goal *goal)
{
    printf("\nLimited by %s. What would lift that: %s.\n", row->answer.limited_by,
           row->answer.remedy);
    print_training(&row->answer, goal);
}

static void add_use(struct text_table *table, int used, int given)
{
    if (used == given)
        table_add(table, "%d", used);
    else
        table_add(table, "%d of %d", used, given);
}

static void print_plans(const struct study_row *rows, int count)
{
    struct text_table table = {0};
    table_heading(&table,
                  "plan|nodes|cores|batch|search|" REPORT_LAYOUT_HEADING "|step|images/s|memory");
    for (const struct study_row *row = rows; row < rows + count; row++) {
        table_add(&table, "%" PRId64, row->answer.plan_id);
        add_use(&table, row->layout.hosts, row->hosts);
        add_use(&table, layout_cores(&row->layout), row->cores);
        table_add(&table, "%d", row->batch);
        table_add(&table, "%s", row->strategy);
        report_add_layout(&table, &row->layout);
        table_add(&table, "%s", text_seconds(row->step_s).text);
        table_add(&table, "%.1f", row->batch / row->step_s);
        table_add(&table, "%s", text_bytes((double)row->peak_bytes).text);
    }
    printf("Simulated plans %s:\n", report_legend);
    report_print_layouts(&table, "rrrrllrrlrrr");
}

static int amount_of(const struct study_row *row)
{
    return text_equal(row->answer.counted_in, "nodes") ? row->layout.hosts
                                                       : layout_cores(&row->layout);
}

static void print_limits(const struct study_row *rows, int count, const struct goal *goal)
{
    struct text_table table = {0};
    table_add(&table, "plan");
    table_add(&table, "%s", rows->answer.counted_in);
    table_heading(&table, goal->samples ? "efficiency|training|node-hours|limited by|lifted by"
                                        : "efficiency|limited by|lifted by");
    for (const struct study_row *row = rows; row < rows + count; row++) {
        const struct answer *answer = &row->answer;
        table_add(&table, "%" PRId64, answer->plan_id);
        table_add(&table, "%d", amount_of(row));
        if (isnan(answer->efficiency))
            table_add(&table, "oversubscribed");
        else
            table_add(&table, "%.0f%%", floor(100 * answer->efficiency + 1e-9));
        if (goal->samples) {
            table_add(&table, "%s", text_seconds(answer->training_s).text);
            table_add(&table, "%.*f", printable_decimals(answer->node_hours), answer->node_hours);
        }
        table_add(&table, "%s", answer->limited_by);
        table_add(&table, "%s", answer->remedy);
    }
    printf("\n");
    report_table(&table, goal->samples ? "rrrrrll" : "rrrll");
}

void answers_print_study(const struct study_row *rows, int count, const struct goal *goal)
{
    print_plans(rows, count);
    print_limits(rows, count, goal);
    bool varies = false;
    for (const struct study_row *row = rows; row < rows + count; row++)
        varies |= row->cores != rows->cores;
    for (const struct study_row *row = rows; varies && row < rows + count; row++) {
        if (!row->answer.recommended)
            continue;
        printf("\nRecommended at batch %d: %s on %s, with plan %" PRId64
               ". It is the fastest with a simulated efficiency of at least %.0f%%.\n",
               row->batch, text_count(layout_cores(&row->layout), "core", "cores").text,
               text_count(row->layout.hosts, "node", "nodes").text, row->answer.plan_id,
               100 * goal->least_efficiency);
        print_training(&row->answer, goal);
    }
}
