#include "executor/checkpoint/state.h"

#include "base/numbers.h"
#include "base/process.h"
#include "schedule/run_events.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

/* The keys here and in run_epoch_fields are the file's format. */
static const struct mark {
    const char *key;
    size_t offset;
    const char *words;
    bool is_digest;
} marks[] = {
    {"model", offsetof(struct identity, model), "another model or loss", true},
    {"seed", offsetof(struct identity, seed), "seed"},
    {"batch", offsetof(struct identity, batch), "batch"},
    {"norm_group", offsetof(struct identity, norm_group), "norm group"},
    {"precision", offsetof(struct identity, precision), "precision"},
    {"optimizer", offsetof(struct identity, optimizer), "optimizer"},
    {"data", offsetof(struct identity, data), "another data set, or other data options", true},
    {"start", offsetof(struct identity, start), "other initial weights", true},
};

static const struct field state_fields[] = {
    FIELD_AS("step", struct trainer_state, step),
    FIELD_AS("earlier_steps", struct trainer_state, earlier_steps),
    FIELD_AS("epoch", struct trainer_state, epoch),
    FIELD_AS("position", struct trainer_state, position),
    FIELD_AS("loss_sum", struct trainer_state, sums.loss),
    FIELD_AS("correct", struct trainer_state, sums.correct),
    FIELD_AS("judged", struct trainer_state, sums.judged),
    FIELD_AS("seconds", struct trainer_state, seconds),
    FIELD_AS("loss", struct trainer_state, loss),
    FIELD_AS("has_rate", struct trainer_state, has_rate),
    FIELD_AS("rate", struct trainer_state, rate),
    {0},
};

static void describe_optimizer(const struct optimizer *optimizer, struct identity *identity)
{
    struct text text = {0};
    struct optimizer endless = *optimizer;
    endless.schedule.table_steps = 0;
    optimizer_write(&endless, &text);
    TEXT_SET(identity->optimizer, text.chars ? text.chars + 1 : "");
    free(text.chars);
}

void identity_find(const struct execution *execution, const struct feed *feed,
                   struct identity *identity)
{
    const struct recipe *recipe = execution->recipe;
    snprintf(identity->model, sizeof identity->model, "%016" PRIx64,
             graph_digest(graph_source(execution->graph)) << 1);
    if (feed_digest(feed))
        snprintf(identity->data, sizeof identity->data, "%016" PRIx64, feed_digest(feed));
    snprintf(identity->seed, sizeof identity->seed, "%" PRIu64, execution->seed);
    snprintf(identity->batch, sizeof identity->batch, "%d", recipe->batch);
    /* Groups that hold the whole batch are all the same, and so are any without batch norm. */
    snprintf(identity->norm_group, sizeof identity->norm_group, "%d",
             MIN(graph_group_size(execution->graph), recipe->batch));
    TEXT_SET(identity->precision, precision_names[recipe->precision]);
    describe_optimizer(&recipe->optimizer, identity);
    identity->schedule = recipe->optimizer.schedule;
}

/* Of the table's rates up to the step that was reached. So a longer table may carry on. */
static json_int_t sum_used_rates(const struct identity *identity,
                                 const struct trainer_state *reached)
{
    const struct rate_schedule *schedule = &identity->schedule;
    int64_t used = reached->earlier_steps + reached->step - schedule->table_from;
    if (!schedule->table || reached->has_rate)
        return 0;
    return (json_int_t)crc32_z(0, (const Bytef *)schedule->table,
                               (size_t)MAX(MIN(used, schedule->table_steps), 0) * sizeof(float));
}

static const char *value_of(const struct identity *identity, const struct mark *mark)
{
    return (const char *)identity + mark->offset;
}

json_t *checkpoint_state_write(const struct identity *identity, const struct trainer_state *reached,
                               const struct run_epoch *epochs)
{
    json_t *state = event_members(state_fields, reached);
    json_object_set_new(state, "hpf", json_string(HPF_VERSION));
    for (int m = 0; m < COUNT_OF(marks); m++)
        if (*value_of(identity, &marks[m]))
            json_object_set_new(state, marks[m].key, json_string(value_of(identity, &marks[m])));
    json_object_set_new(state, "rates", json_integer(sum_used_rates(identity, reached)));
    json_object_set_new(state, "epochs", run_epochs_json(epochs, (int)reached->epoch));
    return state;
}

/* The mark has one bit more than a graph's digest. */
static bool same_model(const char *mark, const struct identity *identity)
{
    return strtoull(mark, NULL, 16) >> 1 == strtoull(identity->model, NULL, 16) >> 1;
}

const char *checkpoint_state_doubt(const json_t *state, const struct identity *identity)
{
    const char *version = json_text(state, "hpf", HPF_VERSION);
    return same_model(json_text(state, "model", ""), identity) || text_equal(version, HPF_VERSION)
               ? NULL
               : version;
}

/* Another version may have listed the same settings in another order. */
static bool same_optimizer(const char *text, const struct identity *identity)
{
    struct optimizer optimizer;
    struct identity rewritten;
    if (!optimizer_parse(text, &optimizer))
        return false;
    describe_optimizer(&optimizer, &rewritten);
    return text_equal(rewritten.optimizer, identity->optimizer);
}

/* Before there was a choice of precision, all was float32. */
static const char *found_mark(const json_t *state, const struct mark *mark)
{
    bool is_precision = text_equal(mark->key, "precision");
    return json_text(state, mark->key, is_precision ? precision_names[PRECISION_FLOAT32] : NULL);
}

/* Any other mark that the file lacks is newer than the file, and cannot tell against it. Nor can
 * that of data which has not been read. */
static bool mark_agrees(const json_t *state, const struct identity *identity,
                        const struct mark *mark)
{
    const char *found = found_mark(state, mark);
    if (!found || !*value_of(identity, mark) || text_equal(found, value_of(identity, mark)))
        return true;
    if (text_equal(mark->key, "model"))
        return same_model(found, identity) || checkpoint_state_doubt(state, identity) != NULL;
    return text_equal(mark->key, "optimizer") && same_optimizer(found, identity);
}

static bool check_identity(const json_t *state, const struct identity *identity, struct error *err)
{
    for (const struct mark *mark = marks; mark < marks + COUNT_OF(marks); mark++) {
        if (mark_agrees(state, identity, mark))
            continue;
        if (mark->is_digest)
            return error_input(err, "it was trained with %s", mark->words);
        return error_input(err, "it was trained with %s %s, and this run has %s", mark->words,
                           found_mark(state, mark), value_of(identity, mark));
    }
    return true;
}

bool checkpoint_state_read(const json_t *state, const struct identity *identity,
                           struct trainer_state *reached, struct history *history,
                           struct error *err)
{
    if (!check_identity(state, identity, err))
        return false;
    *reached = (struct trainer_state){0};
    event_read_members(state, state_fields, reached);
    const json_t *epochs = json_object_get(state, "epochs");
    if (reached->step < 0 || reached->position < 0 ||
        (int64_t)json_array_size(epochs) != reached->epoch)
        return error_input(err, "its state makes no sense");
    if (json_integer_value(json_object_get(state, "rates")) != sum_used_rates(identity, reached))
        return error_input(err, "it was trained with other learning rates");
    for (size_t e = 0; e < json_array_size(epochs); e++) {
        struct run_epoch epoch = {0};
        event_read_members(json_array_get(epochs, e), run_epoch_fields, &epoch);
        *APPEND(history->epochs, history->count) = epoch;
    }
    return true;
}
