/* Reading a small weight in one piece. */
#pragma once

#include "graph/weights_file.h"

static inline bool weights_file_read(struct weights_file *file, int weight, float *values,
                                     struct error *err)
{
    return file->calls->read(file, weight_values(file->graph, weight), values, err);
}
