/* What to measure of an output besides its loss. A list has commas between its metrics, each of
 * which is KIND[:SETTING[=VALUE]]..., as in "auc,top_k_accuracy:k=3:weighted". */
#pragma once

#include "base/error.h"

enum metric_kind {
    METRIC_ACCURACY,
    METRIC_TOP_K,
    METRIC_AUC,
    METRIC_ABSOLUTE_ERROR,
    METRIC_SQUARED_ERROR,
    METRIC_KIND_COUNT
};

extern const char *const metric_kind_names[METRIC_KIND_COUNT];

struct metric {
    enum metric_kind kind;
    char name[64];    /* in reports */
    int k;            /* of the top k */
    bool from_logits; /* the AUC takes the outputs' sigmoids */
    bool weighted;    /* by the sample and class weights */
    bool unmasked;    /* masked rows count too */
};

/* Appends to `*metrics`, which the caller frees whatever the result. */
bool metrics_parse(const char *list, struct metric **metrics, int *count, struct error *err);
