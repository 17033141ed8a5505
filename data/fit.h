/* Whether arrays suit a model, and labels in the form that a loss takes. Messages do not name the
 * array or the sample: callers prefix them. */
#pragma once

#include "data/formats/array.h"

/* It needs only the header. The rest is for arrays that pass. */
bool fit_shape(const struct data_array *array, const struct data_port *port, struct error *err);

/* Whether any value of the array's type could be unfit. */
bool fit_limits_values(const struct data_array *array, const struct data_port *port);

/* How many of the array's values are checked together: those of a one-hot row, or 1. */
size_t fit_row_values(const struct data_array *array, const struct data_port *port);

/* Checks a multiple of so many, in the array's own form. */
bool fit_values(const struct data_array *array, const struct data_port *port, const float *values,
                size_t count, struct error *err);

/* Whether the array has class numbers where the loss takes one-hot rows, or the reverse. */
bool fit_reforms(const struct data_array *array, const struct data_port *port);

/* The values of a stored sample that give a run of the port's. */
struct data_run fit_stored_run(const struct data_array *array, const struct data_port *port,
                               struct data_run run);

/* Turns those, checked labels of that other form, into that run. */
void fit_reform(const struct data_port *port, const float *labels, struct data_run run,
                float *targets);
