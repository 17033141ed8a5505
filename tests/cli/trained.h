/* Compares what runs have learned, with each other and with Keras. */
#pragma once

#include "base/json.h"

/* Three steps of float32 sums in another order. Weights move by about 1e-2. */
static const double rounding = 1e-5;

/* Between two files of weights for tests/fixtures/MODEL.json. The first's must be finite. */
double largest_difference(const char *model, const char *path_a, const char *path_b);

/* The run's test loss and accuracy are those of Keras's training of that model. */
void assert_scores_as_keras(const json_t *run, const char *model);

/* Tunes it for the layout that these options pin, repeats that training, and compares the scores
 * and the weights. */
void assert_trains_as_keras(const char *model, const char *options);

/* Trainings of tests/fixtures/MODEL.json on DATA.npz, which must all end like the first. */
struct trainings {
    const char *model, *data;
    int count;
    double scores[3];
};

/* Adds one of three steps, by the database's plan. The report lasts as command_json's does. */
const json_t *assert_trains_alike(struct trainings *trainings, const char *database);
