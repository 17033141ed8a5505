/* hpf-tune: reads a model, measures what it must, searches, and stores the plans. */
#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"
#include "cli/options.h"
#include "cli/report.h"
#include "cli/tune.h"
#include "db/store.h"
#include "planner/planner.h"
#include "schedule/generator.h"

#include <stdlib.h>
#include <string.h>

#define AT(member) offsetof(struct tune_options, member)

static const struct option_spec option_specs[] = {
    {"output", "FILE", "the database, which keeps its costs and runs (plan.db)", OPTION_TEXT,
     AT(output), 'o'},
    {"batch", "N", "global batch (128)", OPTION_COUNT, AT(batch)},
    {"batch-per-node", "N", "weak scaling, in place of --batch", OPTION_COUNT, AT(batch_per_node)},
    {"batch-per-core", "N", "likewise", OPTION_COUNT, AT(batch_per_core)},
    {"norm-group", "N|auto", "samples that share batch-norm statistics (16)", OPTION_TEXT,
     AT(norm_group)},
    {"optimizer", "NAME", "sgd, in place of the file's", OPTION_TEXT, AT(optimizer)},
    {"lr", "X", "learning rate (the file's, else 0.01)", OPTION_REAL, AT(learning_rate)},
    {"momentum", "X", "momentum (the file's, else 0.9)", OPTION_REAL, AT(momentum)},
    {"loss", "NAME", "[sparse_]categorical_crossentropy, in place of the file's", OPTION_TEXT,
     AT(loss)},
    {"input-shape", "H,W,C", "fill in or replace the input's dimensions", OPTION_TEXT,
     AT(input_shape)},
    {"replace", "NAME=SPEC", "put a supported layer in the place of a layer or class", OPTION_TEXTS,
     AT(replacements)},
    {"cores", "N", "cores in all (what the mask, cgroup or job allows)", OPTION_COUNT, AT(cores)},
    {"nodes", "N", "hosts (all that there are, or 1 of a described machine)", OPTION_COUNT,
     AT(nodes)},
    {"memory", "SIZE", "memory of each host (what is free)", OPTION_BYTES, AT(memory)},
    {"hostfile", "FILE", "hosts, in Open MPI's format", OPTION_TEXT, AT(hostfile)},
    {"machine", "NAME|FILE", "plan for frontera, stampede2 or a described cluster", OPTION_TEXT,
     AT(machine)},
    {"from", "OTHER.db", "plan from costs measured elsewhere; measure nothing", OPTION_TEXT,
     AT(from)},
    {"strategy", "auto|data|model|hybrid", "limit the search", OPTION_CHOICE, AT(strategy)},
    {"partitions", "N", "pin the ranks in a pipeline", OPTION_COUNT, AT(partitions)},
    {"replicas", "N", "pin the number of pipelines", OPTION_COUNT, AT(replicas)},
    {"micro-batches", "N", "pin the pipeline depth", OPTION_COUNT, AT(micro_batches)},
    {"threads", "N", "pin the threads of each rank", OPTION_COUNT, AT(threads)},
    {"cuts", "LAYER,...", "pin the layers that begin each chunk but the first", OPTION_TEXT,
     AT(cuts)},
    {"schedule", "NAME", "pin gpipe, 1f1b, interleaved, zb-h1 or zb-v", OPTION_TEXT, AT(schedule)},
    {"recompute", "auto|none|all", "repeat forward passes to save memory (where needed)",
     OPTION_CHOICE, AT(recompute)},
    {"kernels", "auto|onednn|winograd", "the fastest, or these wherever they apply", OPTION_CHOICE,
     AT(kernels)},
    {"oversubscribe", NULL, "allow pins that exceed the cores, for tests", OPTION_FLAG,
     AT(oversubscribe)},
    {"reprofile", NULL, "measure costs again even if some are stored", OPTION_FLAG, AT(reprofile)},
    {"summary", NULL, "print the layers and stop", OPTION_FLAG, AT(summary)},
    {"json", NULL, "print one JSON object", OPTION_FLAG, AT(json)},
};

static const struct option_group options_group = {"Options", option_specs, COUNT_OF(option_specs)};
static const struct usage_text usage = {
    "hpf-tune",
    "MODEL",
    "Find the fastest way to train a Keras model, and store the plan for hpf-run.",
    {{&options_group}}};

static const char *const kernel_families[] = {NULL, "onednn", "winograd"};

static bool read_model(const char *path, const struct tune_options *options,
                       struct keras_model *model, struct error *err)
{
    struct keras_overrides overrides = {
        .loss = options->loss,
        .optimizer = {options->optimizer, options->learning_rate, options->momentum},
        .replacements = options->replacements.items,
        .replacement_count = options->replacements.count,
        .input_shapes = options->input_shape,
        .layers_only = options->summary};
    if (options->momentum > 1)
        return error_input(err, "--momentum takes a number from 0 to 1");
    return keras_read(path, &overrides, model, err);
}

static bool check_output(const char *path, struct error *err)
{
    if (!file_check_writable(path, err))
        return false;
    if (file_size(path) == 0)
        return true;
    struct database *db = database_open(path, true, err);
    database_close(db);
    return db || error_within(err, "will not overwrite the output");
}

static bool choose_recipe(struct tuning *tuning, const struct keras_model *model, struct error *err)
{
    const struct tune_options *options = tuning->options;
    struct search *search = &tuning->search;
    if (!!options->batch + !!options->batch_per_node + !!options->batch_per_core > 1)
        return error_input(err, "give only one of --batch, --batch-per-node and --batch-per-core");
    int64_t batch = options->batch + (int64_t)options->batch_per_node * search->hosts +
                    (int64_t)options->batch_per_core * search->cores;
    if (batch > 1 << 30)
        return error_input(err, "the batch may have at most 2^30 samples");
    batch = batch ? batch : 128;
    int64_t group = space_auto_norm_group((int)batch, search->cores);
    if (!text_equal(options->norm_group, "auto") &&
        (!text_parse_integer(options->norm_group, &group) || group < 1))
        return error_input(err, "--norm-group takes a positive whole number or auto, not '%s'",
                           options->norm_group);
    search->recipe = (struct recipe){(int)batch, (int)MIN(group, batch), model->optimizer};
    static const char *const strategies[] = {"auto", "data", "model", "hybrid"};
    TEXT_SET(search->strategy, strategies[options->strategy]);
    TEXT_SET(search->scaling, options->batch_per_node   ? "per node"
                              : options->batch_per_core ? "per core"
                                                        : "strong");
    TEXT_SET(search->loss, model->loss);
    graph_finish(tuning->graph, search->recipe.norm_group);
    return true;
}

static int find_cut(const struct graph *graph, const char *name)
{
    for (int u = 0; u < graph->unit_count; u++)
        if (text_equal(graph_unit_name(graph, u), name))
            return u;
    for (int l = 0; l < graph->layer_count; l++)
        if (text_equal(graph->layers[l].name, name))
            return graph->layers[l].unit;
    return NO_UNIT;
}

static bool read_cuts(const struct graph *graph, const char *list, int **cuts, int *count,
                      struct error *err)
{
    char *copy = heap_string(list);
    bool ok = true;
    for (char *rest = copy; ok && rest;) {
        const char *name = strsep(&rest, ",");
        int unit = find_cut(graph, name);
        int before = *count;
        if (unit > 0)
            numbers_insert(cuts, count, unit);
        if (unit == NO_UNIT)
            ok = error_input(err, "--cuts: the model has no layer named '%s'; --summary lists them",
                             name);
        else if (*count == before)
            ok = error_input(err,
                             "--cuts: a cut before '%s' would leave an empty chunk, since it is "
                             "fused with the input or another cut; --summary shows the units",
                             name);
    }
    free(copy);
    return ok;
}

static bool read_pins(struct tuning *tuning, int **cuts, struct error *err)
{
    const struct tune_options *options = tuning->options;
    struct pins *pins = &tuning->space.pins;
    *pins = (struct pins){options->partitions,
                          options->replicas,
                          options->micro_batches,
                          options->threads,
                          text_equal(options->schedule, "auto") ? NULL : options->schedule,
                          kernel_families[options->kernels],
                          (enum strategy)options->strategy,
                          (enum recompute)options->recompute,
                          .oversubscribe = options->oversubscribe};
    if (pins->schedule && !generator_find(pins->schedule)) {
        struct text names = {0};
        for (int g = 0; generator_at(g); g++)
            text_join(&names, "|", generator_at(g)->name);
        error_set(err, STATUS_BAD_INPUT, "--schedule takes %s, not '%s'", names.chars,
                  pins->schedule);
        free(names.chars);
        return false;
    }
    if (options->cuts && !read_cuts(tuning->graph, options->cuts, cuts, &pins->cut_count, err))
        return false;
    pins->cuts = *cuts;
    return space_check(&tuning->space, err);
}

static void announce(const struct tuning *tuning, const struct keras_model *model)
{
    const struct search *search = &tuning->search;
    const struct recipe *recipe = &search->recipe;
    const struct machine *machine = &search->machine;
    struct progress *progress = &tuning->session->progress;
    progress_note(progress, "Model: %s, %d layers in %d units, %lld parameters",
                  tuning->graph->name, model->layer_count, tuning->graph->unit_count,
                  (long long)graph_parameters(tuning->graph));
    progress_note(progress, "Training: batch %d, %s%s, SGD at %g with momentum %g%s", recipe->batch,
                  search->loss, model->default_loss ? " (by default)" : "",
                  recipe->optimizer.learning_rate, recipe->optimizer.momentum,
                  model->default_optimizer ? " (by default)" : "");
    if (graph_uses_groups(tuning->graph))
        progress_note(progress, "Batch norm: statistics over groups of %d samples%s",
                      recipe->norm_group,
                      text_equal(tuning->options->norm_group, "auto")
                          ? ", chosen for throughput; it changes what is learned"
                          : " (--norm-group)");
    progress_note(progress, "Machine: %s, %s on %s with %s each%s",
                  *machine->name ? machine->name : machine->cpu_model,
                  text_count(search->cores, "core", "cores").text,
                  text_count(search->hosts, "host", "hosts").text,
                  text_bytes((double)machine->memory_bytes).text,
                  search->extrapolated ? " (simulated)" : "");
}

static void warn_of_groups(const struct tuning *tuning, const struct plan *plan)
{
    const struct layout *layout = &plan->layout;
    int groups = divide_up(tuning->search.recipe.batch, tuning->graph->norm_group);
    bool exhausted =
        groups / layout->replicas == layout->micro_batches && !tuning->options->micro_batches;
    bool idle = (layout_cores(layout) < tuning->search.cores && !tuning->options->replicas) ||
                plan->breakdowns[0].bubble_s > 0.05 * plan->predicted_step_s;
    if (graph_uses_groups(tuning->graph) && tuning->graph->norm_group > 1 && exhausted && idle)
        progress_note(&tuning->session->progress,
                      "Warning: the batch has only %s, which limits replicas x "
                      "micro-batches; a larger --batch or smaller --norm-group may be faster",
                      text_count(groups, "norm group", "norm groups").text);
}

static void warn_of_reference_kernels(const struct tuning *tuning, const struct plan *plan)
{
    const struct graph *graph = tuning->graph;
    for (int i = 0; i < tuning->profile.cost_count; i++) {
        const struct unit_cost *cost = &tuning->profile.costs[i];
        if (cost->phase == PHASE_UPDATE || !text_starts_with(cost->implementation, "ref") ||
            !text_equal(cost->kernel, plan->kernels[cost->kind].name[cost->phase]))
            continue;
        progress_note(&tuning->session->progress,
                      "Warning: oneDNN has only its slow reference kernel (%s) "
                      "for the %s pass of layer '%s'",
                      cost->implementation, phase_names[cost->phase],
                      graph_unit_name(graph, graph->kinds[cost->kind].first_unit));
        return;
    }
}

static bool store(struct tuning *tuning, struct search_result *result, struct error *err)
{
    struct search *search = &tuning->search;
    TEXT_SET(search->command, tuning->session->command);
    char *hostfile = file_resolve(tuning->options->hostfile ? tuning->options->hostfile : "");
    TEXT_SET(search->hostfile, hostfile);
    free(hostfile);

    struct database *db = database_begin(tuning->session->database, err);
    if (!db)
        return false;
    search->model_id = store_model(db, tuning->graph);
    search->file_id = store_model_file(db, tuning->graph, &tuning->model->config, tuning->weights);
    search->profile_id = tuning->profile.id;
    store_profile(db, tuning->graph, &tuning->profile);
    store_search(db, tuning->graph, search, result);
    bool ok = database_commit(db, err);
    database_close(db);
    return ok;
}

static bool search_and_store(struct tuning *tuning, struct error *err)
{
    double start_s = process_now_s();
    if (!tune_obtain_profile(tuning, err))
        return false;
    tuning->search.profile_s = process_now_s() - start_s;
    struct search_result result;
    if (!planner_search(&tuning->space, &tuning->profile, &result, err))
        return false;
    tuning->search.search_s = process_now_s() - start_s - tuning->search.profile_s;

    bool ok = store(tuning, &result, err);
    if (ok) {
        warn_of_groups(tuning, result.plans);
        warn_of_reference_kernels(tuning, result.plans);
        report_search(tuning->graph, &tuning->search, &result, tuning->options->json);
        fflush(stdout);
        progress_note(&tuning->session->progress,
                      "Stored in %s, after %s of measuring and %s of searching",
                      tuning->session->database, text_seconds(tuning->search.profile_s).text,
                      text_seconds(tuning->search.search_s).text);
    }
    search_result_free(&result);
    return ok;
}

static bool tune_model(struct session *session, const struct tune_options *options,
                       const char *path, struct keras_model *model, struct error *err)
{
    struct tuning tuning = {
        .session = session, .options = options, .model = model, .graph = &model->graph};
    tuning.space = (struct space){.graph = tuning.graph, .search = &tuning.search};
    session->database = options->output;
    session->hostfile = options->hostfile;
    int *cuts = NULL;
    if (model->has_weights)
        tuning.weights = weights_file_open(path, tuning.graph, err);
    bool ok = (!model->has_weights || tuning.weights) && check_output(options->output, err) &&
              tune_choose_target(&tuning, err) && choose_recipe(&tuning, model, err) &&
              read_pins(&tuning, &cuts, err);
    if (ok)
        announce(&tuning, model);
    ok = ok && search_and_store(&tuning, err);
    weights_file_close(tuning.weights);
    free(cuts);
    free(tuning.search.links);
    profile_free(&tuning.profile);
    return ok;
}

static bool tune(struct session *session, int argc, char **argv, struct error *err)
{
    struct tune_options options = {
        .output = "plan.db", .norm_group = "16", .learning_rate = -1, .momentum = -1};
    const char *path = NULL;
    if (!options_parse(&usage, argc, argv, &options, &path, err))
        return false;
    if (!path)
        return true;
    struct keras_model model;
    if (!read_model(path, &options, &model, err))
        return false;
    if (options.summary)
        report_summary(&model, options.json);
    for (int i = 0; i < model.warning_count; i++)
        progress_note(&session->progress, "Warning: %s", model.warnings[i]);
    bool ok = options.summary || tune_model(session, &options, path, &model, err);
    keras_model_free(&model);
    return ok;
}

int main(int argc, char **argv)
{
    return session_main(usage.program, tune, argc, argv);
}
