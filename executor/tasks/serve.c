/* A trainer that stays up, and does what another process orders. */
#include "executor/tasks/serving.h"

#include "graph/ops/end.h"
#include "schedule/run_events.h"

#include <math.h>

static json_t *describe_shape(const struct shape *shape)
{
    json_t *dims = json_array();
    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer(shape->dims[i]));
    return dims;
}

/* Which of Keras's accuracies the totals have. */
static const char *accuracy_of(const struct unit *output)
{
    const struct loss_settings *loss = unit_loss(output);
    if (!loss->classifies && !loss->judged)
        return "";
    if (shape_channels(unit_shape(output)) == 1)
        return "binary_accuracy";
    return loss->takes_classes ? "sparse_categorical_accuracy" : "categorical_accuracy";
}

static json_t *describe_outputs(const struct graph *graph)
{
    json_t *outputs = json_array();
    for (int port = 0; port < graph_port_count(graph, true); port++) {
        const struct unit *unit = &graph->units[graph_port_unit(graph, true, port)];
        json_array_append_new(outputs,
                              json_pack("{so ss}", "shape", describe_shape(unit_shape(unit)),
                                        "accuracy", accuracy_of(unit)));
    }
    return outputs;
}

/* Whether a batch scores as the mean of its parts do. */
static bool is_separable(const struct graph *graph)
{
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        if (unit->statistics.always || unit->statistics.counts_rows || unit_loss(unit)->sums)
            return false;
    return true;
}

static json_t *describe_start(const struct serving *task)
{
    const struct fitting *fitting = &task->fitting;
    const struct graph *graph = fitting->execution->graph;
    const struct history *history = &fitting->checkpoints.history;
    const struct trainer_state *at = trainer_get_state(fitting->trainer);
    json_t *samples = json_array();
    for (enum split split = 0; split < SPLIT_COUNT; split++)
        json_array_append_new(samples, json_integer(feed_samples(task->feeds[0], split)));
    struct error refusal;
    bool infers = inputs_check_inference(graph_source(graph), &refusal);
    return json_pack("{so? so so sb si sI sI sf sf sf so so so}", "inference_refusal",
                     infers ? NULL : event_text(refusal.message), "samples", samples, "outputs",
                     describe_outputs(graph), "separable", is_separable(graph), "most_steps",
                     task->training.steps, "step", (json_int_t)at->step, "position",
                     (json_int_t)at->position, "loss", at->sums.loss, "correct", at->sums.correct,
                     "judged", at->sums.judged, "rate", event_real(at->has_rate ? at->rate : NAN),
                     "epochs", run_epochs_json(history->epochs, history->count), "metrics",
                     trainer_save_metrics(fitting->trainer));
}

static bool give_values(struct serving *task, const json_t *order, json_t *answer,
                        struct error *err)
{
    (void)answer;
    struct fitting *fitting = &task->fitting;
    if (trainer_write(fitting->trainer, serving_path(task, json_text(order, "path", "")).text, "",
                      weights_origin_source(&fitting->inputs.origin), err))
        return true;
    return task->use == USE_TRAIN && fitting_explain(fitting, err);
}

static bool take_values(struct serving *task, const json_t *order, json_t *answer,
                        struct error *err)
{
    (void)answer;
    struct trainer *trainer = task->fitting.trainer;
    struct trainer_state state = *trainer_get_state(trainer);
    state.earlier_steps = json_integer_value(json_object_get(order, "iterations")) - state.step;
    trainer_set_state(trainer, &state);
    task->fitting.unsound =
        !trainer_load(trainer, serving_path(task, json_text(order, "path", "")).text, err);
    return !task->fitting.unsound;
}

static bool set_rate(struct serving *task, const json_t *order, json_t *answer, struct error *err)
{
    (void)answer;
    double rate = NAN;
    if (!json_read_real(order, "rate", &rate, err) || !isfinite(rate))
        return error_input(err, "the learning rate was set to a value that is not finite");
    trainer_set_rate(task->fitting.trainer, rate);
    return true;
}

/* The order has the scores, and the metrics' "values". An epoch that is not `complete` stays open
 * for a run that resumes. */
static bool end_epoch(struct serving *task, const json_t *order, json_t *answer, struct error *err)
{
    (void)answer, (void)err;
    struct trainer *trainer = task->fitting.trainer;
    struct history *history = &task->fitting.checkpoints.history;
    const struct trainer_state *at = trainer_get_state(trainer);
    struct run_epoch *epoch = APPEND(history->epochs, history->count);
    *epoch =
        (struct run_epoch){.epoch = (int)at->epoch + 1, .steps = at->step, .seconds = at->seconds};
    event_read_members(order, run_epoch_fields, epoch);
    trainer_restore_metrics(trainer, order);
    run_emit_epoch(task->fitting.execution->events, epoch);
    if (json_is_true(json_object_get(order, "complete")))
        trainer_begin_epoch(trainer);
    return true;
}

static bool end(struct serving *task, const json_t *order, json_t *answer, struct error *err)
{
    (void)answer, (void)err;
    struct run_epoch score = {0};
    event_read_members(order, run_epoch_fields, &score);
    trainer_restore_metrics(task->fitting.trainer, order);
    if (task->use == USE_EVALUATE)
        run_emit_score(task->fitting.execution->events, score.loss, score.accuracy);
    return true;
}

static bool begin(struct serving *task, const json_t *order, json_t *answer, struct error *err)
{
    (void)order, (void)err;
    json_object_update_new(answer, describe_start(task));
    return true;
}

static const struct {
    const char *name;
    bool (*obey)(struct serving *task, const json_t *order, json_t *answer, struct error *err);
} handlers[] = {{"begin", begin},     {"run", serving_run}, {"get", give_values},
                {"set", take_values}, {"rate", set_rate},   {"epoch", end_epoch},
                {"end", end}};

/* An order that fails is answered only if it has something to show. */
static bool obey(struct serving *task, const json_t *order, struct error *err)
{
    int h = 0;
    while (h < COUNT_OF(handlers) && !event_is(order, handlers[h].name))
        h++;
    if (h == COUNT_OF(handlers))
        return error_failed(err, "the caller gave an unknown order; is it of another version?");
    json_t *answer = json_object();
    bool ok = handlers[h].obey(task, order, answer, err);
    if (!ok && !json_object_get(answer, "steps")) {
        json_decref(answer);
        return false;
    }
    const struct trainer_state *at = trainer_get_state(task->fitting.trainer);
    json_object_set_new(answer, "iterations", json_integer(at->earlier_steps + at->step));
    struct error later;
    return orders_answer(&task->orders, order, answer, ok ? err : &later) && ok;
}

/* It releases the first order. */
static bool obey_all(struct serving *task, json_t *order, struct error *err)
{
    for (; order; order = orders_await(&task->orders, err)) {
        bool ok = obey(task, order, err);
        bool ends = event_is(order, "end");
        json_decref(order);
        if (!ok || ends)
            return ok;
    }
    return false;
}

/* After a stop the caller may be gone, so the values are saved without an order. Samples that are
 * refused stop it likewise. */
static bool train(struct serving *task, const struct execution *execution, json_t *first,
                  struct error *err)
{
    struct fitting *fitting = &task->fitting;
    bool streams = json_is_true(json_object_get(first, "streams"));
    bool ok = fitting_open(fitting, execution, &task->training, streams, err);
    task->feeds[0] = fitting->inputs.feed;
    ok = ok && obey_all(task, json_incref(first), err);
    fitting->stopped = !ok && fitting->at && err->status != STATUS_FAILED && !fitting->unsound;
    if (fitting->stopped) {
        TEXT_SET(task->training.save,
                 serving_path(task, json_text(first, "stopped_values", "")).text);
        task->training.save_stopped = true;
    }
    struct error reason = fitting->stopped ? *err : (struct error){0};
    ok = fitting_close(fitting, ok || fitting->stopped, err);
    if (reason.status == STATUS_BAD_INPUT)
        *err = reason;
    return ok;
}

static bool infer(struct serving *task, const struct execution *execution, json_t *first,
                  struct error *err)
{
    struct fitting *fitting = &task->fitting;
    *fitting = (struct fitting){.execution = execution,
                                .inputs = {.execution = execution, .fresh_optimizer = true}};
    struct execution forward = *execution;
    forward.forward_only = true;
    struct task_sources sources = {.data = &task->training.data,
                                   .use = task->use,
                                   .weights = task->training.weights,
                                   .save = ""};
    if (inputs_open(&fitting->inputs, sources, err))
        fitting->trainer = trainer_open(&forward, fitting->inputs.feed, err);
    task->feeds[0] = fitting->inputs.feed;
    bool ok =
        fitting->trainer && inputs_give_weights(&fitting->inputs, fitting->trainer, false, err);
    if (ok)
        run_emit_start(execution->events, 0, 0);
    ok = ok && obey_all(task, json_incref(first), err);
    /* Nothing is kept that another run could go on from. */
    if (!ok && err->status == STATUS_STOPPED)
        err->status = STATUS_FAILED;
    trainer_close(fitting->trainer);
    inputs_close(&fitting->inputs);
    return ok;
}

bool task_serve(const struct execution *execution, const struct training *training,
                enum data_use use, struct error *err)
{
    struct serving task = {.training = *training,
                           .use = use,
                           .orders = {.folder = training->orders, .world = execution->world}};
    json_t *first = orders_await(&task.orders, err);
    bool ok = first && (use == USE_TRAIN ? train : infer)(&task, execution, first, err);
    json_decref(first);
    for (int f = 1; f < SERVED_FEEDS; f++)
        feed_close(task.feeds[f]);
    return ok;
}
