/* A run's epochs as JSON, for checkpoints and reports. What is not finite becomes null. */
#pragma once

#include "base/field.h"
#include "base/json.h"
#include "schedule/run.h"

/* Of a struct run_epoch. They end with a row of zeros. */
extern const struct field history_fields[];

/* The caller releases the results. */
json_t *history_json(const struct run_epoch *epochs, int count);
json_t *history_record_json(const struct field *numbers, const void *record);
