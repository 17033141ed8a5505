/* The transforms of one Winograd scheme, between hpf's layouts and planes. */
#pragma once

#include "kernels/simd/vector.h"
#include "kernels/tiled.h"

/* Some blocks of a tensor, in `planes` from their start. For weights the blocks are those of the
 * outputs, and `items` counts blocks of inputs. */
struct part {
    struct range blocks, items;
    float *planes;
    size_t position_stride, block_stride;
    uint16_t *blanks; /* see blank.h. transform_inputs finds them, or makes this NULL */
    int share;        /* of the tiles */
    float *sums;      /* or NULL. A transform to the planes adds each channel's values to it */
};

typedef void transform_function(const struct tiled_plan *plan, const struct linear *linear,
                                const struct part *part);

struct scheme {
    /* The part's blocks are the tensor's. Each tap in depth has planes for them. */
    void (*transform_inputs)(const struct tiled_plan *plan, const struct linear *linear,
                             struct part *part);
    transform_function *transform_outputs;
    transform_function *transform_output_gradients; /* or in a joint pass x */
    transform_function *transform_weights,
        *transform_weight_gradients; /* the second adds to the filter */
};

extern const struct scheme OF_VARIANT(scheme_4x4), OF_VARIANT(scheme_2x2), OF_VARIANT(scheme_1x1);
