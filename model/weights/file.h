/* Keras's files of weights and of whole models, one weight at a time, in Keras's element order. */
#pragma once

#include "base/file.h"
#include "model/graph.h"

struct weights_file;

/* Opens a file or folder of any format for reading, and checks that it holds exactly the graph's
 * weights. */
struct weights_file *weights_file_open(const char *path, const struct graph *graph,
                                       struct error *err);
bool weights_file_read(struct weights_file *file, int weight, float *values, struct error *err);

/* Starts a draft, which replaces `path` only in weights_file_publish. The name's ending picks the
 * format. `config` is the one that keras_read gave. */
struct weights_file *weights_file_create(const char *path, const struct graph *graph,
                                         const struct file_bytes *config, struct error *err);
bool weights_file_write(struct weights_file *file, int weight, const float *values,
                        struct error *err);
bool weights_file_publish(struct weights_file *file, struct error *err);

/* Also removes a draft that was not published. Accepts NULL. */
void weights_file_close(struct weights_file *file);

/* Fails, with the reason, unless this model can be saved under a name with this ending. */
bool weights_file_check_name(const char *path, const struct file_bytes *config, struct error *err);

/* As file_check_writable, but a name that ends in a slash stands for a folder. */
bool weights_file_check_writable(const char *path, struct error *err);

/* What a database holds of a model besides its graph. */
struct stored_model {
    struct file_bytes config;
    /* Reads a weight that the model's file had, in Keras's order. NULL if it had none. */
    bool (*read_weight)(const struct stored_model *model, int weight, size_t count, float *values,
                        struct error *err);
    void *source;
    int64_t id;
};
