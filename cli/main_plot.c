/* hpf-plot: draws figures from a database, and exports its traces. */
#include "cli/options.h"
#include "db/store.h"
#include "plots/plots.h"

#include <stdio.h>

struct plot_options {
    const char *output, *trace;
    int plan;
};

#define AT(member) offsetof(struct plot_options, member)

static const struct option_spec option_specs[] = {
    {"output", "FOLDER", "for the figures, their data and scripts (figures)", OPTION_TEXT,
     AT(output), 'o'},
    {"plan", "ID", "another plan (the latest search's best)", OPTION_COUNT, AT(plan)},
    {"chrome-trace", "FILE", "export the plan's traces, and draw nothing", OPTION_TEXT, AT(trace)},
};

static const struct option_group options_group = {"Options", option_specs, COUNT_OF(option_specs)};
static const struct usage_text usage = {
    "hpf-plot", "PLAN.db", "Draw a plan's speedup over its baselines.", {{&options_group}}};

static bool draw(struct database *db, const struct plot_options *options, struct error *err)
{
    int64_t plan_id = 0;
    if (!find_plan(db, options->plan, &plan_id, err))
        return false;
    if (options->trace)
        return plot_chrome_trace(db, plan_id, options->trace, err) &&
               printf("%s\n", options->trace);
    if (!plot_speedup(db, plan_id, options->output, err))
        return false;
    static const char *const endings[] = {"pdf", "svg", "png", "csv", "gp"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        printf("%s/speedup.%s\n", options->output, endings[i]);
    return true;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    struct plot_options options = {.output = "figures"};
    const char *path = NULL;
    bool ok = options_parse(&usage, argc, argv, &options, &path, &err);
    if (ok && path) {
        struct database *db = database_open(path, true, &err);
        ok = db && draw(db, &options, &err);
        database_close(db);
    }
    return command_finish(usage.program, ok, &err);
}
