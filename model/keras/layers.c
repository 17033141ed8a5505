/* What the readers of layer classes share. */
#include "model/keras/private.h"

#include <stdio.h>
#include <string.h>

struct unit *keras_add_unit(const struct keras_call *call, const char *op)
{
    return graph_add_unit(call->graph, op, call->inputs, call->input_count);
}

bool keras_check_shape(const char *what, const struct shape *shape, struct error *err)
{
    return shape_is_valid(shape) ||
           error_input(err, "its %s would be %s, which is empty or has 2^31 elements or more", what,
                       shape_text(shape).text);
}

/* Numbers the newest weight among those of its group. */
static bool set_store_key(struct graph *graph, const char *group, struct error *err)
{
    struct weight *weight = &graph->weights[graph->weight_count - 1];
    int length = snprintf(weight->store_key, sizeof weight->store_key, "%svars/", group);
    if (length + 3 > (int)sizeof weight->store_key)
        return error_input(err, "its wrappers are nested too deeply");
    int number = 0;
    /* No layer spreads a group over more weights than this, though a wrapped model has many. */
    const int reach = 64;
    for (int w = graph->weight_count - 2; w >= 0 && w >= graph->weight_count - reach; w--)
        number += graph->weights[w].layer == weight->layer &&
                  text_starts_with(graph->weights[w].store_key, weight->store_key);
    snprintf(weight->store_key + length, 3, "%u", (unsigned)number % 100);
    return true;
}

static struct phrase setting_key(const char *weight, const char *kind)
{
    struct phrase key;
    size_t stem = strlen(weight) - (text_ends_with(weight, "_kernel") ? strlen("_kernel") : 0);
    snprintf(key.text, sizeof key.text, "%.*s_%s", (int)stem, weight, kind);
    return key;
}

bool keras_add_weight(const struct keras_call *call, const char *name, struct shape shape,
                      const char *default_initializer, struct error *err)
{
    if (!keras_check_shape(name, &shape, err))
        return false;
    struct weight *weight = graph_add_weight(call->graph, name, shape);
    return set_store_key(call->graph, call->store_group, err) &&
           keras_read_initializer(call, setting_key(name, "initializer").text, default_initializer,
                                  weight, err) &&
           keras_read_regularizer(call->config, setting_key(name, "regularizer").text,
                                  &weight->rules.l1, &weight->rules.l2, err) &&
           keras_read_constraint(call->config, setting_key(name, "constraint").text, weight, err);
}

static const struct keras_class *const families[] = {spatial_classes, element_classes,
                                                     sequence_classes};

const struct keras_class *keras_class_find(const char *name)
{
    for (int f = 0; f < COUNT_OF(families); f++)
        for (const struct keras_class *class = families[f]; class->name; class ++)
            if (text_equal(class->name, name))
                return class;
    return NULL;
}

const struct keras_class *keras_class_at(int index)
{
    for (int f = 0; f < COUNT_OF(families); f++)
        for (const struct keras_class *class = families[f]; class->name; class ++)
            if (index-- == 0)
                return class;
    return NULL;
}
