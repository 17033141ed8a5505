/* A file of a graph's weights that is being read or written, in whatever format. Values lie row by
 * row. */
#pragma once

#include "graph/graph.h"
#include "graph/recipe.h"

/* A run of the floats in one of an original weight's arrays. Array 0 has the values, and the
 * optimizer's state follows. An array's runs come in order, from its start to its end, and no
 * other array's come between them. They may have any length. */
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

/* A weight may be larger than a host's memory, so it is moved in slices of at most this size. */
enum { WEIGHT_SLICE_FLOATS = 256 * 1024 };

/* The slice that follows, which is empty after the last. An empty one at 0 leads to the first. */
static inline struct weight_slice weight_slice_next(const struct graph *graph,
                                                    struct weight_slice slice)
{
    slice.first += slice.count;
    size_t left = weight_values(graph, slice.weight).count - slice.first;
    slice.count = left < WEIGHT_SLICE_FLOATS ? left : WEIGHT_SLICE_FLOATS;
    return slice;
}

static inline struct weight_slice weight_slice_first(const struct graph *graph, int weight,
                                                     int array)
{
    return weight_slice_next(graph, (struct weight_slice){.weight = weight, .array = array});
}
