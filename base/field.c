#include "base/field.h"

int64_t field_integer(const struct field *field, const void *record)
{
    const void *at = (const char *)record + field->offset;
    switch (field->type) {
    case FIELD_FLAG:
        return *(const bool *)at;
    case FIELD_INT:
        return *(const int *)at;
    case FIELD_REAL:
        return (int64_t)(*(const double *)at);
    default:
        return *(const int64_t *)at;
    }
}

double field_real(const struct field *field, const void *record)
{
    const void *at = (const char *)record + field->offset;
    return field->type == FIELD_REAL ? *(const double *)at : (double)field_integer(field, record);
}

void field_set_integer(const struct field *field, void *record, int64_t value)
{
    void *at = (char *)record + field->offset;
    switch (field->type) {
    case FIELD_FLAG:
        *(bool *)at = value != 0;
        break;
    case FIELD_INT:
        *(int *)at = (int)value;
        break;
    case FIELD_REAL:
        *(double *)at = (double)value;
        break;
    default:
        *(int64_t *)at = value;
    }
}

void field_set_real(const struct field *field, void *record, double value)
{
    void *at = (char *)record + field->offset;
    if (field->type == FIELD_REAL)
        *(double *)at = value;
    else
        field_set_integer(field, record, (int64_t)value);
}
