/* What opening a data set leaves for reading it. */
#pragma once

#include "data/dataset.h"
#include "data/formats/source.h"

struct dataset {
    struct dataset_request request;
    struct data_port *ports; /* the request's own copy */
    struct data_source source;
    int64_t samples[SPLIT_COUNT]; /* a synthetic set repeats the few that its arrays hold */
    int64_t *held_out;            /* the training samples that validate instead, ascending */
    int64_t held_out_count;
    struct picture *pictures; /* for each port; zero unless it is augmented */
    float *class_weights;     /* by class, up to the last that has one */
    int class_weight_count;
    bool has_raw_bytes; /* some input holds bytes that the model does not rescale */
    uint64_t digest;
    void (*tick)(void); /* the crew's */
};
