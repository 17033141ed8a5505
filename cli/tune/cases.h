/* The combinations that hpf-tune's comma lists ask for. */
#pragma once

#include "study/tune/request.h"

/* The last varies fastest. */
enum tune_axis {
    AXIS_NODES,
    AXIS_CORES,
    AXIS_BATCH,
    AXIS_BATCH_PER_NODE,
    AXIS_BATCH_PER_CORE,
    AXIS_STRATEGY,
    AXIS_PARTITIONS,
    AXIS_REPLICAS,
    AXIS_SPLITS,
    AXIS_THREADS,
    AXIS_SCHEDULE,
    AXIS_MICRO_BATCHES,
    AXIS_COUNT
};

/* What --strategy and --schedule take, from "auto" on. NULL after the last. */
const char *tune_strategy_word(int index);
const char *tune_schedule_word(int index);

/* `lists` has each option's text, or NULL. The caller frees the result. */
struct tune_case *tune_cases_list(const char *const lists[AXIS_COUNT], int *count,
                                  struct error *err);
