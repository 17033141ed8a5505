/* The loss and the optimizer: from the command line, else from the file, else a default. */
#include "model/keras_reader.h"

#include <stdlib.h>
#include <strings.h>

static bool read_optimizer(const json_t *setting, const struct keras_overrides *overrides,
                           struct keras_model *model, struct error *err)
{
    struct optimizer *optimizer = &model->optimizer;
    *optimizer = (struct optimizer){"sgd", 0.01, 0.9};
    model->default_optimizer = !setting && !overrides->optimizer;
    const char *name = json_text(setting, "class_name", json_string_value(setting));
    if (overrides->optimizer && strcasecmp(overrides->optimizer, "sgd") != 0)
        return error_input(err, "--optimizer %s is not supported; sgd is", overrides->optimizer);

    if (setting && !overrides->optimizer) {
        if (!name || strcasecmp(name, "sgd") != 0)
            return error_input(err,
                               "the optimizer %s is not supported; pass --optimizer sgd to "
                               "train with SGD instead",
                               name ? name : "in the file");
        const json_t *config = json_member(setting, "config");
        optimizer->momentum = 0;
        if (json_is_object(json_member(config, "learning_rate")) && overrides->learning_rate < 0)
            return error_input(err, "learning-rate schedules are not supported; pass --lr to "
                                    "train at a constant rate");
        if (!keras_check_settings(config, err) ||
            !json_read_real(config, "momentum", &optimizer->momentum, err) ||
            (overrides->learning_rate < 0 &&
             !json_read_real(config, "learning_rate", &optimizer->learning_rate, err)))
            return error_within(err, "the optimizer (which --optimizer sgd replaces)");
    }
    if (overrides->learning_rate >= 0)
        optimizer->learning_rate = overrides->learning_rate;
    if (overrides->momentum >= 0)
        optimizer->momentum = overrides->momentum;
    return true;
}

static const struct loss_class {
    const char *name, *class_name;
    bool one_hot;
} losses[] = {
    {"sparse_categorical_crossentropy", "SparseCategoricalCrossentropy", false},
    {"categorical_crossentropy", "CategoricalCrossentropy", true},
};

/* The value for the model's one output, given bare or in a list or dict. */
static json_t *sole_value(json_t *setting)
{
    setting = keras_unwrap(setting);
    if (json_array_size(setting) == 1)
        return json_array_get(setting, 0);
    if (json_object_size(setting) == 1)
        return json_object_iter_value(json_object_iter(setting));
    return setting;
}

static const char *loss_name(const json_t *setting)
{
    const char *class_name = json_text(setting, "class_name", json_string_value(setting));
    return text_equal(class_name, "function") ? json_text(setting, "config", NULL) : class_name;
}

static const struct loss_class *find_loss(const char *name)
{
    for (int i = 0; i < COUNT_OF(losses); i++)
        if (text_equal(name, losses[i].name) || text_equal(name, losses[i].class_name))
            return &losses[i];
    return NULL;
}

/* The loss works on logits, so a final softmax becomes part of it, as it does in Keras. */
static bool append_loss(struct graph *graph, int output, bool from_logits, bool one_hot,
                        struct error *err)
{
    int last = output;
    while (graph->units[last].op == op_find("identity") && !graph->units[last].relu &&
           graph->units[last].residual == NO_UNIT)
        last = graph->units[last].inputs[0];
    if (graph->units[last].op == op_find("softmax"))
        graph->units[last].op = op_find("identity");
    else if (!from_logits)
        return error_input(err, "the loss expects probabilities, but the model does not end in a "
                                "softmax; add one, or compile with from_logits=True");
    if (shape_channels(&graph->units[output].shape) < 2)
        return error_input(err, "cross-entropy needs at least two classes, and the output is %s",
                           shape_text(&graph->units[output].shape).text);

    struct unit *loss = graph_add_unit(graph, "cross_entropy", &output, 1);
    loss->settings.one_hot = one_hot;
    return true;
}

static bool read_loss(const json_t *compile, const struct keras_overrides *overrides, int output,
                      struct keras_model *model, struct error *err)
{
    const json_t *setting = overrides->loss ? NULL : sole_value(json_member(compile, "loss"));
    const char *name = setting ? loss_name(setting) : overrides->loss;
    model->default_loss = !setting && !name;
    const struct loss_class *loss = model->default_loss ? &losses[0] : find_loss(name);
    if (!loss)
        return error_input(err, "the loss %s is not supported; --loss takes %s or %s",
                           name ? name : "in the file", losses[0].name, losses[1].name);
    TEXT_SET(model->loss, loss->name);

    const json_t *config = json_member(setting, "config");
    const json_t *weight = sole_value(json_member(compile, "loss_weights"));
    const json_t *axis = json_member(config, "axis");
    bool from_logits = !setting;
    if (weight && json_number_value(weight) != 1)
        return error_input(err, "loss weights are not supported");
    if (axis && json_number_value(axis) != -1)
        return error_input(err, "the loss must take its classes from the last axis");
    if (!keras_check_settings(config, err) ||
        !json_read_flag(config, "from_logits", &from_logits, err))
        return error_within(err, "the loss (which --loss replaces)");
    return append_loss(&model->graph, output, from_logits, loss->one_hot, err);
}

bool keras_read_compile(const json_t *compile, const struct keras_overrides *overrides, int output,
                        struct keras_model *model, struct error *err)
{
    return read_optimizer(json_member(compile, "optimizer"), overrides, model, err) &&
           read_loss(compile, overrides, output, model, err);
}
