#include "kernels/simd/spatial.h"

INLINE void bias_block(const struct images *images, int samples, int block, float *bias,
                       bool gathers, size_t width)
{
    ptrdiff_t pixels = (ptrdiff_t)images->height * images->width;
    ptrdiff_t step = images_step(images);
    vec total = vec_load(bias, width);
    for (int sample = 0; sample < samples; sample++) {
        float *values = images->values + images_offset(images, sample, block);
        vec sum = {0};
        for (ptrdiff_t pixel = 0; pixel < pixels; pixel++, values += step) {
            if (gathers)
                sum += vec_load(values, width);
            else
                vec_store(values, vec_load(values, width) + total, width);
        }
        total += sum;
    }
    if (gathers)
        vec_store(bias, total, width);
}

static void run_bias(const struct images *images, int samples, float *bias, bool gathers)
{
    int blocks = divide_up(images->channels, LANES);
#pragma omp parallel for if (threads_pay_off((size_t)images_offset(images, samples, 0)))
    for (int block = 0; block < blocks; block++) {
        size_t width = block_width(images->channels, block);
        if (width == LANES)
            bias_block(images, samples, block, bias + block * LANES, gathers, LANES);
        else
            bias_block(images, samples, block, bias + block * LANES, gathers, width);
    }
}

const struct spatial_loops OF_VARIANT(spatial_loops) = {
    .gemm = OF_VARIANT(spatial_gemm),
    .gemm_weight_gradient = OF_VARIANT(spatial_gemm_weight_gradient),
    .pool = OF_VARIANT(spatial_pool),
    .depthwise = OF_VARIANT(spatial_depthwise),
    .depthwise_weight_gradient = OF_VARIANT(spatial_depthwise_weight_gradient),
    .resample = OF_VARIANT(spatial_resample),
    .bias = run_bias,
};
