/* What a model asks of a data set. */
#pragma once

#include "data/common/options.h"

#include <stddef.h>
#include <stdint.h>

enum split { SPLIT_TRAIN, SPLIT_TEST, SPLIT_VALIDATION, SPLIT_COUNT };
enum data_use { USE_TRAIN, USE_PREDICT, USE_EVALUATE };
enum { DATA_MAX_RANK = 8 };

extern const char *const split_names[SPLIT_COUNT];

/* Of one sample. */
struct dims {
    int rank;
    int64_t at[DATA_MAX_RANK];
};

/* Consecutive values of one sample. */
struct data_run {
    size_t first, count;
};

/* One of the model's inputs or outputs, or the sample weights of an output. */
struct data_port {
    struct dims dims; /* an output is rows of classes, which its last dimension counts */
    bool is_target;
    bool is_weight; /* a target too, whose `dims` are the rows that its loss weighs */
    bool unused;    /* nothing reads it, so the data need not have it */
    bool needed;    /* by this process. Otherwise only the headers are read */
    /* Those of a sample's port_floats that this process needs, or zero for all. `dims` are still
     * the whole sample's. Processes may differ in it. One weight for a whole sample ignores it. */
    struct data_run run;

    bool channels_first;
    bool unscaled;  /* the model rescales bytes itself */
    int vocabulary; /* inputs are whole numbers below this, unless it is zero */

    bool takes_classes; /* a target is a class number for each row, not a value for each output */
    bool classifies;    /* class numbers may stand for one-hot rows */
    bool probabilities; /* values lie from 0 to 1 */
    bool ignores;       /* `ignored_class` is a valid label */
    int ignored_class;
};

struct dataset_request {
    const struct data_port *ports; /* the inputs, the outputs, and then any weights */
    int input_count, port_count;
    int weight_count; /* 0, or as many as the outputs */
    enum data_use use;
    struct data_options options;
    uint64_t seed;
    size_t held_bytes; /* an array up to this size is held in memory, and a larger one in a file */
    size_t mapped_bytes; /* of those files, so many may be mapped in all */
};

/* A sample seen as an image. */
struct picture {
    int height, width, channels;
    bool planar; /* one channel after another */
};

size_t dims_elements(const struct dims *dims);

size_t port_classes(const struct data_port *port);
size_t port_rows(const struct data_port *port);

/* In one sample, as the model takes it. */
size_t port_floats(const struct data_port *port);

/* Those of them that this process reads. */
struct data_run port_run(const struct data_port *port);

/* False unless the port's samples have two axes, with or without channels. */
bool port_picture(const struct data_port *port, struct picture *picture);

int request_output_count(const struct dataset_request *request);

/* How many of the ports need data: predictions need no targets, and weights may be absent. */
int request_ports_read(const struct dataset_request *request);

/* The split that a file or folder name such as "val" stands for, in any case, or SPLIT_COUNT. */
enum split split_of_word(const char *word);
