/* Compares the weights that runs have saved. */
#pragma once

/* Three steps of float32 sums in another order. Weights move by about 1e-2. */
static const double rounding = 1e-5;

/* Between two files of weights for tests/fixtures/MODEL.json. The first's must be finite. */
double largest_difference(const char *model, const char *path_a, const char *path_b);
