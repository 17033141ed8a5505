#include "cli/run/train.h"

#include "base/file.h"
#include "cli/run/data_options.h"
#include "schedule/verify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define AT(member) offsetof(struct training, member)

static const struct option_spec option_specs[] = {
    {"epochs", "N", "passes over the data, in all (1)", OPTION_COUNT, AT(epochs)},
    {"steps", "N", "end after so many steps in all, or time so many", OPTION_COUNT, AT(steps)},
    {"weights", "PATH", "start from a Keras file or a checkpoint (the model's own)", OPTION_PATH,
     AT(weights)},
    {"save", "FILE", "NAME.weights.h5, .keras or .h5 (a new file by the database)", OPTION_PATH,
     AT(save)},
    {"checkpoint", "DIR", "keep checkpoints here (a new folder, until the end)", OPTION_PATH,
     AT(checkpoint)},
    {"checkpoint-every", "TIME", "such as 90s or 1h; 0 is every step (15m)", OPTION_SECONDS,
     AT(checkpoint_every_s)},
    {"resume", NULL, "go on from the latest checkpoint, if there is one", OPTION_FLAG, AT(resume)},
    {"save-stopped", NULL, "save the weights of a run that is stopped early too", OPTION_FLAG,
     AT(save_stopped)},
    {"evaluate", NULL, "train nothing, and give the weights' loss and accuracy", OPTION_FLAG,
     AT(evaluate)},
    {"predict", "FILE.npy", "train nothing, and write the model's outputs", OPTION_PATH,
     AT(predict)},

    {"dry-run", NULL, "check the plan, data and outputs, and run nothing", OPTION_FLAG,
     AT(dry_run)},
};

const struct option_group training_options = {"Training", option_specs, COUNT_OF(option_specs)};

static bool check_combination(const struct training *training, struct error *err)
{
    enum { TRAINING = 1, INFERENCE = 2, BENCHMARK = 4 };
    const struct {
        const char *name;
        bool given;
        int suits;
    } rules[] = {
        {"evaluate", training->evaluate, INFERENCE},
        {"predict", *training->predict, INFERENCE},

        {"save", *training->save, TRAINING | INFERENCE},
        {"epochs", training->epochs, TRAINING},
        {"steps", training->steps, TRAINING | BENCHMARK},
        {"checkpoint", *training->checkpoint, TRAINING},
        {"resume", training->resume, TRAINING},
        {"save-stopped", training->save_stopped, TRAINING},
        {"weights", *training->weights, TRAINING | INFERENCE},
    };
    int task = !*training->data.path ? BENCHMARK : training_learns(training) ? TRAINING : INFERENCE;
    for (int i = 0; i < COUNT_OF(rules); i++) {
        const char *name = rules[i].name;
        if (!rules[i].given || rules[i].suits & task)
            continue;
        if (task == BENCHMARK)
            return error_input(err, "--%s needs --data; without data hpf-run only benchmarks",
                               name);

        return error_input(err,
                           "--%s is for training, and --%s trains nothing; it takes a Keras file "
                           "or a checkpoint through --weights",
                           name, training->evaluate ? "evaluate" : "predict");
    }
    return true;
}

static bool is_same_file(const char *a, const char *b)
{
    char *resolved[] = {file_resolve(a), file_resolve(b)};
    bool same = *a && text_equal(resolved[0], resolved[1]);
    free(resolved[0]);
    free(resolved[1]);
    return same;
}

bool run_train_check(const struct training *training, struct error *err)
{
    const char *data = training->data.path;
    const char *weights = training->weights;
    if (!check_combination(training, err) || !data_options_check(&training->data, err))
        return false;
    if (training->data.split && training_learns(training))
        return error_input(err, "--split goes with --evaluate or --predict");
    if (training->resume && !*training->checkpoint)
        return error_input(err, "--resume needs --checkpoint DIR; a stopped run prints its folder");
    if (*training->predict && !text_ends_with(training->predict, ".npy"))
        return error_input(err, "--predict %s: the name must end in .npy", training->predict);
    if (is_same_file(training->predict, data))
        return error_input(err, "--predict would overwrite the data; give it another name");
    return !*weights || file_is_folder(weights) || file_check_readable(weights, err);
}

static bool check_against_model(const struct runner *runner, const struct training *training,
                                struct error *err)
{
    struct stored_model stored = {0};
    load_model_file(runner->db, runner->search.file_id, &stored);
    bool ok = database_check(runner->db, err) &&
              (!*training->save || weights_file_check_name(training->save, &stored.config, err));
    free(stored.config.data);
    if (ok && !training_learns(training) && !*training->weights && !stored.read_weight &&
        runner->graph.weight_count)
        return error_input(err, "--%s needs --weights, since the model's file had none",
                           training->evaluate ? "evaluate" : "predict");
    return ok;
}

static struct training complete(const struct runner *runner)
{
    struct training training = runner->options->training;
    if (!training.epochs && !training.steps)
        training.epochs = 1;
    char *database = file_resolve(runner->session->database);
    if (text_ends_with(database, ".db"))
        database[strlen(database) - strlen(".db")] = '\0';
    TEXT_SET(training.stem, database);
    free(database);
    return training;
}

static bool verify_plan(const struct graph *graph, const struct plan *plan, struct error *err)
{
    int *chunk_of = plan_chunk_map(plan, graph->unit_count);
    struct wiring wiring = wiring_find(graph, chunk_of, plan->schedule.chunks);
    bool ok = schedule_verify(&plan->schedule, &wiring, err);
    wiring_free(&wiring);
    free(chunk_of);
    return ok;
}

bool run_train_rehearse(struct runner *runner, const struct plan *plan, struct run *run,
                        struct error *err)
{
    struct training training = complete(runner);
    training.dry_run = true;
    if (!verify_plan(&runner->graph, plan, err) || !check_against_model(runner, &training, err))
        return false;
    if (!*training.data.path)
        return true;
    struct plan alone = *plan;
    alone.layout = (struct layout){.partitions = 1, .replicas = 1, .threads = 1, .hosts = 1};
    const char *hostfile = runner->session->hostfile;
    runner->session->hostfile = NULL;
    bool ok = runner_execute(runner, &alone, &training, run, err);
    runner->session->hostfile = hostfile;
    return ok;
}

/* That the plan does not fit this host is worth saying, but is no failure on a login node. */
static bool dry_run(struct runner *runner, struct measurement *rehearsed, struct error *err)
{
    runner->session->hostfile = NULL;
    if (!run_train_rehearse(runner, &rehearsed->plan, &rehearsed->run, err) ||
        !session_survey(runner->session, &runner->here, err))
        return false;
    struct error misfit;
    bool fits = runner_check_fit(runner, &rehearsed->plan, &misfit);
    run_train_report_dry(rehearsed, fits ? NULL : misfit.message, runner->options->json);
    return true;
}

static bool execute(struct runner *runner, struct measurement *done, struct error *err)
{
    struct training training = complete(runner);
    const struct run *run = &done->run;
    if (!check_against_model(runner, &training, err) ||
        !runner_check_fit(runner, &done->plan, err) ||
        !runner_execute(runner, &done->plan, &training, &done->run, err))
        return false;
    bool recorded = runner_record(runner, &done->run, err);
    run_train_report(runner, done);
    if (!run->stopped)
        return recorded;
    /* The status is what makes a job script resume, so it outranks a failure to record. */
    if (!recorded)
        progress_note(&runner->session->progress, "Warning: %s", err->message);
    error_set(err, STATUS_STOPPED,
              "stopped after step %" PRId64
              "; to go on, run it again with --checkpoint %s --resume",
              run->steps, run->checkpoint);
    return false;
}

bool run_train(struct runner *runner, int64_t plan_id, struct error *err)
{
    struct measurement done = {0};
    load_plan(runner->db, plan_id, &runner->graph, &done.plan);
    bool ok = database_check(runner->db, err) &&
              (runner->options->training.dry_run ? dry_run : execute)(runner, &done, err);
    plan_free(&done.plan);
    run_free(&done.run);
    return ok;
}
