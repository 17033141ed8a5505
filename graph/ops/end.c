#include "graph/ops/end.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

#define INPUT(member) FIELD(struct input_settings, member)
#define LOSS(member) FIELD(struct loss_settings, member)

static const struct field input_fields[] = {INPUT(port),
                                            FIELD_LIST(struct input_settings, shape),
                                            INPUT(unscaled),
                                            INPUT(vocabulary),
                                            INPUT(channels),
                                            INPUT(slab_count),
                                            {0}};

static const struct field target_fields[] = {
    FIELD(struct target_settings, port), FIELD_LIST(struct target_settings, shape), {0}};

static const struct field loss_fields[] = {LOSS(port),
                                           LOSS(function),
                                           LOSS(activation),
                                           LOSS(from_logits),
                                           LOSS(takes_classes),
                                           LOSS(classifies),
                                           LOSS(judged),
                                           LOSS(sums),
                                           LOSS(ignores),
                                           LOSS(ignored_class),
                                           LOSS(weight),
                                           LOSS(smoothing),
                                           LOSS(delta),
                                           LOSS(alpha),
                                           LOSS(gamma),
                                           LOSS(by_weights),
                                           LOSS(name),
                                           LOSS(metrics),
                                           {0}};

static bool infer_input(struct op_shapes *shapes, struct error *err)
{
    const struct input_settings *input = shapes->settings;
    shapes->out[0] = shape_of(input->shape);
    if (input->slab_count > 0)
        shapes->out->dims[0] = divide_up(input->shape[0], input->slab_count);
    if (*input->channels && !text_has_word("first last", input->channels))
        return error_input(err, "'channels' must be first or last");
    return input->vocabulary >= 0 || error_input(err, "'vocabulary' must not be negative");
}

static bool infer_target(struct op_shapes *shapes, struct error *err)
{
    const struct target_settings *target = shapes->settings;
    shapes->out[0] = shape_of(target->shape);
    return target->port >= 0 || error_input(err, "'port' must not be negative");
}

static size_t rows_of(const struct loss_settings *loss, const struct shape *shape)
{
    return text_equal(loss->function, "given") ? shape_elements(shape) : shape_pixels(shape);
}

static const char loss_functions[] =
    "sparse_categorical_crossentropy categorical_crossentropy binary_crossentropy "
    "categorical_focal_crossentropy binary_focal_crossentropy mean_squared_error "
    "mean_absolute_error mean_absolute_percentage_error mean_squared_logarithmic_error huber "
    "log_cosh poisson cosine_similarity kl_divergence hinge squared_hinge categorical_hinge "
    "given none";

static bool infer_loss(struct op_shapes *shapes, struct error *err)
{
    const struct loss_settings *loss = shapes->settings;
    const struct shape *in = shapes->in;
    if (!text_has_word(loss_functions, loss->function))
        return error_input(err, "'function' must be one of: %s", loss_functions);
    if (loss->takes_classes != text_starts_with(loss->function, "sparse") ||
        (loss->ignores && !loss->takes_classes))
        return error_input(err, "a sparse loss takes classes and may ignore one, and no other");
    if (*loss->activation &&
        (!loss->from_logits || !text_has_word("softmax sigmoid", loss->activation)))
        return error_input(err, "'activation' must be softmax or sigmoid, with from_logits");
    if (!isfinite(loss->weight + loss->smoothing + loss->delta + loss->alpha + loss->gamma) ||
        (loss->smoothing > 0 && loss->takes_classes))
        return error_input(err, "its numbers must be finite, and classes cannot be smoothed");
    if (text_equal(loss->function, "given") &&
        (*loss->activation || loss->classifies || loss->judged || loss->smoothing > 0))
        return error_input(err, "a given loss has no activation, accuracy or smoothing");
    bool masked = shapes->input_count > 1;
    shapes->stops_gradient = text_equal(loss->function, "none");
    if (!shapes->stops_gradient && !loss->sums && (masked || loss->ignores || loss->by_weights))
        shapes->statistics =
            (struct statistics){.synchronized = true, .sums = 1, .counts_rows = true};
    return !masked || rows_of(loss, in) % shape_elements(&in[1]) == 0 ||
           error_input(err, "its mask must have a value for each row");
}

const struct op end_ops[] = {
    {"input", OP_INPUTS(0, 0), infer_input, OP_SETTINGS(input_settings, input_fields),
     .is_input = true},
    {"target", OP_INPUTS(0, 0), infer_target, OP_SETTINGS(target_settings, target_fields),
     .is_target = true},
    {"loss", OP_INPUTS(1, 2), infer_loss, OP_SETTINGS(loss_settings, loss_fields), .is_loss = true},
    {0},
};

const struct input_settings *unit_input(const struct unit *unit)
{
    static const struct input_settings none;
    return unit->op->is_input ? unit->settings : &none;
}

const struct loss_settings *unit_loss(const struct unit *unit)
{
    static const struct loss_settings none;
    return unit->op->is_loss ? unit->settings : &none;
}

int unit_port(const struct unit *unit)
{
    if (unit->op->is_target)
        return ((const struct target_settings *)unit->settings)->port;
    return unit->op->is_loss ? unit_loss(unit)->port : unit_input(unit)->port;
}

bool unit_is_given_loss(const struct unit *unit)
{
    return text_equal(unit_loss(unit)->function, "given");
}

bool unit_is_output(const struct unit *unit)
{
    return unit->op->is_loss && !unit_is_given_loss(unit);
}

size_t unit_loss_rows(const struct unit *loss)
{
    return rows_of(unit_loss(loss), unit_shape(loss));
}

size_t unit_target_floats(const struct unit *unit)
{
    return (unit_loss(unit)->takes_classes ? shape_pixels : shape_elements)(unit_shape(unit));
}

static bool is_input(const struct unit *unit)
{
    return unit->op->is_input;
}

static bool is_term(const struct unit *unit)
{
    return unit->op->is_loss && !unit->stops_gradient;
}

static bool reads_targets(const struct unit *unit)
{
    return unit->op->is_target || (is_term(unit) && unit_is_output(unit));
}

static int find_unit(const struct graph *graph, bool (*is_wanted)(const struct unit *), int port)
{
    for (int u = 0; u < graph->unit_count; u++)
        if (is_wanted(&graph->units[u]) && unit_port(&graph->units[u]) == port)
            return u;
    return NO_UNIT;
}

int graph_port_unit(const struct graph *graph, bool output, int port)
{
    return find_unit(graph, output ? unit_is_output : is_input, port);
}

int graph_port_count(const struct graph *graph, bool outputs)
{
    int count = 0;
    for (int u = 0; u < graph->unit_count; u++)
        count += (outputs ? unit_is_output : is_input)(&graph->units[u]);
    return count;
}

int graph_port_loss(const struct graph *graph, int port)
{
    return find_unit(graph, is_term, port);
}

int graph_port_target(const struct graph *graph, int port)
{
    return find_unit(graph, reads_targets, port);
}

void graph_name_losses(const struct graph *graph, char *names, size_t size)
{
    struct text list = {0};
    const char *first = NULL;
    bool alike = true;
    for (int port = 0, count = graph_port_count(graph, true); port < count; port++) {
        int u = graph_port_loss(graph, port);
        const char *function = u == NO_UNIT ? "none" : unit_loss(&graph->units[u])->function;
        first = first ? first : function;
        alike &= text_equal(first, function);
        text_join(&list, ",", function);
    }
    text_copy(names, size, !first ? "" : alike ? first : list.chars);
    free(list.chars);
}

bool graph_counts_rows(const struct graph *graph)
{
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        if (unit->statistics.counts_rows && !unit->statistics.always)
            return true;
    return false;
}
