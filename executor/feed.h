/* Brings a data set's samples to the inputs and losses that this rank runs. */
#pragma once

#include "data/dataset.h"
#include "executor/executor.h"
#include "kernels/batch.h"

struct feed;

/* Collective. `options` NULL gives one batch of synthetic data. Data that is only to be predicted
 * needs no targets. */
struct feed *feed_open(const struct execution *execution, const struct data_options *options,
                       enum data_use use, struct error *err);

/* Accepts NULL. */
void feed_close(struct feed *feed);

/* Zero where there is no such split. */
int64_t feed_samples(const struct feed *feed, enum split split);

/* To evaluate or predict, this is the only split that has samples. */
enum split feed_scored_split(const struct feed *feed);

/* A global batch: `samples` positions of an epoch's order, from `first`. */
struct selection {
    enum split split;
    int64_t first;
    int samples;
    bool training; /* else nothing is shuffled or augmented */
    int64_t epoch;
};

/* Before each step. The result serves that step, and its context is the feed. */
struct exchange feed_select(struct feed *feed, const struct selection *selection);

/* The sample at a position, counted from the selection's first. */
int64_t feed_sample_at(const struct feed *feed, const struct selection *selection, int64_t index);

/* Once a step has read its samples: whether this rank could, and they are still those that were
 * checked at the start. Not collective. */
bool feed_check(struct feed *feed, struct error *err);

/* What reading, decoding and augmenting this rank's part of a training sample takes one thread. A
 * disk's delay is left out, since a step asks for the next one's files. */
double feed_time_sample(struct feed *feed);

/* Of what training sees: the contents, wherever they lie, and the options. Equal on every rank. */
uint64_t feed_digest(const struct feed *feed);

/* A line for each class, or none if the data does not name as many as the model has. The caller
 * frees them. */
NEVER_NULL char *feed_class_names(const struct feed *feed);

/* The place of the class with this name, or -1. */
int feed_find_class(const struct feed *feed, const char *name);

/* NULL where the data has no names. */
const char *feed_file_name(const struct feed *feed, enum split split, int64_t sample);

/* Tells the user what was found, and how it will be used. */
void feed_announce(const struct feed *feed);
