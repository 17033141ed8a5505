/* Lowers what Python has traced of a live model (python/hpf/_trace/). A trace is JSON:
 *
 *   {"name", "keras_2", "constants", "steps": [STEP...], "outputs": [OUTPUT...], "compile"}
 *   STEP   = {"name", "class", "inputs": [VALUE...]} and either
 *              an op:            {"op", "settings", "weights": [{"name", "shape"}...]}
 *              a built-in layer: {"layer", "inference", "always", "steps", "arguments",
 *                                 "keywords", "masks", "elements": [of each result...]}
 *   OUTPUT = {"name", "value", "mask"}
 *
 * Values count the steps' results from 0. "constants" is how many of the graph's constants Python
 * keeps to itself; they come first. "layer" and "compile" are as in Keras's files. Python and this
 * reader come from one release, so the form is no promise. */
#pragma once

#include "base/json.h"
#include "keras/keras.h"

/* Gives NULL, or an object with
 *
 *   "header"     of a .hpf file, in which no weights are tied yet
 *   "constants"  those after Python's
 *   "sources"    for each weight, its step and where Keras's files have it within that step's layer
 *   "warnings" */
json_t *keras_lower_trace(const char *path, const struct keras_overrides *overrides,
                          struct error *err);

/* The names of the classes that a step's layer may have. */
json_t *keras_list_classes(void);
