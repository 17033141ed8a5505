/* The rule of early stopping, which is that of Keras's EarlyStopping. Nothing here is collective.
 */
#pragma once

#include "executor/checkpoint/best.h"

/* Fails unless the epochs will have a figure of this name. */
bool patience_check(const char *monitor, const struct execution *execution, const struct feed *feed,
                    struct error *err);

/* The record after one more epoch. */
struct best_record patience_after(struct best_record record, const struct execution *execution,
                                  const struct trainer *trainer, int epoch);

/* The first epoch never ends a run. */
static inline bool patience_is_over(const struct best_record *record, int patience, int64_t epochs)
{
    return patience > 0 && record->waited >= patience && epochs > 1;
}
