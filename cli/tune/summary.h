/* hpf-tune --summary: a table of the layers, or their counts as JSON. */
#pragma once

#include "graph/model.h"

void summary_print(const struct model *model, bool json);
