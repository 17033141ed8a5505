/* What the engine's own files share. */
#pragma once

#include "kernels/engine/engine.h"
#include "kernels/engine/instance.h"

struct unit_offsets {
    size_t weight_offset, gradient_offset; /* in floats */
    size_t cache_offset;
};

struct engine {
    struct engine_setup setup;
    struct instance *instances; /* by kind, pass and size */
    struct kernel_needs *needs;
    struct unit_offsets *placements; /* by unit */
    char *base;
    struct weight_memory memory;
};

void *engine_cache(const struct engine *engine, int unit, enum pass pass);
