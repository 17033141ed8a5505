/* Embedding, attention and recurrent layers. */
#include "model/keras_reader.h"

const struct keras_class sequence_classes[] = {{0}};
