#include "cli/run_train.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AT(member) offsetof(struct training, member)

static const struct option_spec option_specs[] = {
    {"data", "PATH", "train on an .npz file or IDX files (else: benchmark)", OPTION_PATH,
     AT(data.path)},
    {"epochs", "N", "passes over the data (1)", OPTION_COUNT, AT(epochs)},
    {"steps", "N", "stop after so many steps, or time so many", OPTION_COUNT, AT(steps)},
    {"no-shuffle", NULL, "take the samples in order", OPTION_FLAG, AT(data.no_shuffle)},
    {"no-scale", NULL, "do not divide bytes by 255", OPTION_FLAG, AT(data.no_scale)},
    {"weights", "FILE", "start from a Keras .weights.h5 file", OPTION_PATH, AT(weights)},
    {"save", "FILE", "the trained .weights.h5 (a new file by the database)", OPTION_PATH, AT(save)},
};

const struct option_group training_options = {"Training", option_specs, COUNT_OF(option_specs)};

static const char weights_ending[] = ".weights.h5";

bool run_train_check(const struct training *training, struct error *err)
{
    const char *data = training->data.path;
    if (!*data && (*training->save || training->epochs))
        return error_input(err, "--%s needs --data; without data hpf-run only benchmarks",
                           *training->save ? "save" : "epochs");
    if (*training->save && !text_ends_with(training->save, weights_ending))
        return error_input(err, "--save %s: the name must end in %s, as Keras requires",
                           training->save, weights_ending);
    if (*data && !file_is_folder(data) && !file_check_readable(data, err))
        return false;
    return (!*training->weights || file_check_readable(training->weights, err)) &&
           (!*training->save || file_check_writable(training->save, err));
}

/* Claims a new name by creating the file, so that two runs at once cannot pick the same. */
static char *claim_weights_file(const char *database)
{
    int stem = (int)strlen(database) - (text_ends_with(database, ".db") ? 3 : 0);
    for (int number = 1;; number++) {
        char *name = text_format("%.*s-%d%s", stem, database, number, weights_ending);
        int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0666);
        if (file >= 0)
            close(file);
        if (file >= 0 || !file_exists(name))
            return name;
        free(name);
    }
}

bool run_train(struct runner *runner, int64_t plan_id, struct error *err)
{
    const struct run_options *options = runner->options;
    struct measurement trained = {0};
    load_plan(runner->db, plan_id, &runner->graph, &trained.plan);
    bool ok = database_check(runner->db, err) && runner_check_fit(runner, &trained.plan, err);
    if (ok) {
        struct training training = options->training;
        const char *save = training.save;
        if (!training.epochs && !training.steps)
            training.epochs = 1;
        if (!*save) {
            char *database = file_resolve(runner->session->database);
            char *name = claim_weights_file(database);
            TEXT_SET(training.save, name);
            free(name);
            free(database);
        }
        ok = runner_execute(runner, &trained.plan, &training, &trained.run, err);
        if (!ok && !*options->training.save && file_size(save) == 0)
            unlink(save);
        if (ok && !runner_record(runner, &trained.run, err))
            ok = error_within(err, "the weights are in %s", save);
        if (ok)
            report_training(&trained, save, options->json);
    }
    plan_free(&trained.plan);
    run_free(&trained.run);
    return ok;
}
