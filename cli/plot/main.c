/* hpf-plot: draws figures from databases, prints their tables, and exports their traces. */
#include "base/file.h"
#include "base/shell.h"
#include "cli/advice.h"
#include "cli/options.h"
#include "cli/report.h"
#include "plots/formats.h"
#include "plots/plots.h"

#include <stdlib.h>
#include <string.h>

struct plot_options {
    struct plot_request request;
    struct option_texts databases, series, figures;
    const char *table, *format, *width, *plans, *trace;
    int axis, evidence;
    bool no_title, list;
};

#define AT(member) offsetof(struct plot_options, member)

static const struct option_spec output_specs[] = {
    {"output", "FOLDER", "for the figures, their data and scripts (figures)", OPTION_TEXT,
     AT(request.folder), 'o'},
    {"figure", "NAME,...", "only these figures (all that the databases support)", OPTION_TEXTS,
     AT(figures), 'f'},
    {"table", "NAME", "print a table, and draw nothing", OPTION_TEXT, AT(table), 't'},
    {"list", NULL, "name the figures and tables, and which can be made", OPTION_FLAG, AT(list)},
    {"format", "NAME,...", "pdf, svg, png (all); for a table text, csv, markdown or latex",
     OPTION_TEXT, AT(format)},
    {"width", "one|two|LENGTH", "columns of the paper, or a length such as 5.5in or 12cm (one)",
     OPTION_TEXT, AT(width)},
    {"title", "TEXT", "the heading (the model and the machine)", OPTION_TEXT, AT(request.title)},
    {"no-title", NULL, "leave the heading to the paper's caption", OPTION_FLAG, AT(no_title)},
    {"chrome-trace", "FILE", "export the plan's traces, and draw nothing", OPTION_TEXT, AT(trace)},
};

static const struct option_spec content_specs[] = {
    {"plan", "ID,...", "each database's plan and its study (as for hpf-run)", OPTION_TEXT,
     AT(plans)},
    {"series", "NAME=FILE.csv", "add a peer's measurements", OPTION_TEXTS, AT(series)},
    {"baseline", "NAME", "one-core, one-process, one-node, each, a plan's id, or a series",
     OPTION_TEXT, AT(request.baseline)},
    {"axis", "auto|cores|nodes", "what the scaling figures count", OPTION_CHOICE, AT(axis)},
    {"strategy", "NAME,...", "only these of auto, data, model, hybrid and sequential", OPTION_TEXT,
     AT(request.strategies)},
    {"evidence", "auto|measured|simulated|both", "auto simulates a series that has gaps",
     OPTION_CHOICE, AT(evidence)},
    {"hpf-version", "VERSION", "only the runs of this version", OPTION_TEXT, AT(request.version)},
};

static const struct usage_text usage = {
    .program = "hpf-plot",
    .operand = "PLAN.db",
    .summary =
        "Draw figures for a paper. Further databases, each as FILE or NAME=FILE, are overlaid.",
    .groups = {OPTION_GROUP("Output", output_specs), OPTION_GROUP("Content", content_specs)},
    .more_operands = AT(databases)};

/* The options, taken apart. */
struct command {
    struct plot_options options;
    struct plot_input *databases, *peers;
    const struct exhibit **figures; /* that were named */
    int figure_count;
    const struct exhibit *table;
    struct text formats;
    char **words; /* of options, which the rest points to */
    int word_count;
};

/* The text up to `separator`. `rest` moves past that, or becomes NULL. */
static const char *take_word(struct command *command, const char **rest, const char *separator)
{
    size_t length = strcspn(*rest, separator);
    char *word = text_format("%.*s", (int)length, *rest);
    *rest = (*rest)[length] ? *rest + length + 1 : NULL;
    return *APPEND(command->words, command->word_count) = word;
}

/* Both sides of NAME=FILE may have '=' in them, so the name ends where a file's path begins. */
static struct plot_input split_input(struct command *command, const char *word)
{
    const char *sign = *word && !file_exists(word) ? strchr(word + 1, '=') : NULL;
    while (sign && !file_exists(sign + 1) && strchr(sign + 1, '='))
        sign = strchr(sign + 1, '=');
    if (!sign)
        return (struct plot_input){NULL, word};
    char *name = text_format("%.*s", (int)(sign - word), word);
    return (struct plot_input){*APPEND(command->words, command->word_count) = name, sign + 1};
}

static bool read_inputs(struct command *command, const char *first, struct error *err)
{
    const struct plot_options *options = &command->options;
    struct plot_request *request = &command->options.request;
    for (int i = -1; i < options->databases.count; i++)
        *APPEND(command->databases, request->database_count) =
            split_input(command, i < 0 ? first : options->databases.items[i]);
    request->databases = command->databases;
    const char *rest = options->plans;
    for (int i = 0; rest; i++) {
        const char *id = take_word(command, &rest, ",");
        if (i == request->database_count)
            return error_input(err, "--plan takes one id for each database, and has more");
        if (!text_parse_integer(id, &command->databases[i].plan_id) ||
            command->databases[i].plan_id < 1)
            return error_input(err, "--plan takes the ids of plans, not '%s'", id);
    }
    for (int i = 0; i < options->series.count; i++) {
        struct plot_input peer = split_input(command, options->series.items[i]);
        if (!peer.name || !*peer.path)
            return error_input(err, "--series takes NAME=FILE.csv, not '%s'",
                               options->series.items[i]);
        *APPEND(command->peers, request->peer_count) = peer;
    }
    request->peers = command->peers;
    return true;
}

static const struct exhibit *find_exhibit(const struct exhibit *all, const char *option,
                                          const char *name, struct error *err)
{
    struct text names = {0};
    for (; all->name && !text_equal(all->name, name); all++)
        text_join(&names, ", ", all->name);
    if (!all->name)
        error_set(err, STATUS_BAD_INPUT, "%s takes %s, not '%s'", option, names.chars, name);
    free(names.chars);
    return all->name ? all : NULL;
}

static bool read_exhibits(struct command *command, struct error *err)
{
    const struct plot_options *options = &command->options;
    if (!!options->figures.count + !!options->table + !!options->trace + options->list > 1)
        return error_input(err, "give only one of --figure, --table, --list and --chrome-trace");
    for (int i = 0; i < options->figures.count; i++)
        for (const char *rest = options->figures.items[i]; rest;) {
            const char *name = take_word(command, &rest, ",");
            const struct exhibit *figure = find_exhibit(plot_figures, "--figure", name, err);
            if (!figure)
                return false;
            *APPEND(command->figures, command->figure_count) = figure;
        }
    if (options->table)
        command->table = find_exhibit(plot_tables, "--table", options->table, err);
    return command->table || !options->table;
}

static bool read_lists(struct command *command, struct error *err)
{
    struct plot_options *options = &command->options;
    for (const char *rest = options->request.strategies; rest;) {
        const char *name = take_word(command, &rest, ",");
        if (!text_has_word("auto data model hybrid sequential", name))
            return error_input(
                err, "--strategy takes auto, data, model, hybrid and sequential, not '%s'", name);
    }
    if (options->table)
        return !options->format || text_has_word("text csv markdown latex", options->format) ||
               error_input(err, "a table's --format is text, csv, markdown or latex, not '%s'",
                           options->format);
    for (const char *rest = options->format ? options->format : "pdf,svg,png"; rest;) {
        const char *name = take_word(command, &rest, ",");
        if (!text_has_word("pdf svg png", name))
            return error_input(
                err, "a figure's --format is pdf, svg or png, not '%s'; tables need --table", name);
        text_join(&command->formats, " ", name);
    }
    options->request.formats = command->formats.chars;
    return true;
}

static bool print_table(struct plotter *plotter, const struct command *command, struct error *err)
{
    const char *format = command->options.format ? command->options.format : "text";
    struct grid rows;
    char *caption = NULL;
    bool ok = plot_table(plotter, command->table, &rows, &caption, err) &&
              (rows.rows || plot_refuse(plotter, command->table, err));
    if (ok) {
        char *text = text_equal(format, "text")    ? format_aligned(&rows, caption)
                     : text_equal(format, "csv")   ? format_csv(&rows)
                     : text_equal(format, "latex") ? format_latex(&rows, caption)
                                                   : format_markdown(&rows, caption);
        fputs(text, stdout);
        free(text);
    }
    grid_free(&rows);
    free(caption);
    return ok;
}

static bool print_list(struct plotter *plotter, const struct exhibit *all, const char *heading,
                       struct error *err)
{
    struct text_table table = {0};
    table_heading(&table, heading);
    bool ok = true;
    for (; ok && all->name; all++) {
        struct grid rows;
        char *caption = NULL;
        ok = plot_table(plotter, all, &rows, &caption, err);
        char *needs = plot_needs(plotter, all);
        table_add(&table, "%s", all->name);
        table_add(&table, "%s", all->about);
        table_add(&table, "%s", rows.rows ? "" : needs);
        free(needs);
        grid_free(&rows);
        free(caption);
    }
    report_table(&table, "lll");
    return ok;
}

static bool carry_out(const struct command *command, struct error *err)
{
    const struct plot_options *options = &command->options;
    struct progress progress = {.stream = options->list ? NULL : stderr, .advice = advice_for};
    struct plotter plotter;
    bool ok = plotter_open(&plotter, &options->request, &progress, err);
    if (ok && options->list)
        ok = print_list(&plotter, plot_figures, "figure|shows|lacks", err) && printf("\n") &&
             print_list(&plotter, plot_tables, "table|shows|lacks", err);
    else if (ok && options->trace)
        ok = plot_chrome_trace(&plotter, options->trace, err);
    else if (ok)
        ok = command->table ? print_table(&plotter, command, err)
                            : plot_draw(&plotter, command->figures, command->figure_count, err);
    fputs(plotter.written.chars ? plotter.written.chars : "", stdout);
    plotter_close(&plotter);
    return ok;
}

static bool plot(struct command *command, const char *first, struct error *err)
{
    static const char *const axes[] = {NULL, "cores", "nodes"};
    static const char *const evidences[] = {NULL, "measured", "simulated", "both"};
    struct plot_options *options = &command->options;
    struct plot_request *request = &options->request;
    request->axis = axes[options->axis];
    request->evidence = evidences[options->evidence];
    request->title = options->no_title ? "" : request->title;
    if (!plot_parse_width(options->width, &request->width_pt))
        return error_input(
            err,
            "--width takes one, two, or a length from 3in to 20in with its unit (in, "
            "cm, mm or pt), not '%s'",
            options->width);
    return read_inputs(command, first, err) && read_exhibits(command, err) &&
           read_lists(command, err) && carry_out(command, err);
}

int main(int argc, char **argv)
{
    char line[4096];
    shell_command_line(argc, argv, line, sizeof line);
    struct command command = {{.request = {.folder = "figures", .command = line}, .width = "one"}};
    struct error err = {0};
    const char *first = NULL;
    bool ok = options_parse(&usage, argc, argv, &command.options, &first, &err) &&
              (!first || plot(&command, first, &err));
    for (int i = 0; i < command.word_count; i++)
        free(command.words[i]);
    free(command.words);
    free(command.formats.chars);
    free(command.figures);
    free(command.peers);
    free(command.databases);
    return command_finish(usage.program, ok, &err);
}
