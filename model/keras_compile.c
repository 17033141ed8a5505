/* The loss and the optimizer: from the command line, else from the file, else a default. */
#include "model/keras_reader.h"

#include <strings.h>

static bool read_sgd(const json_t *config, const struct keras_overrides *overrides,
                     struct optimizer *optimizer, struct error *err)
{
    optimizer->momentum = 0;
    if (!keras_check_settings(config, err) ||
        !json_read_real(config, "momentum", &optimizer->momentum, err))
        return false;
    if (optimizer->momentum < 0 || optimizer->momentum > 1)
        return error_input(err, "'momentum' must be from 0 to 1");
    if (overrides->optimizer.learning_rate >= 0)
        return true;
    if (json_is_object(json_member(config, "learning_rate")))
        return error_input(err, "learning-rate schedules are not supported; pass --lr to train at "
                                "a constant rate");
    return json_read_real(config, "learning_rate", &optimizer->learning_rate, err) &&
           (optimizer->learning_rate >= 0 || error_input(err, "'learning_rate' is negative"));
}

/* For messages, before the name of a class. */
static const char *custom_mark(const json_t *setting)
{
    return keras_is_custom(setting) ? "custom " : "";
}

static bool read_optimizer(const json_t *setting, const struct keras_overrides *overrides,
                           struct keras_model *model, struct error *err)
{
    struct optimizer *optimizer = &model->optimizer;
    *optimizer = (struct optimizer){"sgd", 0.01, 0.9};
    model->default_optimizer = !setting && !overrides->optimizer.name;
    const char *name = json_text(setting, "class_name", json_string_value(setting));
    if (overrides->optimizer.name && strcasecmp(overrides->optimizer.name, "sgd") != 0)
        return error_input(err, "--optimizer %s is not supported; sgd is",
                           overrides->optimizer.name);

    if (setting && !overrides->optimizer.name) {
        if (!name || strcasecmp(name, "sgd") != 0 || keras_is_custom(setting))
            return error_input(err,
                               "the %soptimizer %s is not supported; pass --optimizer sgd to "
                               "train with SGD instead",
                               custom_mark(setting), name ? name : "in the file");
        if (!read_sgd(json_member(setting, "config"), overrides, optimizer, err))
            return error_within(err, "the optimizer (which --optimizer sgd replaces)");
    }
    if (overrides->optimizer.learning_rate >= 0)
        optimizer->learning_rate = overrides->optimizer.learning_rate;
    if (overrides->optimizer.momentum >= 0)
        optimizer->momentum = overrides->optimizer.momentum;
    return true;
}

static const struct loss_class {
    const char *name, *class_name;
    bool one_hot;
} losses[] = {
    {"sparse_categorical_crossentropy", "SparseCategoricalCrossentropy", false},
    {"categorical_crossentropy", "CategoricalCrossentropy", true},
};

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

/* What a loss takes the model's output for. */
enum output_kind { OUTPUT_EITHER, OUTPUT_LOGITS, OUTPUT_PROBABILITIES };

static bool is_op(const struct unit *unit, const char *name)
{
    return unit->op == op_find(name);
}

/* The softmax whose rows are the output's, or NULL. Keras's from_logits=True does not see a
 * softmax through a Flatten. */
static struct unit *final_softmax(struct graph *graph, int output, enum output_kind kind)
{
    struct unit *unit = &graph->units[output];
    while (unit->input_count == 1 && !unit->relu && unit->residual == NO_UNIT) {
        struct unit *input = &graph->units[unit->inputs[0]];
        bool keeps_rows = is_op(unit, "reshape") && shape_pixels(&input->shape) == 1;
        if (!is_op(unit, "identity") && !(keeps_rows && kind != OUTPUT_LOGITS))
            break;
        unit = input;
    }
    return is_op(unit, "softmax") ? unit : NULL;
}

/* Whether a softmax comes after the last weights, so that the output cannot be meant as logits. */
static bool has_late_softmax(const struct graph *graph, int output)
{
    const struct unit *unit = &graph->units[output];
    while (unit->input_count > 0 && unit->weight_count == 0 && !is_op(unit, "softmax"))
        unit = &graph->units[unit->inputs[0]];
    return is_op(unit, "softmax");
}

/* The loss works on logits, so a final softmax becomes part of it, as it does in Keras. */
static bool append_loss(struct graph *graph, int output, enum output_kind kind, bool one_hot,
                        struct error *err)
{
    if (shape_channels(&graph->units[output].shape) < 2)
        return error_input(err, "cross-entropy needs at least two classes, and the output is %s",
                           shape_text(&graph->units[output].shape).text);
    struct unit *softmax = final_softmax(graph, output, kind);
    if (softmax)
        softmax->op = op_find("identity");
    else if (kind != OUTPUT_LOGITS && has_late_softmax(graph, output))
        return error_input(err, "other layers change the output of the last softmax, which is not "
                                "supported; move the softmax to the end");
    else if (kind == OUTPUT_PROBABILITIES)
        return error_input(err, "the loss expects probabilities, but the model does not end in a "
                                "softmax; add one, or compile with from_logits=True");
    graph_add_unit(graph, "loss", &output, 1)->settings.loss =
        (struct loss_settings){.takes_classes = !one_hot, .classifies = true};
    return true;
}

static bool read_loss_settings(const json_t *config, const struct shape *output, bool *from_logits,
                               struct error *err)
{
    const json_t *axis = json_member(config, "axis");
    if (axis && json_number_value(axis) != -1 && json_number_value(axis) != output->rank)
        return error_input(err, "it must take its classes from the last axis");
    return keras_check_settings(config, err) &&
           json_read_flag(config, "from_logits", from_logits, err);
}

static bool read_loss(const json_t *compile, const struct keras_overrides *overrides, int output,
                      struct keras_model *model, struct error *err)
{
    const json_t *setting = overrides->loss ? NULL : keras_sole_value(json_member(compile, "loss"));
    const char *name = setting ? loss_name(setting) : overrides->loss;
    model->default_loss = !setting && !name;
    const struct loss_class *loss = model->default_loss ? &losses[0] : find_loss(name);
    if (!loss || keras_is_custom(setting))
        return error_input(err, "the %sloss %s is not supported; --loss takes %s or %s",
                           custom_mark(setting), name ? name : "in the file", losses[0].name,
                           losses[1].name);
    TEXT_SET(model->loss, loss->name);

    const json_t *weight = keras_sole_value(json_member(compile, "loss_weights"));
    if (weight && json_number_value(weight) != 1)
        return error_input(err, "loss weights are not supported; compile the model without them");
    bool from_logits = false;
    if (!read_loss_settings(json_member(setting, "config"), &model->graph.units[output].shape,
                            &from_logits, err))
        return error_within(err, "the loss (which --loss replaces)");
    enum output_kind stated = from_logits ? OUTPUT_LOGITS : OUTPUT_PROBABILITIES;
    return append_loss(&model->graph, output, setting ? stated : OUTPUT_EITHER, loss->one_hot, err);
}

bool keras_read_compile(const json_t *compile, const struct keras_overrides *overrides,
                        const struct keras_output *outputs, int count, struct keras_model *model,
                        struct error *err)
{
    int output = outputs[count - 1].unit;
    return read_optimizer(json_member(compile, "optimizer"), overrides, model, err) &&
           read_loss(compile, overrides, output, model, err);
}
