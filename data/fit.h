/* Whether arrays suit a model. Messages do not name the array: callers prefix it. */
#pragma once

#include "data/array.h"
#include "data/dataset.h"

/* An output is rows of classes, and each row has one label. */
struct label_form {
    size_t rows, classes;
    bool one_hot; /* what the loss takes */
};

struct label_form fit_label_form(const struct dataset_request *request);

/* Whether labels of a shape that fits are distributions, not class numbers. */
bool fit_has_distributions(const struct array *labels, const struct label_form *form);

/* These need only the header. */
bool fit_input_shape(const struct array *inputs, const struct dataset_request *request,
                     struct error *err);
bool fit_label_shape(const struct array *labels, const struct dataset_request *request,
                     struct error *err);

/* These need the loaded array. */
bool fit_input_values(const struct array *inputs, const struct dataset_request *request,
                      struct error *err);
bool fit_label_values(const struct array *labels, const struct dataset_request *request,
                      struct error *err);
