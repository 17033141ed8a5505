/* The entry points of the variant being compiled. */
#include "kernels/simd/vector.h"

#define QUOTE(name) #name
#define EXPAND_AND_QUOTE(name) QUOTE(name)

extern const struct spatial_loops OF_VARIANT(spatial_loops);
extern const struct element_loops OF_VARIANT(element_loops);
extern const struct sequence_loops OF_VARIANT(sequence_loops);
extern const struct update_loops OF_VARIANT(update_loops);

const struct simd OF_VARIANT(simd) = {
    .spatial = &OF_VARIANT(spatial_loops),
    .element = &OF_VARIANT(element_loops),
    .sequence = &OF_VARIANT(sequence_loops),
    .update = &OF_VARIANT(update_loops),
    .name = EXPAND_AND_QUOTE(VARIANT),
    .lanes = LANES,
    .epilogue = OF_VARIANT(epilogue),
    .mask = OF_VARIANT(mask),

    .tiled_run = OF_VARIANT(tiled_run),
    .tiled_each_step = OF_VARIANT(tiled_each_step),
};
