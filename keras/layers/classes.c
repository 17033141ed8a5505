/* Finds a class in the tables of the files that read them. */
#include "keras/layers/reader.h"

// clang-format off
#define CLASS_FILES(X) \
    X(spatial_conv) X(spatial_random) X(spatial_resize) X(spatial_window) \
    X(element_activations) X(element_arithmetic) X(element_gather) X(element_merge) \
    X(element_noise) X(element_norm) X(element_products) X(element_rearranging) \
    X(element_shapes) X(element_shifts) X(element_slicing) \
    X(sequence) X(sequence_attention) X(sequence_conv_lstm) X(sequence_recurrent) \
    X(sequence_wrappers)
// clang-format on

#define DECLARATION(file) extern const struct keras_class file##_classes[];
#define ROW(file) file##_classes,
CLASS_FILES(DECLARATION)
static const struct keras_class *const tables[] = {CLASS_FILES(ROW)};

const struct keras_class *keras_class_find(const char *name)
{
    for (int t = 0; t < COUNT_OF(tables); t++)
        for (const struct keras_class *class = tables[t]; class->name; class ++)
            if (text_equal(class->name, name))
                return class;
    return NULL;
}

const struct keras_class *keras_class_at(int index)
{
    for (int t = 0; t < COUNT_OF(tables); t++)
        for (const struct keras_class *class = tables[t]; class->name; class ++)
            if (index-- == 0)
                return class;
    return NULL;
}
