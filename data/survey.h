/* One pass over an array before it is used, shared among its readers and their threads. It checks
 * every value, decodes every image, and takes a digest that does not depend on who read what. */
#pragma once

#include "data/array.h"
#include "data/crew.h"

/* Collective. Messages do not name the array. */
bool survey_array(const struct array *array, const struct data_port *port, const struct crew *crew,
                  const struct duty *duty, uint64_t *digest, struct error *err);
