#include "executor/checkpoint_state.h"

#include "base/numbers.h"
#include "base/process.h"
#include "executor/history.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const struct {
    struct field field;
    const char *words;
    bool is_digest;
} marks[] = {
    {FIELD(struct identity, model), "another model or loss", true},
    {FIELD(struct identity, seed), "seed"},
    {FIELD(struct identity, batch), "batch"},
    {FIELD(struct identity, norm_group), "norm group"},
    {FIELD(struct identity, optimizer), "optimizer"},
    {FIELD(struct identity, data), "another data set, or other data options", true},
};

static const struct field standing_fields[] = {
    FIELD(struct standing, step),
    FIELD(struct standing, epoch),
    FIELD(struct standing, position),
    FIELD_AS("loss_sum", struct standing, sums.loss),
    FIELD_AS("correct", struct standing, sums.correct),
    FIELD_AS("judged", struct standing, sums.judged),
    FIELD(struct standing, seconds),
    FIELD(struct standing, loss),
    {0},
};

void identity_find(const struct execution *execution, const struct feed *feed,
                   struct identity *identity)
{
    const struct recipe *recipe = execution->recipe;
    snprintf(identity->model, sizeof identity->model, "%016" PRIx64,
             graph_digest(execution->graph));
    snprintf(identity->data, sizeof identity->data, "%016" PRIx64, feed_digest(feed));
    snprintf(identity->seed, sizeof identity->seed, "%" PRIu64, execution->seed);
    snprintf(identity->batch, sizeof identity->batch, "%d", recipe->batch);
    /* Groups that hold the whole batch are all the same, and so are any without batch norm. */
    snprintf(identity->norm_group, sizeof identity->norm_group, "%d",
             MIN(graph_grain(execution->graph), recipe->batch));
    struct text optimizer = {0};
    optimizer_write(&recipe->optimizer, &optimizer);
    TEXT_SET(identity->optimizer, optimizer.chars + 1);
    free(optimizer.chars);
}

static const char *mark_of(const struct identity *identity, int m)
{
    return (const char *)identity + marks[m].field.offset;
}

static void read_numbers(const struct field *fields, const json_t *object, void *record)
{
    for (const struct field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        if (field->type == FIELD_REAL)
            field_set_real(field, record, json_is_number(value) ? json_number_value(value) : NAN);
        else
            field_set_integer(field, record, json_integer_value(value));
    }
}

json_t *checkpoint_state_write(const struct identity *identity, const struct standing *standing,
                               const struct run_epoch *epochs)
{
    json_t *state = history_record_json(standing_fields, standing);
    json_object_set_new(state, "hpf", json_string(HPF_VERSION));
    for (int m = 0; m < COUNT_OF(marks); m++)
        json_object_set_new(state, marks[m].field.name, json_string(mark_of(identity, m)));
    json_object_set_new(state, "epochs", history_json(epochs, (int)standing->epoch));
    return state;
}

static bool check_identity(const json_t *state, const struct identity *identity, struct error *err)
{
    for (int m = 0; m < COUNT_OF(marks); m++) {
        const char *found = json_text(state, marks[m].field.name, "");
        if (text_equal(found, mark_of(identity, m)))
            continue;
        if (!marks[m].is_digest)
            return error_input(err, "it was trained with %s %s, and this run has %s",
                               marks[m].words, found, mark_of(identity, m));
        const char *version = json_text(state, "hpf", "");
        if (text_equal(version, HPF_VERSION))
            return error_input(err, "it was trained with %s", marks[m].words);
        return error_input(err, "it was trained with %s, or hpf %s read that differently",
                           marks[m].words, version);
    }
    return true;
}

bool checkpoint_state_read(const json_t *state, const struct identity *identity,
                           struct standing *standing, struct run *run, struct error *err)
{
    if (!check_identity(state, identity, err))
        return false;
    read_numbers(standing_fields, state, standing);
    const json_t *epochs = json_object_get(state, "epochs");
    if (standing->step < 0 || standing->position < 0 ||
        (int64_t)json_array_size(epochs) != standing->epoch)
        return error_input(err, "its state makes no sense");
    for (size_t e = 0; e < json_array_size(epochs); e++)
        read_numbers(history_fields, json_array_get(epochs, e),
                     APPEND(run->epochs, run->epoch_count));
    return true;
}
