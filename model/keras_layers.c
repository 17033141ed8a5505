/* What the readers of layer classes share. */
#include "model/keras_reader.h"

#include <stdio.h>

struct unit *keras_add_unit(const struct keras_call *call, const char *op)
{
    return graph_add_unit(call->graph, op, call->inputs, call->input_count);
}

bool keras_add_weight(const struct keras_call *call, const char *name, struct shape shape,
                      const char *default_initializer, struct error *err)
{
    if (!keras_check_shape(name, &shape, err))
        return false;
    char key[64];
    snprintf(key, sizeof key, "%s_initializer", name);
    struct weight *weight = graph_add_weight(call->graph, name, shape);
    return keras_read_initializer(call->config, key, default_initializer, weight, err);
}

bool keras_read_axis(const struct keras_call *call, int *axis, struct error *err)
{
    /* A null is not the default: it stands for all axes. */
    const json_t *value = keras_sole_value(json_object_get(call->config, "axis"));
    int rank = call->shape.rank;
    int given = -1;
    if ((value && !json_whole(value, -rank, &given)) || given == 0 || given > rank)
        return error_input(err, "'axis' must be one axis of a %s sample",
                           shape_text(&call->shape).text);
    *axis = given < 0 ? rank + given : given - 1;
    return true;
}

const struct keras_class *keras_class_find(const char *name)
{
    static const struct keras_class *const families[] = {spatial_classes, element_classes,
                                                         sequence_classes};
    for (int f = 0; f < COUNT_OF(families); f++)
        for (const struct keras_class *class = families[f]; class->name; class ++)
            if (text_equal(class->name, name))
                return class;
    return NULL;
}
