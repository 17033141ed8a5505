#include "cli/run/options.h"

#include "base/file.h"
#include "cli/command.h"
#include "db/database.h"

#include <stdio.h>

#define AT(member) offsetof(struct run_options, member)

static const struct option_spec data_specs[] = {
    {"data", "PATH", "NumPy, CIFAR or IDX files, or images by class (else: benchmark)", OPTION_PATH,
     AT(request.training.data.path)},
    {"validation-split", "SHARE", "hold out this share of the training set, chosen by --seed",
     OPTION_REAL, AT(request.training.data.validation_split)},
    {"split", "auto|train|test|validation", "the set to evaluate or predict", OPTION_CHOICE,
     AT(request.training.data.split)},
    {"no-shuffle", NULL, "take the samples in order", OPTION_FLAG,
     AT(request.training.data.no_shuffle)},
    {"scale", NULL, "divide inputs of bytes by 255, as is usual for pixels", OPTION_FLAG,
     AT(request.training.data.scale)},
    {"no-scale", NULL, "keep bytes as they are, also in images, CIFAR and IDX", OPTION_FLAG,
     AT(request.training.data.no_scale)},
    {"flip", NULL, "mirror half of the training images left to right", OPTION_FLAG,
     AT(request.training.data.flip)},
    {"shift", "PIXELS", "move training images by up to so much each way", OPTION_COUNT,
     AT(request.training.data.shift)},
    {"class-weights", "CLASS=WEIGHT,...", "weigh these classes in the training loss (1)",
     OPTION_TEXT, AT(class_weights)},
};

static const struct option_spec training_specs[] = {
    {"epochs", "N", "passes over the data, in all (1)", OPTION_COUNT, AT(request.training.epochs)},
    {"steps", "N", "end after so many steps in all; a benchmark times so many", OPTION_COUNT,
     AT(request.training.steps)},
    {"patience", "N", "end after N epochs without progress, and save the best", OPTION_COUNT,
     AT(request.training.patience)},
    {"monitor", "NAME", "the figure that must improve (val_loss)", OPTION_NAME,
     AT(request.training.monitor)},
    {"weights", "PATH", "start from a Keras file or a checkpoint (the model's own)", OPTION_PATH,
     AT(request.training.weights)},
    {"fresh-optimizer", NULL, "leave out the optimizer's state that comes with them", OPTION_FLAG,
     AT(request.training.fresh_optimizer)},
    {"save", "FILE", "NAME.weights.h5, .keras, .h5 or .hpf (a new file by the database)",
     OPTION_PATH, AT(request.training.save)},
    {"checkpoint", "DIR", "keep checkpoints here (a new folder, until the end)", OPTION_PATH,
     AT(request.training.checkpoint)},
    {"checkpoint-every", "TIME", "write one so often (15m; 0: every step)", OPTION_SECONDS,
     AT(request.training.checkpoint_every_s)},
    {"resume", NULL, "go on from the latest checkpoint, if there is one", OPTION_FLAG,
     AT(request.training.resume)},
    {"save-stopped", NULL, "save the weights of a run that is stopped early too", OPTION_FLAG,
     AT(request.training.save_stopped)},
    {"metrics", "LIST", "such as auc,mae,top_k_accuracy:k=3, or none (the model's own)",
     OPTION_TEXT, AT(metrics)},
    {"evaluate", NULL, "train nothing, and give the weights' loss and metrics", OPTION_FLAG,
     AT(request.evaluate)},
    {"predict", "FILE.npy", "train nothing, and write the model's outputs", OPTION_PATH,
     AT(request.predict)},
    {"dry-run", NULL, "check the plan, data and outputs, and run nothing", OPTION_FLAG,
     AT(request.dry_run)},
};

static const struct option_spec benchmark_specs[] = {
    {"top", "K", "measure the K best; the winner becomes the default", OPTION_COUNT,
     AT(request.top)},
    {"all", NULL, "measure each plan that fits, until it has its repeats", OPTION_FLAG,
     AT(request.all)},
    {"nodes", "N", "with --all, only the plans for so many hosts", OPTION_COUNT, AT(request.nodes)},
    {"repeats", "N", "runs of each plan, in turns (1; 3 with --all or --top)", OPTION_COUNT,
     AT(request.repeats)},
    {"rerun", "RUN", "measure a stored run again, and show the difference", OPTION_COUNT,
     AT(rerun)},
    {"no-baselines", NULL, "benchmark the plan alone", OPTION_FLAG, AT(request.no_baselines)},
    {"baseline-budget", "TIME", "skip a baseline predicted to take longer (5m)", OPTION_SECONDS,
     AT(request.baseline_budget_s)},
};

static const struct option_spec running_specs[] = {
    {"plan", "ID", "another plan (the recommended one, or the latest search's)", OPTION_COUNT,
     AT(plan)},
    {"seed", "N", "of initial weights, shuffling and dropout (0)", OPTION_NUMBER, AT(request.seed)},
    {"hostfile", "FILE", "hosts, in Open MPI's format (the one tuned with)", OPTION_TEXT,
     AT(request.hostfile)},
    {"sbatch", NULL, "write a Slurm script that does the rest of this command", OPTION_FLAG,
     AT(sbatch)},
    {"merge", "OTHER.db...", "add other databases or files of results, and run nothing",
     OPTION_TEXTS, AT(merge)},
    {"oversubscribe", NULL, "run on hosts that are too small, as no measure of speed", OPTION_FLAG,
     AT(request.oversubscribe)},
    {"synchronous-sends", NULL, "let no send finish before its receive, for tests", OPTION_FLAG,
     AT(request.synchronous_sends)},
    {"orders", "DIR", "run the batches that Python orders in this folder", OPTION_PATH,
     AT(request.training.orders)},
    {"json", NULL, "print a JSON object for each plan", OPTION_FLAG, AT(json)},
};

static const struct option_spec limit_specs[] = {
    {"time-limit", "TIME", "stop after so long (before a Slurm job ends; 0: never)", OPTION_SECONDS,
     AT(limits.time_s)},
    COMMAND_STALL_OPTION(AT(limits.stall_s)),
    {"lock-timeout", "TIME", "wait so long for another writer of the database (1m)", OPTION_SECONDS,
     AT(request.lock_patience_s)},
};

static const struct usage_text usage = {
    .program = "hpf-run",
    .operand = "PLAN.db",
    .summary = "Train a plan from hpf-tune on data, or measure its speed against baselines.\n"
               "The plan has the model, batch, loss and optimizer; hpf-tune sets those.\n"
               "Defaults are in parentheses. A TIME is such as 90s, 15m, 2h or 1-12:00:00.",
    .groups = {OPTION_GROUP("Data", data_specs), OPTION_GROUP("Training", training_specs),
               OPTION_GROUP("Benchmarks", benchmark_specs), OPTION_GROUP("Running", running_specs),
               OPTION_GROUP("Limits", limit_specs)},
    .more_operands = AT(more_operands),
    .print_libraries = command_print_libraries};

static const struct run_options defaults = {.request = {.training = TRAINING_DEFAULTS,
                                                        .baseline_budget_s = 300,
                                                        .lock_patience_s = DATABASE_PATIENCE_S},
                                            .limits = SESSION_LIMITS};

/* An option that the task would ignore is a mistake. */
static bool check_task(const struct run_request *request, struct error *err)
{
    const struct training *training = &request->training;
    enum { TRAINING = 1, INFERENCE = 2, BENCHMARK = 4, ON_DATA = TRAINING | INFERENCE };
    const struct data_options *data = &training->data;
    const struct {
        const char *name;
        bool given;
        int suits;
    } rules[] = {
        {"evaluate", request->evaluate, INFERENCE},
        {"predict", *request->predict, INFERENCE},
        {"save", *training->save, ON_DATA},
        {"epochs", training->epochs, TRAINING},
        {"steps", training->steps, TRAINING | BENCHMARK},
        {"checkpoint", *training->checkpoint, TRAINING},
        {"checkpoint-every",
         training->checkpoint_every_s != defaults.request.training.checkpoint_every_s, TRAINING},
        {"patience", training->patience, TRAINING},
        {"monitor", *training->monitor, TRAINING},
        {"fresh-optimizer", training->fresh_optimizer, TRAINING},
        {"resume", training->resume, TRAINING},
        {"save-stopped", training->save_stopped, TRAINING},
        {"weights", *training->weights, ON_DATA},
        {"validation-split", data->validation_split > 0, ON_DATA},
        {"split", data->split, INFERENCE},
        {"no-shuffle", data->no_shuffle, ON_DATA},
        {"scale", data->scale, ON_DATA},
        {"no-scale", data->no_scale, ON_DATA},
        {"flip", data->flip, ON_DATA},
        {"shift", data->shift, ON_DATA},
        {"class-weights", *data->class_weights, TRAINING},
        {"metrics", *training->metrics, ON_DATA},
        {"orders", *training->orders, ON_DATA},
    };
    int task = !*data->path ? BENCHMARK : run_request_trains(request) ? TRAINING : INFERENCE;
    for (int i = 0; i < COUNT_OF(rules); i++) {
        const char *name = rules[i].name;
        if (!rules[i].given || rules[i].suits & task)
            continue;
        if (task == BENCHMARK)
            return error_input(err, "--%s needs --data; without data hpf-run only benchmarks",
                               name);
        if (task == TRAINING)
            return error_input(err, "--%s goes with --evaluate or --predict", name);
        return error_input(err,
                           "--%s is for training, and --%s trains nothing; it takes a Keras file "
                           "or a checkpoint through --weights",
                           name, request->evaluate ? "evaluate" : "predict");
    }
    return true;
}

static bool check_pairs(const struct run_options *options, struct error *err)
{
    const struct training *training = &options->request.training;
    bool has_data = *training->data.path;
    bool chooses = options->plan || options->request.top || options->request.all;
    const struct {
        bool applies;
        const char *message;
    } mistakes[] = {
        {has_data && options->request.top,
         "--top benchmarks, so it takes no --data; run it first, and then train"},
        {has_data && options->request.all, "--all benchmarks, so it takes no --data"},
        {has_data && (options->rerun || options->request.repeats),
         "--rerun and --repeats are for benchmarks, so they take no --data"},
        {options->request.all && options->plan, "--all measures every plan, so it takes no --plan"},
        {options->rerun && chooses,
         "--rerun takes its plan from the run, so it takes no --plan, --top or --all"},
        {options->request.nodes && !options->request.all,
         "--nodes picks among the plans of --all; hpf-tune --nodes makes a plan for so many"},
        {options->request.dry_run &&
             (options->request.all || options->request.top || options->rerun),
         "--dry-run checks one plan, so it takes no --all, --top or --rerun"},
        {options->sbatch && options->request.dry_run,
         "--sbatch makes the checks of --dry-run by itself"},
        {options->sbatch && options->request.hostfile,
         "--sbatch takes no --hostfile, since Slurm picks the hosts"},
        {options->merge.count &&
             (has_data || chooses || options->rerun || options->sbatch || options->request.dry_run),
         "--merge only merges; run plans with another command"},
        {training->data.scale && training->data.no_scale,
         "--scale and --no-scale contradict each other; give one"},
        {*training->monitor && !training->patience, "--monitor needs --patience"},
        {*training->orders && training->patience,
         "--patience does not go with --orders; in Python, use Keras's EarlyStopping"},
        {training->resume && !*training->checkpoint,
         "--resume needs --checkpoint DIR; a stopped run prints its folder"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        if (mistakes[i].applies)
            return error_input(err, "%s", mistakes[i].message);
    return true;
}

static bool check_input(const char *path, struct error *err)
{
    return !*path || file_is_folder(path) || file_check_readable(path, err);
}

static bool check_values(const struct run_request *request, struct error *err)
{
    const struct training *training = &request->training;
    const char *predict = request->predict;
    if (training->data.validation_split >= 1)
        return error_input(err, "--validation-split %g: give a share below 1, such as 0.1",
                           training->data.validation_split);
    if (*predict && !text_ends_with(predict, ".npy"))
        return error_input(err, "--predict %s: the name must end in .npy", predict);
    return check_input(training->data.path, err) && check_input(training->weights, err);
}

/* The request holds its texts, so that it can travel to the ranks. */
static bool copy_list(const char *name, const char *list, char *to, size_t size, struct error *err)
{
    return !list || (size_t)snprintf(to, size, "%s", list) < size ||
           error_input(err, "--%s may have at most %zu characters", name, size - 1);
}

bool run_options_parse(int argc, char **argv, struct run_options *options, struct error *err)
{
    *options = defaults;
    options->argc = argc;
    options->argv = argv;
    if (!options_parse(&usage, argc, argv, options, &options->database, err))
        return false;
    if (!options->database)
        return true;
    if (options->more_operands.count && !options->merge.count)
        return error_input(err,
                           "unexpected argument '%s': hpf-run takes one PLAN.db, and data goes "
                           "after --data",
                           options->more_operands.items[0]);
    struct training *training = &options->request.training;
    return copy_list("metrics", options->metrics, training->metrics, sizeof training->metrics,
                     err) &&
           copy_list("class-weights", options->class_weights, training->data.class_weights,
                     sizeof training->data.class_weights, err) &&
           check_task(&options->request, err) && check_pairs(options, err) &&
           check_values(&options->request, err);
}
