#include "graph/metric.h"

#include "base/field.h"
#include "base/heap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const metric_kind_names[METRIC_KIND_COUNT] = {[METRIC_ACCURACY] = "accuracy",
                                                          [METRIC_TOP_K] = "top_k_accuracy",
                                                          [METRIC_AUC] = "auc",
                                                          [METRIC_ABSOLUTE_ERROR] = "mae",
                                                          [METRIC_SQUARED_ERROR] = "mse"};

static const struct field fields[] = {
    FIELD(struct metric, name),        FIELD(struct metric, k),
    FIELD(struct metric, from_logits), FIELD(struct metric, weighted),
    FIELD(struct metric, unmasked),    {0}};

static bool parse_setting(const char *setting, struct metric *metric, struct error *err)
{
    char *pair = text_format("%s%s", setting, strchr(setting, '=') ? "" : "=1");
    bool ok = fields_parse(fields, pair, metric) && metric->k > 0 &&
              (metric->kind == METRIC_TOP_K || !text_starts_with(pair, "k=")) &&
              (metric->kind == METRIC_AUC || !metric->from_logits);
    free(pair);
    return ok || error_input(err, "the metric %s cannot take '%.60s'",
                             metric_kind_names[metric->kind], setting);
}

static bool parse_metric(char *text, struct metric *metric, struct error *err)
{
    const char *kind = strsep(&text, ":");
    *metric = (struct metric){.k = 5};
    while (metric->kind < METRIC_KIND_COUNT && !text_equal(kind, metric_kind_names[metric->kind]))
        metric->kind++;
    if (metric->kind == METRIC_KIND_COUNT)
        return error_input(
            err, "there is no metric '%.60s'; hpf has accuracy, top_k_accuracy, auc, mae and mse",
            kind);
    while (text)
        if (!parse_setting(strsep(&text, ":"), metric, err))
            return false;
    const char *prefix = metric->weighted ? "weighted_" : "";
    if (!*metric->name && metric->kind == METRIC_TOP_K)
        snprintf(metric->name, sizeof metric->name, "%stop_%d_accuracy", prefix, metric->k);
    else if (!*metric->name)
        snprintf(metric->name, sizeof metric->name, "%s%s", prefix,
                 metric_kind_names[metric->kind]);
    return true;
}

bool metrics_parse(const char *list, struct metric **metrics, int *count, struct error *err)
{
    char *copy = heap_string(list);
    bool ok = true;
    for (char *rest = *list ? copy : NULL; ok && rest;)
        ok = parse_metric(strsep(&rest, ","), APPEND(*metrics, *count), err);
    free(copy);
    return ok;
}
