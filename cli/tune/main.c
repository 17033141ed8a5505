/* hpf-tune: reads a model, measures what it must, searches, and stores the plans. */
#include "base/numbers.h"
#include "cli/command.h"
#include "cli/report.h"
#include "cli/tune/cases.h"
#include "cli/tune/collectives.h"
#include "cli/tune/narration.h"
#include "cli/tune/summary.h"
#include "graph/rewrites/rewrite.h"
#include "keras/trace.h"
#include "study/describe.h"
#include "study/model_files.h"

#include <stdlib.h>

struct tune_options {
    const char *output, *norm_group, *loss, *hostfile, *input_shape;
    const char *lists[AXIS_COUNT];
    struct optimizer_choices optimizer;
    struct option_texts replacements;
    struct tune_request request; /* as far as options give it directly */
    int recompute, kernels;      /* choices */
    int shard, allreduce, precision;
    int ranks_per_node;
    int epochs, efficiency;
    int64_t samples, memory;
    struct session_limits limits;
    bool cache, summary, lower, describe, collectives, json;
};

#define AT(member) offsetof(struct tune_options, member)

static const struct option_spec general_specs[] = {
    {"output", "FILE", "the database, which keeps its costs and runs (plan.db)", OPTION_TEXT,
     AT(output), 'o'},
    {"input-shape", "H,W,C", "fill in or replace dimensions; A=100,8:B=20 for several inputs",
     OPTION_TEXT, AT(input_shape)},
    {"replace", "NAME=SPEC", "put a supported layer in the place of a layer or class", OPTION_TEXTS,
     AT(replacements)},
    {"reprofile", NULL, "measure costs again even if some are stored", OPTION_FLAG,
     AT(request.reprofile)},
    {"cache", NULL, "share costs with other commands, in ~/.cache/hpf", OPTION_FLAG, AT(cache)},
    {"summary", NULL, "print the layers and stop", OPTION_FLAG, AT(summary)},
    {"lower", NULL, "for the Python module: print the graph of a traced model", OPTION_FLAG,
     AT(lower)},
    {"json", NULL, "print one JSON object for each plan", OPTION_FLAG, AT(json)},
};

static const struct option_spec training_specs[] = {
    {"batch", "N,...", "global batch (128)", OPTION_TEXT, AT(lists[AXIS_BATCH])},
    {"batch-per-node", "N,...", "weak scaling: in place of --batch, N for each host", OPTION_TEXT,
     AT(lists[AXIS_BATCH_PER_NODE])},
    {"batch-per-core", "N,...", "weak scaling: in place of --batch, N for each core", OPTION_TEXT,
     AT(lists[AXIS_BATCH_PER_CORE])},
    {"norm-group", "N|auto", "samples that share batch-norm statistics (the batch)", OPTION_TEXT,
     AT(norm_group)},
    {"precision", "float32|bf16", "what products may read (bf16 under mixed_bfloat16)",
     OPTION_CHOICE, AT(precision)},
    {"loss", "NAME[:KEY=X]...", "a Keras loss, or with commas one for each output", OPTION_TEXT,
     AT(loss)},
    {"optimizer", "NAME[:KEY=X]...",
     "sgd, adam, adamw, rmsprop, adagrad, adadelta, adamax or nadam", OPTION_TEXT,
     AT(optimizer.name)},
    {"lr", "X", "learning rate", OPTION_REAL, AT(optimizer.learning_rate)},
    {"lr-schedule", "NAME:KEY=X...", "such as cosine:decay_steps=5000 or piecewise:800=0.01",
     OPTION_TEXT, AT(optimizer.schedule)},
    {"warmup", "STEPS", "raise the rate from zero before the schedule begins", OPTION_COUNT,
     AT(optimizer.warmup_steps)},
    {"momentum", "X", "of sgd or rmsprop", OPTION_REAL, AT(optimizer.momentum)},
    {"nesterov", NULL, "Nesterov's momentum, for sgd", OPTION_FLAG, AT(optimizer.nesterov)},
    {"weight-decay", "X", "shrink weights by X times the rate in each step", OPTION_TEXT,
     AT(optimizer.weight_decay)},
    {"clip-value", "X", "limit each element of a gradient", OPTION_TEXT, AT(optimizer.clip_value)},
    {"clip-norm", "X", "limit the norm of each weight's gradient", OPTION_TEXT,
     AT(optimizer.clip_norm)},
    {"global-clip-norm", "X", "limit the norm of all gradients together", OPTION_TEXT,
     AT(optimizer.global_clip_norm)},
};

static const struct option_spec machine_specs[] = {
    {"cores", "N,...", "cores in all (what the mask, cgroup or job allows)", OPTION_TEXT,
     AT(lists[AXIS_CORES])},
    {"nodes", "N,...", "hosts (all that there are, or 1 of a described machine)", OPTION_TEXT,
     AT(lists[AXIS_NODES])},
    {"memory", "SIZE", "memory of each host (what is free)", OPTION_BYTES, AT(memory)},
    {"hostfile", "FILE", "hosts, in Open MPI's format", OPTION_TEXT, AT(hostfile)},
    {"machine", "NAME|FILE", "plan for frontera, stampede2, lumi, hbv4 or a machine file",
     OPTION_TEXT, AT(request.machine)},
    {"from", "OTHER.db", "plan from costs measured elsewhere; measure nothing", OPTION_TEXT,
     AT(request.from)},
    {"series", "FILE.csv", "with those: fit the nodes' speed and spread to measured runs",
     OPTION_TEXT, AT(request.series)},
    {"collectives", NULL, "print the times of a --machine's allreduces, and take no MODEL",
     OPTION_FLAG, AT(collectives)},
    {"ranks-per-node", "N", "for --collectives (one on each core)", OPTION_COUNT,
     AT(ranks_per_node)},
    {"describe", NULL, "without a MODEL: print the machine file of these hosts", OPTION_FLAG,
     AT(describe)},
};

static const struct option_spec search_specs[] = {
    {"strategy", ",...", "one partition (data), one replica (model), or several of both",
     OPTION_TEXT, AT(lists[AXIS_STRATEGY]), .word = tune_strategy_word},
    {"partitions", "N,...", "pin the ranks in a pipeline", OPTION_TEXT, AT(lists[AXIS_PARTITIONS])},
    {"replicas", "N,...", "pin the number of pipelines", OPTION_TEXT, AT(lists[AXIS_REPLICAS])},
    {"splits", "N,...", "pin the ranks that share each sample", OPTION_TEXT,
     AT(lists[AXIS_SPLITS])},
    {"micro-batches", "N,...", "pin the pipeline depth", OPTION_TEXT,
     AT(lists[AXIS_MICRO_BATCHES])},
    {"threads", "N,...", "pin the threads of each rank", OPTION_TEXT, AT(lists[AXIS_THREADS])},
    {"schedule", ",...", "pin the schedule", OPTION_TEXT, AT(lists[AXIS_SCHEDULE]),
     .word = tune_schedule_word},
    {"cuts", "LAYER,...", "pin the layers that begin each chunk but the first", OPTION_TEXT,
     AT(request.cuts)},
    {"recompute", "auto|none|all", "repeat forward passes to save memory (where needed)",
     OPTION_CHOICE, AT(recompute)},
    {"shard", "auto|on|off", "divide the optimizer's state among replicas (where it pays)",
     OPTION_CHOICE, AT(shard)},
    {"allreduce", "auto|mpi|ring|halving|doubling|node",
     "how ranks sum (the fastest for each size)", OPTION_CHOICE, AT(allreduce)},
    {"kernels", "auto|onednn|winograd|fused|bf16", "the fastest, or these wherever they apply",
     OPTION_CHOICE, AT(kernels)},
    {"oversubscribe", NULL, "allow pins that exceed the cores, for tests", OPTION_FLAG,
     AT(request.oversubscribe)},
};

static const struct option_spec goal_specs[] = {
    {"samples", "N", "in an epoch: predict the training's time and node-hours", OPTION_NUMBER,
     AT(samples)},
    {"epochs", "N", "of that training (1)", OPTION_COUNT, AT(epochs)},
    {"efficiency", "PERCENT", "the least that a study's recommended plan must keep (70)",
     OPTION_COUNT, AT(efficiency)},
};

static const struct option_spec limit_specs[] = {
    {"time-limit", "TIME", "stop after so long, and keep what is done (0: never)", OPTION_SECONDS,
     AT(limits.time_s)},
    COMMAND_STALL_OPTION(AT(limits.stall_s)),
};

static const char *in_place_of_model(const void *settings)
{
    const struct tune_options *options = settings;
    return options->describe ? "--describe" : options->collectives ? "--collectives" : NULL;
}

static const struct usage_text usage = {
    .program = "hpf-tune",
    .operand = "MODEL",
    .summary = "Find the fastest way to train a Keras model, and store the plan for hpf-run.\n"
               "MODEL is a .keras, .h5 or .hpf file, or the JSON of model.to_json().\n"
               "Lists of values make a study, with one plan for each combination.\n"
               "Defaults are in parentheses. A SIZE is such as 1.5G, and a TIME such as 90s or 2h.",
    .groups = {OPTION_GROUP("General", general_specs),
               OPTION_GROUP("Training (by default as the model was compiled)", training_specs),
               OPTION_GROUP("Machine", machine_specs), OPTION_GROUP("Search", search_specs),
               OPTION_GROUP("How much to ask for", goal_specs),
               OPTION_GROUP("Limits", limit_specs)},
    .print_libraries = command_print_libraries,
    .in_place_of_operand = in_place_of_model};

static bool parse_norm_group(const char *text, int *group, struct error *err)
{
    int64_t number = text ? TUNE_NORM_GROUP_AUTO : 0;
    if (text && !text_equal(text, "auto") && (!text_parse_integer(text, &number) || number < 1))
        return error_input(err, "--norm-group takes a positive whole number or auto, not '%s'",
                           text);
    *group = (int)MIN(number, 1 << 30);
    return true;
}

static bool read_goal(const struct tune_options *options, struct goal *goal, struct error *err)
{
    const int64_t most_samples = (int64_t)1 << 50;
    if (options->samples == 0 || options->samples > most_samples)
        return error_input(err, "--samples takes a whole number from 1 to 2^50");
    if (options->epochs && options->samples < 0)
        return error_input(err, "--epochs needs --samples, the number of samples in an epoch");
    if (options->efficiency > 100)
        return error_input(err, "--efficiency takes a percentage from 1 to 100");
    *goal = (struct goal){.samples = MAX(options->samples, 0),
                          .epochs = MAX(options->epochs, 1),
                          .least_efficiency = options->efficiency / 100.0};
    return true;
}

static bool tune_model(struct session *session, const struct tune_options *options,
                       const char *path, struct model *model, struct error *err)
{
    static const char *const kernel_families[] = {NULL, "onednn", "winograd", KERNEL_FUSED, "bf16"};
    static const char *const allreduces[] = {NULL, "mpi", "ring", "halving", "doubling", "node"};
    struct tune_request request = options->request;
    struct tune_case *cases = tune_cases_list(options->lists, &request.case_count, err);
    request.model = model;
    request.model_path = path;
    request.cases = cases;
    request.memory_bytes = (size_t)options->memory;
    request.kernels = kernel_families[options->kernels];
    request.allreduce = allreduces[options->allreduce];
    request.recompute = (enum recompute)options->recompute;
    request.precision = options->precision + 1;
    request.shard = (enum sharding)options->shard;
    session->database = options->output ? options->output : "plan.db";
    session->caches = options->cache;
    session->hostfile = options->hostfile;

    struct narration narration = {.session = session, .request = &request, .json = options->json};
    struct tune_observer observer = narration_observer(&narration);
    bool ok = cases && parse_norm_group(options->norm_group, &request.norm_group, err) &&
              read_goal(options, &request.goal, err) &&
              tune_study(session, &request, &observer, err);
    narration_finish(&narration);
    free(cases);
    return ok;
}

static bool describe(struct session *session, const struct tune_options *options, struct error *err)
{
    bool plans = options->request.machine || options->request.from || options->request.series ||
                 options->memory || options->samples >= 0 || options->epochs;
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        plans |= options->lists[axis] != NULL;
    if (plans)
        return error_input(err,
                           "--describe measures the hosts as they are and plans nothing, so it "
                           "takes only --hostfile, --output and the limits");
    session->hostfile = options->hostfile;
    char *text = describe_hosts(session, options->output, err);
    bool ok = text != NULL;
    if (ok && !options->output)
        fputs(text, stdout);
    free(text);
    return ok;
}

/* The word "classes" in place of a trace tells Python which layers to leave untraced. */
static bool lower(const char *path, const struct keras_overrides *overrides, struct error *err)
{
    json_t *result = text_equal(path, "classes") ? keras_list_classes()
                                                 : keras_lower_trace(path, overrides, err);
    if (!result)
        return false;
    json_dumpf(result, stdout, 0); /* with all digits, which a checkpoint compares */
    json_decref(result);
    return true;
}

static bool tune(struct session *session, int argc, char **argv, struct error *err)
{
    struct tune_options options = {.optimizer = {.learning_rate = -1, .momentum = -1},
                                   .samples = -1,
                                   .precision = -1,
                                   .efficiency = 70,
                                   .limits = SESSION_LIMITS};
    const char *path = NULL;
    if (!options_parse(&usage, argc, argv, &options, &path, err))
        return false;
    if (!path)
        return true;
    if (options.collectives)
        return collectives_print(
            &(struct collectives_question){.machine = options.request.machine,
                                           .nodes = options.lists[AXIS_NODES],
                                           .ranks_per_node = options.ranks_per_node,
                                           .json = options.json},
            err);
    if (options.ranks_per_node)
        return error_input(err, "--ranks-per-node goes with --collectives; to pin a plan's ranks, "
                                "give --threads");
    session_set_limits(session, &options.limits);
    if (options.describe)
        return describe(session, &options, err);
    struct keras_overrides overrides = {.loss = options.loss,
                                        .optimizer = options.optimizer,
                                        .replacements = options.replacements.items,
                                        .replacement_count = options.replacements.count,
                                        .input_shapes = options.input_shape,
                                        .has_precision = options.precision >= 0,
                                        .layers_only = options.summary};
    if (options.lower)
        return lower(path, &overrides, err);
    struct model model;
    if (!model_files_read(path, &overrides, &model, err))
        return false;
    if (options.summary) {
        graph_rewrite(&model.graph, all_rewrites);
        summary_print(&model, options.json);
    }
    for (int i = 0; i < model.warning_count; i++)
        progress_note(&session->progress, "Warning: %s", model.warnings[i]);
    bool ok = options.summary || tune_model(session, &options, path, &model, err);
    model_free(&model);
    return ok;
}

int main(int argc, char **argv)
{
    return command_main(usage.program, tune, argc, argv);
}
