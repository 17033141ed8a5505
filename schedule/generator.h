/* Pipeline schedules. A generator gives the order of one partition's computation, and no more. */
#pragma once

#include "schedule/action.h"

enum { MAX_CHUNKS_PER_PARTITION = 2 };

struct emitter;

struct generator {
    const char *name; /* databases store it */
    int chunks_per_partition;
    bool split; /* it emits input and weight gradients in place of backward passes */
    bool folds; /* the second chunks run back down the partitions, in a V */
    void (*generate)(struct emitter *emitter, int partition, int partitions, int micro_batches);
};

/* NULL past the last, or for an unknown name. */
const struct generator *generator_at(int index);
const struct generator *generator_find(const char *name);

/* A schedule with its chunks placed and its lists empty. */
struct schedule generator_frame(const struct generator *generator, int partitions,
                                int micro_batches);

/* A schedule of compute actions alone. */
struct schedule generator_run(const struct generator *generator, int partitions, int micro_batches);
