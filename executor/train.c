/* The training loop, with evaluation on the test set after each epoch. */
#include "base/numbers.h"
#include "base/process.h"
#include "executor/feed.h"
#include "executor/step.h"
#include "executor/weights.h"

#include <inttypes.h>
#include <math.h>

/* Step times are kept for so many of the latest steps, so that memory stays flat. */
enum { RECENT_STEPS = 1024 };

struct trainer {
    struct stage stage;
    const struct training *training;
    struct feed *data;
    struct run *run;
    int batch; /* smaller than the recipe's if the data set is */
    int64_t steps_per_epoch, total_steps;
    double started_s, recent_s[RECENT_STEPS];
    int64_t timed;
};

static void evaluate(struct trainer *trainer)
{
    int batch = trainer->stage.execution.recipe->batch;
    int64_t samples = feed_samples(trainer->data, SPLIT_TEST);
    struct totals sums = {0};
    for (int64_t first = 0; first < samples; first += batch) {
        struct selection selection = {SPLIT_TEST, first, (int)MIN(batch, samples - first)};
        struct step_spec spec = {feed_select(trainer->data, &selection), selection.samples};
        struct totals totals = step_run(&trainer->stage, &spec);
        sums.loss += totals.loss;
        sums.correct += totals.correct;
        progress_update(trainer->stage.execution.progress, "testing %" PRId64 "/%" PRId64, first,
                        samples);
    }
    trainer->run->tested = samples > 0;
    trainer->run->test_loss = sums.loss / (double)MAX(samples, 1);
    trainer->run->test_accuracy = sums.correct / (double)MAX(samples, 1);
}

static void show_step(const struct trainer *trainer, int64_t epoch, double mean_loss,
                      double images_per_s)
{
    int64_t done = trainer->run->steps;
    double left_s = (process_now_s() - trainer->started_s) / (double)done *
                    (double)(trainer->total_steps - done);
    progress_update(
        trainer->stage.execution.progress,
        "epoch %" PRId64 ", step %" PRId64 "/%" PRId64 ": loss %.4f, %.1f images/s, %s left",
        epoch + 1, done, trainer->total_steps, mean_loss, images_per_s, text_seconds(left_s).text);
}

static void show_epoch(const struct trainer *trainer, int64_t epoch, struct totals sums,
                       double seen)
{
    char test[96] = "";
    if (trainer->run->tested)
        snprintf(test, sizeof test, "; test loss %.4f, test accuracy %.4f", trainer->run->test_loss,
                 trainer->run->test_accuracy);
    progress_note(trainer->stage.execution.progress,
                  "epoch %" PRId64 ": loss %.4f, accuracy %.4f%s", epoch + 1, sums.loss / seen,
                  sums.correct / seen, test);
}

static bool train_epoch(struct trainer *trainer, int64_t epoch, struct error *err)
{
    struct run *run = trainer->run;
    int64_t samples = feed_samples(trainer->data, SPLIT_TRAIN);
    struct selection spec = {SPLIT_TRAIN, .training = true, .epoch = epoch};
    struct totals sums = {0};
    double epoch_started_s = process_now_s();
    while (spec.first < samples && run->steps < trainer->total_steps) {
        spec.samples = (int)MIN(trainer->batch, samples - spec.first);
        double start_s = process_now_s();
        struct totals totals =
            step_run(&trainer->stage, &(struct step_spec){feed_select(trainer->data, &spec),
                                                          spec.samples, true, run->steps++});
        double end_s = process_now_s();
        if (run->steps == 1)
            run->first_step_s = process_age_s();
        /* The first step warms up, and the second takes its place. */
        if (spec.samples == trainer->batch)
            trainer->recent_s[MAX(trainer->timed - 1, 0) % RECENT_STEPS] = end_s - start_s;
        trainer->timed += spec.samples == trainer->batch;

        run->loss = totals.loss / spec.samples;
        if (!isfinite(run->loss))
            return error_failed(err,
                                "the loss is not finite at step %" PRId64 "; tune again with "
                                "a lower --lr, or scale the inputs",
                                run->steps);
        sums.loss += totals.loss;
        sums.correct += totals.correct;
        spec.first += spec.samples;
        show_step(trainer, epoch, sums.loss / (double)spec.first,
                  (double)spec.first / (end_s - epoch_started_s));
    }
    evaluate(trainer);
    show_epoch(trainer, epoch, sums, (double)spec.first);
    return true;
}

static bool train(struct trainer *trainer, struct error *err)
{
    const struct training *training = trainer->training;
    int64_t samples = feed_samples(trainer->data, SPLIT_TRAIN);
    trainer->batch = (int)MIN(trainer->stage.execution.recipe->batch, samples);
    trainer->steps_per_epoch = (samples + trainer->batch - 1) / trainer->batch;
    trainer->total_steps =
        training->epochs ? training->epochs * trainer->steps_per_epoch : INT64_MAX;
    if (training->steps)
        trainer->total_steps = MIN(trainer->total_steps, training->steps);

    struct progress *progress = trainer->stage.execution.progress;
    trainer->started_s = progress->shown_s = process_now_s();
    for (int64_t epoch = 0; trainer->run->steps < trainer->total_steps; epoch++)
        if (!train_epoch(trainer, epoch, err))
            return false;
    int kept = (int)MIN(MAX(trainer->timed - 1, 1), RECENT_STEPS);
    run_summarize(trainer->run, trainer->recent_s, kept, trainer->batch);
    stage_gather_trace(&trainer->stage, trainer->run);
    return weights_save(&trainer->stage, training->save, err);
}

static void announce(const struct trainer *trainer)
{
    const struct execution *execution = &trainer->stage.execution;
    feed_announce(trainer->data);
    if (*trainer->training->weights)
        progress_note(execution->progress, "Initial weights: %s", trainer->training->weights);
    else
        progress_note(execution->progress,
                      "Initial weights: the model's initializers, seed %" PRIu64, execution->seed);
}

bool executor_train(const struct execution *execution, const struct training *training,
                    struct run *run, struct error *err)
{
    struct trainer trainer = {.training = training, .run = run};
    trainer.data = feed_open(execution, &training->data, false, err);
    bool ok = trainer.data != NULL;
    if (ok) {
        int last_batches[SPLIT_COUNT];
        for (enum split split = 0; split < SPLIT_COUNT; split++)
            last_batches[split] =
                (int)(feed_samples(trainer.data, split) % execution->recipe->batch);
        ok = stage_create(&trainer.stage, execution, last_batches, SPLIT_COUNT, err) &&
             weights_start(&trainer.stage, training->weights, err);
        if (ok)
            announce(&trainer);
        ok = ok && train(&trainer, err);
        stage_destroy(&trainer.stage);
    }
    feed_close(trainer.data);
    return ok;
}
