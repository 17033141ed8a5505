/* A bias and its gradient, as passes of their own. */
#include "kernels/simd/spatial.h"
#include "kernels/simd/sums.h"

static bool is_threaded(const struct bias_call *call)
{
    return threads_pay_off((size_t)images_offset(&call->images, call->samples, 0));
}

enum { TASK_PIXELS = 256 };

INLINE void add_to_pixels(const struct bias_call *call, int sample, int block, ptrdiff_t first,
                          size_t width)
{
    const struct images *images = &call->images;
    ptrdiff_t step = images_step(images);
    float *values = images->values + images_offset(images, sample, block) + first * step;
    vec bias = vec_load(call->values + block * LANES, width);
    for (ptrdiff_t left = MIN((ptrdiff_t)images->height * images->width - first, TASK_PIXELS);
         left > 0; left--, values += step)
        vec_store(values, vec_load(values, width) + bias, width);
}

void OF_VARIANT(spatial_add_bias)(const struct bias_call *call)
{
    int blocks = divide_up(call->images.channels, LANES);
    ptrdiff_t pixels = (ptrdiff_t)call->images.height * call->images.width;
#pragma omp parallel for collapse(3) if (is_threaded(call))
    for (int sample = 0; sample < call->samples; sample++)
        for (ptrdiff_t first = 0; first < pixels; first += TASK_PIXELS)
            for (int block = 0; block < blocks; block++) {
                size_t width = block_width(call->images.channels, block);
                if (width == LANES)
                    add_to_pixels(call, sample, block, first, LANES);
                else
                    add_to_pixels(call, sample, block, first, width);
            }
}

static vec_double *totals_of(const struct bias_call *call, int share)
{
    return (vec_double *)(call->totals + (size_t)share * call->share_doubles);
}

/* A share is a range of the pixels of all samples. In a plain tensor, runs cross samples. */
static void gather_share(const struct bias_call *call, int shares, int share)
{
    const struct images *images = &call->images;
    int64_t all = (int64_t)call->samples * images->height * images->width;
    int64_t plane = images->blocked ? all / call->samples : all;
    int64_t end = share_begin(all, shares, share + 1);
    ptrdiff_t step = images_step(images);
    vec_double *totals = memset(totals_of(call, share), 0, call->share_doubles * sizeof(double));
    for (int64_t pixel = share_begin(all, shares, share); pixel < end;) {
        int count = (int)MIN(MIN(end - pixel, plane - pixel % plane), SUM_RUN);
        for (int block = 0; block * LANES < images->channels; block++) {
            const float *run = images->values + images_offset(images, (int)(pixel / plane), block) +
                               pixel % plane * step;
            size_t width = block_width(images->channels, block);
            total_add(&totals[block], width == LANES ? run_sum(run, count, step, LANES)
                                                     : run_sum(run, count, step, width));
        }
        pixel += count;
    }
}

void OF_VARIANT(spatial_gather_bias)(const struct bias_call *call)
{
    int shares = is_threaded(call) ? call->shares : 1;
    int blocks = divide_up(call->images.channels, LANES);
#pragma omp parallel if (shares > 1)
    {
#pragma omp for
        for (int share = 0; share < shares; share++)
            gather_share(call, shares, share);
#pragma omp for nowait
        for (int block = 0; block < blocks; block++) {
            size_t width = block_width(call->images.channels, block);
            float *gradient = call->values + block * LANES;
            vec_double total = {0};
            for (int share = 0; share < shares; share++)
                total += totals_of(call, share)[block];
            vec_store(gradient, vec_load(gradient, width) + total_rounded(&total), width);
        }
    }
}
