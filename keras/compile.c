/* The losses and the optimizer: from the command line, else from the file, else defaults. */
#include "keras/compile.h"

#include <stdlib.h>
#include <string.h>

/* Whether a setting is given for each output, and not once for all. */
static bool is_nested(const json_t *setting)
{
    return json_is_array(setting) ||
           (json_is_object(setting) && !json_member(setting, "class_name"));
}

/* One output's part of a setting. It is NULL where the output has none. */
static bool pick(json_t *compile_value, const struct keras_output *outputs, int count, int port,
                 const json_t **part, struct error *err)
{
    json_t *setting = keras_unwrap(compile_value);
    *part = count == 1 ? keras_sole_value(setting) : setting;
    if (json_is_array(*part) && json_array_size(*part) != (size_t)count)
        return error_input(err, "it lists %zu for %s", json_array_size(*part),
                           text_count(count, "output", "outputs").text);
    if (json_is_array(*part)) {
        *part = json_array_get(*part, (size_t)port);
    } else if (is_nested(*part)) {
        size_t known = 0;
        for (int i = 0; i < count; i++)
            known += json_object_get(*part, outputs[i].name) != NULL;
        if (known < json_object_size(*part))
            return error_input(err, "it names an output that the model does not have");
        *part = json_member(*part, outputs[port].name);
    }
    *part = json_is_null(*part) ? NULL : *part;
    return true;
}

/* --loss has one loss for all outputs, or one for each with commas between. */
static bool parse_loss(const char *list, int count, int port, struct compile_object *loss,
                       struct error *err)
{
    char *copy = heap_string(list);
    const char *own = copy;
    int given = 0;
    for (char *rest = copy; rest; given++) {
        const char *item = strsep(&rest, ",");
        own = given == port ? item : own;
    }
    *loss = compile_object_parse(own);
    free(copy);
    return given == 1 || given == count ||
           error_input_coded(err, "loss_count", "the chosen losses are %d for %s", given,
                             text_count(count, "output", "outputs").text);
}

static bool read_loss(const json_t *compile, const char *chosen, const struct keras_output *outputs,
                      int count, int port, const struct keras_reader *reader, struct error *err)
{
    const json_t *setting = NULL;
    const json_t *weight = NULL;
    if (!chosen && !pick(json_member(compile, "loss"), outputs, count, port, &setting, err)) {
        TEXT_SET(err->code, "stated_loss");
        return error_within(err, "'loss'");
    }
    if (!pick(json_member(compile, "loss_weights"), outputs, count, port, &weight, err))
        return error_within(err, "'loss_weights'");

    struct compile_object loss = {0};
    bool ok = true;
    if (setting)
        loss = compile_object_read(setting);
    else
        ok = parse_loss(chosen ? chosen : "", count, port, &loss, err);
    if (!setting && !chosen && !reader->model->default_loss)
        TEXT_SET(loss.name, "none");
    if (weight && !json_member(loss.config, "weight"))
        json_object_set_new(loss.config, "weight", json_deep_copy(weight));
    ok = ok && keras_append_loss(&loss, setting != NULL, &outputs[port], reader, err);
    json_decref(loss.config);
    return ok || (count > 1 && error_within(err, "output '%s'", outputs[port].name));
}

/* Keras 2 may have saved the metric as an object of that name. */
static bool asks_for_accuracy(const json_t *compile)
{
    char *metrics = json_dumps(json_member(compile, "metrics"), JSON_ENCODE_ANY);
    bool asks = metrics && (strstr(metrics, "\"accuracy\"") || strstr(metrics, "\"acc\""));
    free(metrics);
    return asks;
}

/* Keras 2 runs on TensorFlow alone. A file of Keras 3 does not say what it ran on. */
static void mark_slices(struct graph *graph, const json_t *optimizer)
{
    const json_t *config = json_member(optimizer, "config");
    const json_t *inner = json_member(json_member(config, "inner_optimizer"), "config");
    bool legacy = json_member(inner ? inner : config, "decay") != NULL;
    bool *from_data = NEW(bool, graph->unit_count);
    for (int u = 0; u < graph->unit_count; u++) {
        const struct unit *unit = &graph->units[u];
        from_data[u] = unit->op->is_input;
        for (int i = 0; i < unit->input_count; i++)
            from_data[u] |= from_data[graph->tensors[unit->inputs[i]]->unit];
        if (from_data[u] && unit_is(unit, "embedding"))
            TEXT_SET(graph->weights[graph->weights[unit->first_weight].original].rules.slices,
                     legacy ? "legacy" : "keras2");
    }
    for (struct weight *weight = graph->weights; weight < graph->weights + graph->weight_count;
         weight++)
        weight->rules = graph->weights[weight->original].rules;
    free(from_data);
}

bool keras_read_compile(const struct keras_reader *reader, const json_t *compile,
                        const struct keras_output *outputs, int count, struct error *err)
{
    const struct keras_overrides *overrides = reader->overrides;
    struct model *model = reader->model;
    const json_t *optimizer = json_member(compile, "optimizer_config");
    optimizer = optimizer ? optimizer : json_member(compile, "optimizer");
    model->default_optimizer = !optimizer && !overrides->optimizer.name;
    model->default_loss = !json_member(compile, "loss") && !overrides->loss;
    bool ok = keras_read_optimizer(optimizer, reader->standalone, &overrides->optimizer,
                                   &model->optimizer, err);
    if (reader->keras_2 && !reader->standalone && optimizer && !overrides->optimizer.name)
        mark_slices(&model->graph, optimizer);

    for (int port = 0; ok && port < count; port++)
        ok = read_loss(compile, overrides->loss, outputs, count, port, reader, err);
    if (ok && count == 1) {
        struct loss_settings *loss = model->graph.units[model->graph.unit_count - 1].settings;
        loss->judged = !loss->classifies && asks_for_accuracy(compile);
    }
    for (int port = 0; ok && port < count; port++)
        keras_read_metrics(reader, compile, &outputs[port], count);
    graph_name_losses(&model->graph, model->loss, sizeof model->loss);
    return ok;
}
