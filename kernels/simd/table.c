/* The entry points of the variant being compiled. */
#include "kernels/bf16.h"
#include "kernels/simd/tiles.h"
#include "kernels/simd/vector.h"

#define QUOTE(name) #name
#define EXPAND_AND_QUOTE(name) QUOTE(name)

extern const struct dense_loops OF_VARIANT(dense_loops);
extern const struct bf16_loops OF_VARIANT(bf16_loops), bf16_loops_avx512bf16;
extern const struct spatial_loops OF_VARIANT(spatial_loops);
extern const struct element_loops OF_VARIANT(element_loops);
extern const struct sequence_loops OF_VARIANT(sequence_loops);
extern const struct stage_loops OF_VARIANT(stage_loops);
extern const struct update_loops OF_VARIANT(update_loops);

const struct simd OF_VARIANT(simd) = {
    .channels_tile = {CHANNELS_ROWS, CHANNELS_COLUMNS},
    .items_tile = {ITEMS_ROWS, ITEMS_COLUMNS},
    .plain_tile = {PLAIN_ROWS, PLAIN_COLUMNS},
    .dense = &OF_VARIANT(dense_loops),
    .bf16 = &OF_VARIANT(bf16_loops),
#if LANES == 16 && defined(__AVX512F__)
    .native_bf16 = &bf16_loops_avx512bf16,
#endif
    .spatial = &OF_VARIANT(spatial_loops),
    .element = &OF_VARIANT(element_loops),
    .sequence = &OF_VARIANT(sequence_loops),
    .stages = &OF_VARIANT(stage_loops),
    .update = &OF_VARIANT(update_loops),
    .name = EXPAND_AND_QUOTE(VARIANT),
    .lanes = LANES,
    .epilogue = OF_VARIANT(epilogue),
    .mask = OF_VARIANT(mask),

    .tiled_run = OF_VARIANT(tiled_run),
    .tiled_each_step = OF_VARIANT(tiled_each_step),
};
