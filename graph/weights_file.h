/* A file of a graph's weights that is being read or written, in whatever format. Values lie row by
 * row. */
#pragma once

#include "graph/graph.h"
#include "graph/recipe.h"

/* A run of the floats in one of an original weight's arrays. Array 0 has the values, and the
 * optimizer's state follows. An array's runs come in order. */
struct weight_slice {
    int weight, array;
    size_t first, count;
};

/* What an optimizer has gathered, besides its arrays. */
struct optimizer_state {
    struct optimizer optimizer;
    int64_t steps; /* zero if there is none */
};

/* Each format's own struct begins with this. */
struct weights_file {
    const struct weights_file_calls *calls;
    const struct graph *graph;
    char *class_names; /* that the weights were trained on, a line each; or empty */
    /* Without any, each slice is the whole of array 0. */
    struct optimizer_state state;
};

struct weights_file_calls {
    bool (*read)(struct weights_file *file, struct weight_slice slice, float *values,
                 struct error *err);
    bool (*write)(struct weights_file *file, struct weight_slice slice, const float *values,
                  struct error *err);
    /* For formats that do not say whose state they hold, or NULL. Sets the file's `state`, to `own`
     * if that optimizer can go on from it. */
    void (*find_state)(struct weights_file *file, const struct optimizer *own);
    /* Puts the draft that was written in its place. */
    bool (*publish)(struct weights_file *file, struct error *err);
    /* Whether saving to `path` would replace any part of the file. */
    bool (*would_be_replaced)(const struct weights_file *file, const char *path);
    void (*close)(struct weights_file *file);
};

/* Also removes a draft that was not published. Accepts NULL. */
static inline void weights_file_close(struct weights_file *file)
{
    if (file)
        file->calls->close(file);
}

static inline struct weight_slice weight_values(const struct graph *graph, int weight)
{
    return (struct weight_slice){.weight = weight,
                                 .count = shape_elements(&graph->weights[weight].shape)};
}

static inline bool weights_file_read(struct weights_file *file, int weight, float *values,
                                     struct error *err)
{
    return file->calls->read(file, weight_values(file->graph, weight), values, err);
}
