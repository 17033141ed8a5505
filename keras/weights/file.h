/* Keras's files of weights and of whole models. TensorFlow.js's have no place for the names of
 * classes, or for an optimizer's state. */
#pragma once

#include "base/file.h"
#include "graph/weights_file.h"

/* Opens a file or folder of any format for reading, and checks that it holds exactly the graph's
 * weights. */
struct weights_file *keras_weights_open(const char *path, const struct graph *graph,
                                        struct error *err);

/* Starts a draft. The name's ending picks the format. `config` is the one that keras_read gave,
 * and `state` may be NULL. */
struct weights_file *keras_weights_create(const char *path, const struct graph *graph,
                                          const struct file_bytes *config, const char *class_names,
                                          const struct optimizer_state *state, struct error *err);

/* Fails, with the reason, unless this model can be saved under a name with this ending. */
bool keras_weights_check_name(const char *path, const struct graph *graph,
                              const struct file_bytes *config, struct error *err);

/* Fails unless `path` can be written, and holds nothing but perhaps a model saved in that format.
 */
bool keras_weights_check_target(const char *path, struct error *err);
