/* What hpf-run prints after a run on data. */
#include "cli/run/report.h"

#include "cli/advice.h"
#include "executor/outputs/predictions.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* `split` is NULL for an evaluation's only one. */
static void print_score(const char *name, double loss, double accuracy, const struct run *run,
                        const char *split)
{
    if (isnan(accuracy))
        printf("%s loss: %.4f", name, loss);
    else
        printf("%s accuracy: %.4f (loss %.4f)", name, accuracy, loss);
    for (const struct run_metric *m = run->metrics; m < run->metrics + run->metric_count; m++)
        if (m->epoch == run_saved_epoch(run) && (!split || text_equal(m->split, split)) &&
            !text_has_word(isnan(accuracy) ? "loss" : "loss accuracy", m->name))
            printf(", %s %.4f", m->name, m->value);
    printf("\n");
}

static struct phrase reading_text(const struct plan *plan, const struct run *run)
{
    struct phrase text = {""};
    double share = run->reading_s / (plan->predicted_step_s + run->reading_s);
    if (share >= 0.05)
        snprintf(text.text, sizeof text.text, ", %.0f%% of it reading data", 100 * share);
    return text;
}

static void print_training(const struct measurement *done)
{
    const struct run *run = &done->run;
    printf("%s%s", run->status == RUN_STOPPED ? "stopped after " : "",
           text_count(run->steps, "step", "steps").text);
    if (run->resumed_at)
        printf(" (%" PRId64 " before resuming)", run->resumed_at);
    printf(run->steps ? ", last loss %.4f\n" : "\n", run->loss);
    if (run->step_s > 0)
        printf("Step: %s measured%s, %s simulated%s; %.1f images/s\n",
               text_seconds(run->step_s).text,
               run->oversubscribed ? " on oversubscribed cores" : "",
               text_seconds(done->plan.predicted_step_s + run->reading_s).text,
               reading_text(&done->plan, run).text, run->images_per_s);
    int saved = run_saved_epoch(run);
    const struct run_epoch *last = saved > 0 ? &run->epochs[saved - 1] : NULL;
    if (last && run->status != RUN_STOPPED && !isnan(last->validation_loss))
        print_score("Validation", last->validation_loss, last->validation_accuracy, run,
                    "validation");
    if (run->tested)
        print_score("Test", run->test_loss, run->test_accuracy, run, "test");
    if (*run->checkpoint)
        printf("Checkpoints: %s\n", run->checkpoint);
}

static const char *weights_of(const struct runner *runner, const struct run *run)
{
    return run_request_trains(runner->request) ? run->output : runner->request->training.save;
}

static void print_json(const struct runner *runner, const struct measurement *done)
{
    const struct run *run = &done->run;
    const char *predict = runner->request->predict;
    json_t *object = report_run_json(done);
    if (*predict) {
        json_t *files = json_array();
        char *name = NULL;
        for (int port = 0; (name = predict_files_name(predict, &runner->graph, port)); port++) {
            json_array_append_new(files, report_path_json(name));
            free(name);
        }
        json_object_set_new(object, "predictions", files);
    }
    if (run->best_epoch)
        json_object_set_new(object, "best_epoch", json_integer(run->best_epoch));
    if (*weights_of(runner, run))
        json_object_set_new(object, "weights", report_path_json(weights_of(runner, run)));
    if (*run->checkpoint)
        json_object_set_new(object, "checkpoint", report_path_json(run->checkpoint));
    report_json(object);
}

void report_training(void *as_json, const struct runner *runner, const struct measurement *done)
{
    const struct run *run = &done->run;
    if (*(const bool *)as_json) {
        print_json(runner, done);
        return;
    }
    if (run->id)
        printf("Run %" PRId64 " of plan %" PRId64 ": ", run->id, done->plan.id);
    else
        printf("An unrecorded run of plan %" PRId64 ": ", done->plan.id);
    if (run_request_trains(runner->request)) {
        print_training(done);
    } else {
        printf("%s\n", run->kind);
        if (run->tested)
            print_score("Evaluated", run->test_loss, run->test_accuracy, run, NULL);
    }
    if (*runner->request->predict)
        printf("Predictions: %s\n", run->output);
    if (*weights_of(runner, run))
        printf("Weights: %s\n", weights_of(runner, run));
}

void report_dry_run(void *as_json, const struct measurement *checked, const struct error *misfit)
{
    const struct plan *plan = &checked->plan;
    const struct run *run = &checked->run;
    int64_t left = run->total_steps - run->resumed_at;
    double predicted_s = (double)left * (plan->predicted_step_s + run->reading_s);
    if (*(const bool *)as_json) {
        json_t *object = report_plan_json(plan);
        report_add_reading(object, checked);
        json_object_set_new(object, "kind", json_string("dry run"));
        json_object_set_new(object, "fits_here", json_boolean(!misfit));
        json_object_set_new(object, "steps", json_integer(run->total_steps));
        json_object_set_new(object, "resumed_at", json_integer(run->resumed_at));
        report_set_real(object, "predicted_training_s", run->total_steps ? predicted_s : NAN);
        report_json(object);
        return;
    }
    printf("Plan %" PRId64 ": %s\n", plan->id, layout_text(&plan->layout).text);
    printf("It needs %s, with %s and %s to a host\n",
           text_count(plan->layout.hosts, "host", "hosts").text,
           text_count(layout_ranks_per_host(&plan->layout) * plan->layout.threads, "core", "cores")
               .text,
           text_bytes((double)plan->predicted_host_bytes).text);
    const char *advice = misfit ? advice_for(misfit->code) : NULL;
    if (misfit)
        printf("Not on this host: %s%s%s\n", misfit->message, advice ? "; " : "",
               advice ? advice : "");
    if (run->total_steps)
        printf("Training: %s to take, in %s (simulated, without evaluation and checkpoints)%s\n",
               text_count(left, "step", "steps").text, text_seconds(predicted_s).text,
               reading_text(plan, run).text);
    printf("The dry run found nothing wrong%s.\n", misfit ? " otherwise" : "");
}
