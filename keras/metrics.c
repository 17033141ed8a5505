/* The compiled metrics that hpf has. The others change no weight, and are passed over. */
#include "graph/metric.h"
#include "keras/compile.h"

#include <stdlib.h>
#include <string.h>

static const struct metric_class {
    const char *name;
    enum metric_kind kind;
} classes[] = {
    {"acc", METRIC_ACCURACY},
    {"binary_accuracy", METRIC_ACCURACY},
    {"categorical_accuracy", METRIC_ACCURACY},
    {"sparse_categorical_accuracy", METRIC_ACCURACY},
    {"top_k_categorical_accuracy", METRIC_TOP_K},
    {"sparse_top_k_categorical_accuracy", METRIC_TOP_K},
    {"auc", METRIC_AUC},
    {"mae", METRIC_ABSOLUTE_ERROR},
    {"mean_absolute_error", METRIC_ABSOLUTE_ERROR},
    {"mse", METRIC_SQUARED_ERROR},
    {"mean_squared_error", METRIC_SQUARED_ERROR},
};

struct metric_reading {
    const struct keras_reader *reader;
    const struct unit *output;
    bool is_sole, weighted;
};

/* The class Accuracy, unlike the word, compares outputs for equality. */
static const struct metric_class *find_class(const json_t *setting, const char *name)
{
    if (text_equal(name, "accuracy") ||
        (json_is_string(setting) && compile_name_is(name, "accuracy")))
        return &classes[0];
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (compile_name_is(name, classes[i].name))
            return &classes[i];
    return NULL;
}

static bool has_number(const json_t *config, const char *key, double usual)
{
    return !json_member(config, key) || json_number_value(json_member(config, key)) == usual;
}

static bool has_usual_settings(const struct metric_reading *reading, const char *class,
                               json_t *config)
{
    struct error ignored;
    bool binary = text_equal(class, "binary_accuracy");
    return (!binary || shape_channels(unit_shape(reading->output)) == 1) &&
           has_number(config, "threshold", 0.5) && has_number(config, "num_thresholds", 200) &&
           text_equal(json_text(config, "curve", "ROC"), "ROC") &&
           text_equal(json_text(config, "summation_method", "interpolation"), "interpolation") &&
           compile_check_rest(config,
                              "name dtype fn k from_logits threshold num_thresholds curve "
                              "summation_method",
                              &ignored);
}

/* A list of metrics has no room for some characters. */
static void copy_name(char *to, size_t size, const char *name)
{
    text_copy(to, size, name);
    for (; *to; to++)
        if ((unsigned char)*to <= ' ' || (unsigned char)*to > '~' || strchr(",:=", *to))
            *to = '_';
}

static void append(const struct metric_reading *reading, enum metric_kind kind, const char *name,
                   const json_t *config)
{
    struct loss_settings *loss = reading->output->settings;
    char own[48];
    copy_name(own, sizeof own, name);
    size_t prefix = strlen(loss->name);
    /* Keras 2 saves the names that it has put the output's before. */
    bool prefixed = reading->reader->keras_2 && prefix && text_starts_with(own, loss->name) &&
                    own[prefix] == '_';
    char *setting = text_format("name=%s:", own + (prefixed ? prefix + 1 : 0));
    bool taken =
        strstr(loss->metrics, setting) ||
        (reading->is_sole && text_equal(own, "accuracy") && (loss->classifies || loss->judged));
    struct text list = {0};
    text_append(&list, "%s%s%s:name=%s%sweighted=%d", loss->metrics, *loss->metrics ? "," : "",
                metric_kind_names[kind], taken && reading->weighted ? "weighted_" : "",
                setting + strlen("name="), reading->weighted);
    int k = 0;
    if (kind == METRIC_TOP_K && json_whole(json_member(config, "k"), 1, &k))
        text_append(&list, ":k=%d", k);
    if (kind == METRIC_AUC)
        text_append(&list, "%s%s",
                    json_is_true(json_member(config, "from_logits")) ? ":from_logits" : "",
                    reading->reader->keras_2 ? "" : ":unmasked");
    if (strlen(list.chars) < sizeof loss->metrics)
        TEXT_SET(loss->metrics, list.chars);
    free(list.chars);
    free(setting);
}

static void read_metric(const struct metric_reading *reading, const json_t *setting)
{
    const struct loss_settings *loss = unit_loss(reading->output);
    struct compile_object metric = compile_object_read(setting);
    const char *function = metric.name;
    if (text_equal(metric.name, "MeanMetricWrapper"))
        function = json_text(metric.config, "fn", "");
    const struct metric_class *class = metric.custom ? NULL : find_class(setting, function);
    /* That is reported in any case. */
    bool is_usual = class && class->kind == METRIC_ACCURACY && reading->is_sole &&
                    !reading->weighted && (loss->classifies || loss->judged);
    if (class && !is_usual && has_usual_settings(reading, class->name, metric.config))
        append(reading, class->kind, json_text(metric.config, "name", metric.name), metric.config);
    json_decref(metric.config);
}

/* Lists may be nested. */
static void read_list(const struct metric_reading *reading, json_t *setting)
{
    json_t *items = json_array();
    json_array_append(items, setting);
    for (size_t at = 0; at < json_array_size(items); at++) {
        json_t *item = keras_unwrap(json_array_get(items, at));
        if (json_is_string(item) || json_member(item, "class_name"))
            read_metric(reading, item);
        for (size_t i = 0; i < json_array_size(item); i++)
            json_array_insert(items, at + 1 + i, json_array_get(item, i));
    }
    json_decref(items);
}

/* Keras 2 gives a flat list to every output. */
static json_t *part_for(json_t *all, const struct keras_output *output, int count, bool keras_2)
{
    if (json_is_object(all) && !json_member(all, "class_name"))
        return json_member(all, output->name);
    bool nested = !keras_2;
    for (size_t i = 0; i < json_array_size(all); i++)
        nested |= json_is_array(keras_unwrap(json_array_get(all, i)));
    return count > 1 && nested ? json_array_get(all, (size_t)output->port) : all;
}

void keras_read_metrics(const struct keras_reader *reader, const json_t *compile,
                        const struct keras_output *output, int count)
{
    const struct graph *graph = &reader->model->graph;
    struct metric_reading reading = {.reader = reader,
                                     .output =
                                         &graph->units[graph_port_unit(graph, true, output->port)],
                                     .is_sole = count == 1};
    struct loss_settings *loss = reading.output->settings;
    if (count > 1)
        copy_name(loss->name, sizeof loss->name, output->name);
    for (int weighted = 0; weighted <= 1; weighted++) {
        json_t *all = keras_unwrap(json_member(compile, weighted ? "weighted_metrics" : "metrics"));
        reading.weighted = weighted;
        read_list(&reading, part_for(all, output, count, reader->keras_2));
    }
}
