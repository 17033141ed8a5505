/* Evaluation and prediction. */
#include "executor/tasks/tasks.h"

#include "executor/outputs/outputs.h"
#include "executor/outputs/predictions.h"
#include "executor/tasks/inputs.h"
#include "schedule/run_events.h"

#include <stdlib.h>
#include <string.h>

struct inferring {
    const struct inference *inference;
    struct task_inputs inputs;
    char *class_names; /* that the weights were trained on; rank 0's */
    struct trainer *trainer;
};

/* Labels are numbers, so a class that has another place than in training would be scored wrongly.
 */
static bool check_classes(const struct feed *feed, const char *trained, struct error *err)
{
    bool ok = true;
    for (int place = 0; ok && *trained; place++) {
        char *name = text_format("%.*s", (int)strcspn(trained, "\n"), trained);
        trained += strlen(name) + (trained[strlen(name)] != '\0');
        int found = feed_find_class(feed, name);
        ok = found < 0 || found == place ||
             error_input(err,
                         "the weights were trained with '%s' as class %d, and the data has it as "
                         "class %d; give the data the same classes",
                         name, place, found);
        free(name);
    }
    return ok;
}

/* On rank 0. */
static bool check_inputs(struct inferring *task, struct error *err)
{
    const struct inference *inference = task->inference;
    const struct task_inputs *inputs = &task->inputs;
    task->class_names = weights_origin_class_names(&inputs->origin);
    return weights_origin_announce(&inputs->origin, inference->weights, err) &&
           (!inference->evaluate || check_classes(inputs->feed, task->class_names, err)) &&
           (!*inference->predictions ||
            outputs_check_predictions(inputs->execution->graph, inputs->feed,
                                      inference->predictions, inference->data->path,
                                      task->class_names, err));
}

static bool prepare(struct inferring *task, struct error *err)
{
    const struct inference *inference = task->inference;
    const struct comm *world = task->inputs.execution->world;
    struct task_sources sources = {.data = inference->data,
                                   .use = inference->evaluate ? USE_EVALUATE : USE_PREDICT,
                                   .weights = inference->weights,
                                   .save = inference->save};
    return inputs_open(&task->inputs, sources, err) &&
           comm_agree(world, comm_rank(world) != 0 || check_inputs(task, err), err);
}

static void release(struct inferring *task)
{
    trainer_close(task->trainer);
    inputs_close(&task->inputs);
    free(task->class_names);
}

static bool start(struct inferring *task, struct error *err)
{
    struct task_inputs *inputs = &task->inputs;
    const char *save = task->inference->save;
    struct execution execution = *inputs->execution;
    execution.forward_only = inputs->fresh_optimizer = !*save;
    task->trainer = trainer_open(&execution, inputs->feed, err);
    if (!task->trainer || !inputs_give_weights(inputs, task->trainer, false, err) ||
        (*save && !trainer_save(task->trainer, save, task->class_names,
                                weights_origin_source(&inputs->origin), err)))
        return false;
    weights_origin_close(&inputs->origin);
    run_emit_start(inputs->execution->events, 0, 0);
    return true;
}

static bool evaluate(const struct inferring *task, struct error *err)
{
    struct score score;
    if (!trainer_report_scores(task->trainer, feed_scored_split(task->inputs.feed), &score, err))
        return false;
    run_emit_score(task->inputs.execution->events, score.loss, score.accuracy);
    return true;
}

static bool write_predictions(void *files, int port, const float *values, int samples,
                              struct error *err)
{
    return predict_files_write(files, port, values, samples, err);
}

static bool predict(const struct inferring *task, struct error *err)
{
    const struct execution *execution = task->inputs.execution;
    const struct comm *world = execution->world;
    const struct feed *feed = task->inputs.feed;
    const char *path = task->inference->predictions;
    enum split split = feed_scored_split(feed);
    bool leads = comm_rank(world) == 0;
    struct predict_files *files =
        leads ? predict_files_create(path, execution->graph, feed, split, task->class_names, err)
              : NULL;
    struct predictions_sink sink = {.write = write_predictions, .context = files};
    bool ok =
        comm_agree(world, !leads || files, err) &&
        trainer_predict(task->trainer, split, sink, err) &&
        comm_agree(world, !leads || predict_files_publish(files, execution->progress, err), err);
    predict_files_close(files);
    char *first = predict_files_name(path, execution->graph, 0);
    if (ok)
        run_emit_path(execution->events, "output", first);
    free(first);
    return ok;
}

bool task_infer(const struct execution *execution, const struct inference *inference,
                struct error *err)
{
    struct inferring task = {.inference = inference, .inputs = {.execution = execution}};
    bool started = prepare(&task, err) && start(&task, err);
    bool ok = started && (!inference->evaluate || evaluate(&task, err)) &&
              (!*inference->predictions || predict(&task, err));
    /* Nothing is kept that another run could go on from. */
    if (started && !ok && err->status == STATUS_STOPPED)
        err->status = STATUS_FAILED;
    release(&task);
    return ok;
}

bool task_check_inference(const struct execution *execution, const struct inference *inference,
                          struct error *err)
{
    struct whole_plan whole;
    struct execution alone = inputs_on_one_rank(execution, &whole);
    struct inferring task = {.inference = inference, .inputs = {.execution = &alone}};
    struct phrase digest;
    bool ok = prepare(&task, err) && weights_origin_digest(&task.inputs.origin, &digest, err);
    release(&task);
    return ok;
}
