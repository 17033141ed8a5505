#include "executor/history.h"

#include <math.h>

const struct field history_fields[] = {
    FIELD(struct run_epoch, epoch),
    FIELD(struct run_epoch, steps),
    FIELD(struct run_epoch, seconds),
    FIELD(struct run_epoch, loss),
    FIELD(struct run_epoch, accuracy),
    FIELD(struct run_epoch, validation_loss),
    FIELD(struct run_epoch, validation_accuracy),
    FIELD(struct run_epoch, test_loss),
    FIELD(struct run_epoch, test_accuracy),
    {0},
};

json_t *history_record_json(const struct field *numbers, const void *record)
{
    json_t *object = json_object();
    for (const struct field *field = numbers; field->name; field++) {
        double real = field_real(field, record);
        json_t *value = json_null();
        if (field->type != FIELD_REAL)
            value = json_integer(field_integer(field, record));
        else if (isfinite(real))
            value = json_real(real);
        json_object_set_new(object, field->name, value);
    }
    return object;
}

json_t *history_json(const struct run_epoch *epochs, int count)
{
    json_t *list = json_array();
    for (int e = 0; e < count; e++)
        json_array_append_new(list, history_record_json(history_fields, &epochs[e]));
    return list;
}
