/* What samples weigh in the loss: by arrays of the data set, and in training by their classes. */
#pragma once

#include "data/private.h"

/* The port of an output's weights. */
int sample_weights_port(const struct dataset *dataset, int output);

/* Reads the options' class weights. */
bool sample_weights_parse_classes(struct dataset *dataset, struct error *err);

/* Once the headers fit. It makes the weights of pixels move with their augmented targets. */
bool sample_weights_check(struct dataset *dataset, struct error *err);

/* The floats of the only output's target that say one row's class: its number, or one-hot. */
size_t sample_weights_class_floats(const struct dataset *dataset);

/* Multiplies the weight of each row by that of its class. */
void sample_weights_apply_classes(const struct dataset *dataset, const float *targets, size_t rows,
                                  float *weights);

/* Without class weights, the digest stays as it is. */
uint64_t sample_weights_mix(const struct dataset *dataset, uint64_t digest);

void sample_weights_describe(const struct dataset *dataset, struct text *text);
