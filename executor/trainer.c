#include "executor/private.h"

#include "base/numbers.h"
#include "base/process.h"
#include "schedule/run_events.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct trainer *trainer_open(const struct execution *execution, struct feed *feed,
                             struct error *err)
{
    struct trainer *trainer = NEW(struct trainer, 1);
    *trainer =
        (struct trainer){.recipe = *execution->recipe, .given = execution->recipe, .feed = feed};
    struct execution own = *execution;
    own.recipe = &trainer->recipe;
    for (enum split split = 0; split < SPLIT_COUNT; split++)
        numbers_insert(&trainer->sizes, &trainer->size_count,
                       (int)(feed_samples(feed, split) % own.recipe->batch));
    if (!stage_create(&trainer->stage, &own, trainer->sizes, trainer->size_count, err)) {
        trainer_close(trainer);
        return NULL;
    }
    trainer->meter = meter_create(&own, err);
    if (!trainer->meter) {
        trainer_close(trainer);
        return NULL;
    }
    trainer->opened_s = process_now_s();
    return trainer;
}

void trainer_close(struct trainer *trainer)
{
    if (!trainer)
        return;
    stage_destroy(&trainer->stage);
    meter_destroy(trainer->meter);
    free(trainer->metrics);
    free(trainer->sizes);
    free(trainer);
}

const struct trainer_state *trainer_get_state(const struct trainer *trainer)
{
    return &trainer->state;
}

void trainer_set_state(struct trainer *trainer, const struct trainer_state *state)
{
    trainer->state = *state;
    trainer->recipe = *trainer->given;
    if (state->has_rate)
        trainer_set_rate(trainer, state->rate);
}

int64_t trainer_optimizer_steps(const struct trainer *trainer)
{
    return trainer->state.earlier_steps + trainer->state.step;
}

double trainer_get_rate(const struct trainer *trainer)
{
    return optimizer_rate(&trainer->recipe.optimizer, trainer_optimizer_steps(trainer));
}

void trainer_set_rate(struct trainer *trainer, double rate)
{
    trainer->state.has_rate = true;
    trainer->state.rate = trainer->recipe.optimizer.learning_rate = rate;
    trainer->recipe.optimizer.schedule = (struct rate_schedule){0};
}

void trainer_initialize_weights(struct trainer *trainer)
{
    weights_initialize(&trainer->stage);
}

bool trainer_set_weights(struct trainer *trainer, const struct weights_source *source,
                         struct error *err)
{
    return weights_scatter(&trainer->stage, source, err);
}

bool trainer_get_weights(const struct trainer *trainer, const struct weights_sink *sink,
                         struct error *err)
{
    return weights_gather(&trainer->stage, sink, err);
}

/* The pauses grow with the run, so that a long one has few events, and loses little in a crash. */
void trainer_emit_step(struct trainer *trainer)
{
    const double shortest_pause_s = 1;
    const double longest_pause_s = 30;
    double now_s = process_now_s();
    if (now_s < trainer->next_event_s)
        return;
    trainer->next_event_s =
        now_s + fmin(fmax(now_s - trainer->opened_s, shortest_pause_s), longest_pause_s);
    const struct trainer_state *state = &trainer->state;
    events_emit(trainer->stage.execution.events, "step",
                json_pack("{sI so sf}", "steps", (json_int_t)state->step, "loss",
                          event_real(state->step ? state->loss : NAN), "first_step_s",
                          trainer->first_step_s));
}

bool trainer_run_batch(struct trainer *trainer, struct step_spec spec, struct step_result *result,
                       struct error *err)
{
    spec.checked = spec.checked ? spec.checked : trainer->feed;
    *result = step_run(&trainer->stage, &spec);
    return !result->bad_samples ||
           comm_agree(trainer->stage.execution.world, feed_check(spec.checked, err), err);
}

void totals_add(struct totals *sums, struct totals more)
{
    sums->loss += more.loss;
    sums->correct += more.correct;
    sums->judged += more.judged;
}

void trainer_begin_epoch(struct trainer *trainer)
{
    struct trainer_state *state = &trainer->state;
    meter_clear(trainer->meter, TALLY_EPOCH);
    state->epoch++;
    state->position = 0;
    state->sums = (struct totals){0};
    state->seconds = 0;
}

static void begin_epoch_if_due(struct trainer *trainer)
{
    if (trainer->state.position >= feed_samples(trainer->feed, SPLIT_TRAIN))
        trainer_begin_epoch(trainer);
}

static void count_step(struct trainer *trainer, const struct step_report *report)
{
    struct trainer_state *state = &trainer->state;
    state->step++;
    state->position += report->samples;
    state->seconds += report->seconds;
    state->loss = report->totals.loss / report->samples;
    totals_add(&state->sums, report->totals);
    if (trainer->first_step_s == 0)
        trainer->first_step_s = process_age_s();
}

bool trainer_run(struct trainer *trainer, const struct trainer_batch *batch,
                 struct trainer_requests requests, struct step_report *report, struct error *err)
{
    bool trains = batch->selection.training;
    if (!optimizer_check_steps(&trainer->recipe.optimizer, trainer_optimizer_steps(trainer), trains,
                               err))
        return false;
    double start_s = process_now_s();
    struct step_spec spec = {.exchange = feed_select(batch->feed, &batch->selection),
                             .samples = batch->selection.samples,
                             .training = trains,
                             .step = trainer_optimizer_steps(trainer),
                             .checked = batch->feed,
                             .stop = requests.stop,
                             .checkpoint = requests.checkpoint};
    spec.exchange = batch->capture ? capture_batch(batch->capture, spec.exchange, spec.samples)
                                   : meter_watch(trainer->meter, spec.exchange);
    struct step_result result;
    if (!trainer_run_batch(trainer, spec, &result, err))
        return false;
    *report =
        (struct step_report){.samples = spec.samples,
                             .seconds = process_now_s() - start_s,
                             .requests = {.stop = result.stop, .checkpoint = result.checkpoint},
                             .totals = result.totals,
                             .output_losses = result.output_losses};
    if (trains) {
        count_step(trainer, report);
        meter_add(trainer->meter, TALLY_EPOCH, &result, spec.samples);
    }
    trainer_emit_step(trainer);
    return true;
}

bool trainer_step(struct trainer *trainer, struct trainer_requests requests,
                  struct step_report *report, struct error *err)
{
    const struct trainer_state *state = &trainer->state;
    begin_epoch_if_due(trainer);
    int64_t left = feed_samples(trainer->feed, SPLIT_TRAIN) - state->position;
    struct trainer_batch batch = {.feed = trainer->feed,
                                  .selection = {.split = SPLIT_TRAIN,
                                                .first = state->position,
                                                .samples = (int)MIN(trainer->recipe.batch, left),
                                                .training = true,
                                                .epoch = state->epoch}};
    return trainer_run(trainer, &batch, requests, report, err);
}

static struct score score_of(struct totals sums, int64_t samples)
{
    return (struct score){.loss = samples ? sums.loss / (double)samples : NAN,
                          .accuracy = sums.judged > 0 ? sums.correct / sums.judged : NAN};
}

bool trainer_evaluate(struct trainer *trainer, enum split split, struct score *score,
                      struct error *err)
{
    static const char *const names[] = {
        [SPLIT_TRAIN] = "training", [SPLIT_VALIDATION] = "validation", [SPLIT_TEST] = "test"};
    int batch = trainer->recipe.batch;
    int64_t samples = feed_samples(trainer->feed, split);
    struct totals sums = {0};
    struct step_result result = {0};
    meter_clear(trainer->meter, TALLY_EVALUATION);
    for (int64_t first = 0; first < samples; first += batch) {
        if (result.stop) {
            error_set(err, STATUS_STOPPED, "stopped before the evaluation was complete");
            return false;
        }
        struct selection selection = {
            .split = split, .first = first, .samples = (int)MIN(batch, samples - first)};
        struct step_spec spec = {.exchange = feed_select(trainer->feed, &selection),
                                 .samples = selection.samples};
        spec.exchange = meter_watch(trainer->meter, spec.exchange);
        if (!trainer_run_batch(trainer, spec, &result, err))
            return false;
        meter_add(trainer->meter, TALLY_EVALUATION, &result, spec.samples);
        totals_add(&sums, result.totals);
        trainer_emit_step(trainer);
        progress_update(trainer->stage.execution.progress, "%" PRId64 "/%" PRId64 " %s samples",
                        first + selection.samples, samples, names[split]);
    }
    *score = score_of(sums, samples);
    return true;
}

bool trainer_end_epoch(struct trainer *trainer, struct run_epoch *epoch, struct error *err)
{
    const struct trainer_state *state = &trainer->state;
    struct score own = score_of(state->sums, state->position);
    struct score validation;
    struct score test;
    int number = (int)state->epoch + 1;
    trainer_note_scores(trainer, number, SPLIT_TRAIN, own);
    if (!trainer_evaluate(trainer, SPLIT_VALIDATION, &validation, err))
        return false;
    trainer_note_scores(trainer, number, SPLIT_VALIDATION, validation);
    if (!trainer_evaluate(trainer, SPLIT_TEST, &test, err))
        return false;
    trainer_note_scores(trainer, number, SPLIT_TEST, test);
    trainer_emit_metrics(trainer, number);
    *epoch = (struct run_epoch){.epoch = number,
                                .steps = state->step,
                                .seconds = state->seconds,
                                .loss = own.loss,
                                .accuracy = own.accuracy,
                                .validation_loss = validation.loss,
                                .validation_accuracy = validation.accuracy,
                                .test_loss = test.loss,
                                .test_accuracy = test.accuracy};
    run_emit_epoch(trainer->stage.execution.events, epoch);
    begin_epoch_if_due(trainer);
    return true;
}

void trainer_emit_trace(const struct trainer *trainer)
{
    struct run traced = {0};
    stage_gather_trace(&trainer->stage, &traced);
    for (int p = 0; p < traced.trace_count; p++)
        run_emit_trace(trainer->stage.execution.events, &traced.trace[p]);
    run_free(&traced);
}
