/* A stage's weights, from their initializers or a file, and back into a file. */
#pragma once

#include "executor/stage.h"

/* Collective, though each rank makes or reads its own. `path` may be empty. */
bool weights_start(struct stage *stage, const char *path, struct error *err);

/* Collective. Rank 0 writes, and holds one foreign weight at a time. */
bool weights_save(const struct stage *stage, const char *path, struct error *err);
