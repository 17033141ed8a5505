/* Keras 3 .weights.h5 files, one weight at a time, in Keras's element order. */
#pragma once

#include "model/graph.h"

struct weights_file;

/* Opens a file for reading, and checks that it holds exactly the graph's weights. */
struct weights_file *weights_file_open(const char *path, const struct graph *graph,
                                       struct error *err);
bool weights_file_read(struct weights_file *file, int weight, float *values, struct error *err);

/* Starts a draft, which replaces `path` only in weights_file_publish. */
struct weights_file *weights_file_create(const char *path, const struct graph *graph,
                                         struct error *err);
bool weights_file_write(struct weights_file *file, int weight, const float *values,
                        struct error *err);
bool weights_file_publish(struct weights_file *file, struct error *err);

/* Also removes a draft that was not published. Accepts NULL. */
void weights_file_close(struct weights_file *file);
