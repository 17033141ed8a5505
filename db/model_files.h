/* What a model's file had besides the graph: its config, and perhaps weights, the optimizer's state
 * and a table of learning rates. Failures are reported as in db/store.h. */
#pragma once

#include "db/database.h"
#include "graph/model.h"
#include "graph/weights_file.h"

struct stored_model {
    struct file_bytes config;
    char *class_names;
    struct optimizer_state state;
    /* NULL if the file had no weights. */
    bool (*read_weight)(const struct stored_model *model, struct weight_slice slice, float *values,
                        struct error *err);
    struct database *source;
    const struct graph *graph;
    int64_t id;
    uint32_t *crc; /* of the array that is being read, so far */
};

/* `weights` may be NULL. Of the model, the graph is not read. */
int64_t store_model_file(struct database *db, const struct graph *graph, const struct model *model,
                         struct weights_file *weights);

/* The model reads through `db`, borrows the graph, and is the caller's to free. */
void load_model_file(struct database *db, int64_t id, const struct graph *graph,
                     struct stored_model *model);
void stored_model_free(struct stored_model *model);

bool load_rates(const struct stored_model *model, size_t count, float *rates, struct error *err);
