/* A model's inputs, targets and sample weights, as the ports that a data set must fill. */
#pragma once

#include "data/dataset.h"
#include "executor/executor.h"

/* Sets the request's counts, and marks the ports that this rank needs. The caller frees the result.
 */
struct data_port *ports_describe(const struct execution *execution,
                                 struct dataset_request *request);

/* The port that an input or a loss reads. */
int ports_index(int input_count, const struct unit *unit);

/* The values of each sample that this rank has of an input. They are none if all its slab's rows
 * are spare. */
struct data_run ports_run(const struct execution *execution, const struct unit *input);
