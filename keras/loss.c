/* The loss of one output, and what it takes that output for. */
#include "graph/ops/movement.h"
#include "keras/compile.h"

#include <math.h>
#include <stdlib.h>

static const struct loss_class {
    const char *name, *aliases, *settings;
    const char *probabilities; /* the activation that turns logits into what it compares */
    bool classifies;
} classes[] = {
    {"sparse_categorical_crossentropy", "", "from_logits ignore_class", "softmax", true},
    {"categorical_crossentropy", "", "from_logits label_smoothing", "softmax", true},
    {"binary_crossentropy", "bce BCE", "from_logits label_smoothing", "sigmoid", true},
    {"categorical_focal_crossentropy", "", "from_logits label_smoothing alpha gamma", NULL, true},
    {"binary_focal_crossentropy", "", "from_logits label_smoothing apply_class_balancing gamma",
     NULL, true},
    {"mean_squared_error", "mse MSE", ""},
    {"mean_absolute_error", "mae MAE", ""},
    {"mean_absolute_percentage_error", "mape MAPE", ""},
    {"mean_squared_logarithmic_error", "msle MSLE", ""},
    {"huber", "huber_loss", "delta"},
    {"log_cosh", "", ""},
    {"poisson", "", ""},
    {"cosine_similarity", "", ""},
    {"kl_divergence", "kld KLD kullback_leibler_divergence", ""},
    {"hinge", "", ""},
    {"squared_hinge", "", ""},
    {"categorical_hinge", "", "", NULL, true},
};

static const struct loss_class *find_class(const struct compile_object *loss, struct error *err)
{
    struct text names = {0};
    const struct loss_class *found = NULL;
    for (int i = 0; i < COUNT_OF(classes); i++) {
        const struct loss_class *class = &classes[i];
        text_join(&names, ", ", class->name);
        if (!loss->custom &&
            (compile_name_is(loss->name, class->name) || text_has_word(class->aliases, loss->name)))
            found = class;
    }
    if (!found)
        error_set_coded(err, STATUS_BAD_INPUT, "unknown_loss",
                        "the %sloss %s is not supported; hpf has %s", loss->custom ? "custom " : "",
                        loss->name, names.chars);
    free(names.chars);
    return found;
}

static const char *final_activation(const struct unit *unit)
{
    const struct activation_settings *settings = unit->settings;
    if (unit_is(unit, "activation") && text_equal(settings->function, "sigmoid"))
        return "sigmoid";
    return unit_is(unit, "softmax") ? "softmax" : NULL;
}

/* How a model ends. */
struct ending {
    const struct unit *unit; /* the last that does more than pass values on or rearrange them */
    const char *activation;  /* if it is a softmax or a sigmoid */
    bool direct;             /* its result is the output itself */
    bool whole;              /* only reshaped since, and a softmax's rows are still the rows */
};

static struct ending find_ending(const struct keras_reader *reader, int output)
{
    const struct graph *graph = reader->graph;
    struct ending ending = {.direct = true, .whole = true};
    const struct unit *unit = graph_writer(graph, output);
    while (unit->input_count == 1 && unit->weight_count == 0 && !unit->op->keeps_inputs &&
           !unit->op->keeps_output) {
        ending.direct &= unit_is(unit, "identity");
        ending.whole &= unit_is(unit, "identity") || unit_is(unit, "reshape");
        unit = graph_writer(graph, unit->inputs[0]);
    }
    for (int i = 0; i < reader->stacked_count; i++)
        ending.direct &= reader->stacked[i] != unit->first_output;
    ending.unit = unit;
    ending.activation = final_activation(unit);
    if (text_equal(ending.activation, "softmax"))
        ending.whole &=
            shape_channels(unit_shape(unit)) == shape_channels(graph_shape(graph, output));
    return ending;
}

static const char *default_loss(const struct graph *graph, int output, struct ending ending)
{
    const struct shape *shape = graph_shape(graph, output);
    if (text_equal(ending.activation, "sigmoid"))
        return ending.whole ? "binary_crossentropy" : "mean_squared_error";
    bool logits = ending.unit->weight_count > 0 && shape->rank == 1 && shape_channels(shape) > 1;
    return ending.activation || logits ? "sparse_categorical_crossentropy" : "mean_squared_error";
}

static bool read_reduction(json_t *config, struct loss_settings *loss, struct error *err)
{
    const char *name = json_text(config, "reduction", "auto");
    loss->sums =
        text_has_word("sum none", name) || json_is_null(json_object_get(config, "reduction"));
    loss->by_weights = text_equal(name, "mean_with_sample_weight");
    return loss->sums ||
           text_has_word("auto mean sum_over_batch_size mean_with_sample_weight", name) ||
           error_input(err, "the reduction '%.60s' is not supported", name);
}

static bool read_ignored(json_t *config, struct loss_settings *loss, struct error *err)
{
    loss->ignores = json_member(config, "ignore_class") != NULL;
    bool ok = json_read_int(config, "ignore_class", -(1 << 24), &loss->ignored_class, err);
    json_object_del(config, "ignore_class");
    return ok;
}

static bool read_settings(json_t *config, const char *own, const struct shape *output,
                          struct loss_settings *loss, struct error *err)
{
    const json_t *axis = json_member(config, "axis");
    if (axis && json_number_value(axis) != -1 && json_number_value(axis) != output->rank)
        return error_input(err, "it must take its classes from the last axis");
    bool balances = text_has_word(own, "alpha");
    if (text_has_word(own, "apply_class_balancing") &&
        !compile_take_flag(config, "apply_class_balancing", &balances, err))
        return false;
    const struct {
        const char *key;
        bool applies;
        double *value, usual, most;
    } reals[] = {
        {"weight", true, &loss->weight, 1, INFINITY},
        {"label_smoothing", text_has_word(own, "label_smoothing"), &loss->smoothing, 0, 1},
        {"delta", text_has_word(own, "delta"), &loss->delta, 1, INFINITY},
        {"alpha", balances, &loss->alpha, 0.25, INFINITY},
        {"gamma", text_has_word(own, "gamma"), &loss->gamma, 2, INFINITY},
    };
    for (int i = 0; i < COUNT_OF(reals); i++) {
        *reals[i].value = reals[i].applies ? reals[i].usual : 0;
        if (reals[i].applies &&
            !compile_take_real(config, reals[i].key, reals[i].most, reals[i].value, err))
            return false;
    }
    return (!text_has_word(own, "from_logits") ||
            compile_take_flag(config, "from_logits", &loss->from_logits, err)) &&
           (!text_has_word(own, "ignore_class") || read_ignored(config, loss, err)) &&
           read_reduction(config, loss, err) &&
           compile_check_rest(config, "name dtype axis reduction fn alpha", err);
}

/* A cross-entropy reads the logits of a final softmax or sigmoid, which is the stable way. Keras
 * does so with either activation, whichever the loss, if nothing comes between. Otherwise it clips
 * the probabilities, and so must a loss that the model states. */
static int take_activation(struct graph *graph, int output, struct ending ending,
                           const struct loss_class *class, bool stated, struct loss_settings *loss)
{
    bool suits =
        !stated && text_equal(ending.activation, class->probabilities) && !loss->from_logits;
    if (!class->probabilities || !ending.activation || !(ending.direct || (ending.whole && suits)))
        return output;
    TEXT_SET(loss->activation, ending.activation);
    loss->from_logits = true;
    int logits = ending.unit->inputs[0];
    return ending.direct ? logits : graph_reshape(graph, logits, *graph_shape(graph, output));
}

/* Only a mask of the output's rows counts. */
static int mask_of(const struct graph *graph, const struct keras_output *output)
{
    bool fits = output->mask != NO_TENSOR && shape_elements(graph_shape(graph, output->mask)) ==
                                                 shape_pixels(graph_shape(graph, output->tensor));
    return fits ? output->mask : NO_TENSOR;
}

static bool append(const struct loss_class *class, json_t *config, bool stated,
                   const struct keras_output *output, const struct keras_reader *reader,
                   struct error *err)
{
    struct graph *graph = reader->graph;
    struct shape shape = *graph_shape(graph, output->tensor);
    struct ending ending = find_ending(reader, output->tensor);
    bool takes_logits = text_has_word(class->settings, "from_logits");
    struct loss_settings loss = {.port = output->port,
                                 .from_logits = takes_logits && !stated && !ending.activation,
                                 .takes_classes = text_starts_with(class->name, "sparse"),
                                 .classifies =
                                     class->classifies || text_equal(ending.activation, "softmax")};
    TEXT_SET(loss.function, class->name);
    if (!read_settings(config, class->settings, &shape, &loss, err))
        return false;
    if (text_equal(class->probabilities, "softmax") && shape_channels(&shape) < 2)
        return error_input(err, "it needs at least two classes, and the output is %s",
                           shape_text(&shape).text);
    if (takes_logits && !loss.from_logits && !ending.activation && ending.unit->weight_count > 0)
        model_warn(reader->model,
                   "%s expects probabilities, and output '%s' has no softmax or sigmoid; "
                   "from_logits=True would take it for logits",
                   class->name, output->name);

    int x = take_activation(graph, output->tensor, ending, class, stated, &loss);
    graph_loss(graph, x, mask_of(graph, output), &loss);
    return graph_check(graph, err);
}

bool keras_append_loss(struct compile_object *loss, bool stated, const struct keras_output *output,
                       const struct keras_reader *reader, struct error *err)
{
    struct graph *graph = reader->graph;
    if (!loss->custom && text_equal(loss->name, "none")) {
        graph_loss(graph, output->tensor, mask_of(graph, output),
                   &(struct loss_settings){.port = output->port, .function = "none"});
        return graph_check(graph, err);
    }
    if (!*loss->name)
        TEXT_SET(loss->name,
                 default_loss(graph, output->tensor, find_ending(reader, output->tensor)));
    const struct loss_class *class = find_class(loss, err);
    if (!class || append(class, loss->config, stated, output, reader, err))
        return class != NULL;
    if (stated)
        TEXT_SET(err->code, "stated_loss");
    return error_within(err, "the loss %s", class->name);
}
