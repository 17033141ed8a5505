/* The ranks as the crew that opens a data set together. */
#pragma once

#include "data/dataset.h"
#include "executor/executor.h"

/* Collective. It sets how much of the files the request may map. */
struct dataset *crew_open_dataset(const struct execution *execution,
                                  struct dataset_request *request, struct error *err);
