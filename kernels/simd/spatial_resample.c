/* Resampling. For each row of the result, the rows under it are blended into one, which is then
 * resampled along its length. */
#include "kernels/simd/spatial.h"

struct terms {
    const struct resample_term *first, *end;
};

INLINE struct terms terms_of(const struct resample_axis *axis, size_t index)
{
    return (struct terms){axis->terms + axis->starts[index], axis->terms + axis->starts[index + 1]};
}

static void add_scaled(float *to, const float *from, float weight, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_load(to + i, LANES) + weight * vec_load(from + i, LANES), LANES);
    for (; i < count; i++)
        to[i] += weight * from[i];
}

/* The result is `room`, or else the one row that it would be a copy of. */
static const float *blend_rows(const struct resample_plan *plan, const float *volume,
                               struct terms layers, struct terms rows, float *room)
{
    size_t height = (size_t)plan->axes[1].from;
    size_t floats = (size_t)plan->axes[2].from * plan->depth;
    if (layers.end - layers.first == 1 && rows.end - rows.first == 1 &&
        layers.first->weight * rows.first->weight == 1)
        return volume + ((size_t)layers.first->at * height + (size_t)rows.first->at) * floats;
    memset(room, 0, floats * sizeof(float));
    for (const struct resample_term *layer = layers.first; layer < layers.end; layer++)
        for (const struct resample_term *row = rows.first; row < rows.end; row++)
            add_scaled(room, volume + ((size_t)layer->at * height + (size_t)row->at) * floats,
                       layer->weight * row->weight, floats);
    return room;
}

INLINE void resample_row(struct resample_axis axis, size_t depth, const float *from, float *to,
                         bool adds)
{
    for (size_t column = 0; column < (size_t)axis.to; column++, to += depth) {
        struct terms terms = terms_of(&axis, column);
        size_t i = 0;
        for (; i + LANES <= depth; i += LANES) {
            vec sum = adds ? vec_load(to + i, LANES) : (vec){0};
            for (const struct resample_term *term = terms.first; term < terms.end; term++)
                sum += term->weight * vec_load(from + (size_t)term->at * depth + i, LANES);
            vec_store(to + i, sum, LANES);
        }
        for (; i < depth; i++) {
            float sum = adds ? to[i] : 0;
            for (const struct resample_term *term = terms.first; term < terms.end; term++)
                sum += term->weight * from[(size_t)term->at * depth + i];
            to[i] = sum;
        }
    }
}

void OF_VARIANT(spatial_resample)(const struct resample_plan *plan, const float *from, float *to,
                                  bool adds, float *scratch)
{
    const struct resample_axis *axes = plan->axes;
    size_t layers = (size_t)axes[0].to;
    size_t height = (size_t)axes[1].to;
    size_t row_floats = (size_t)axes[2].to * plan->depth;
    size_t volume_floats =
        (size_t)axes[0].from * (size_t)axes[1].from * (size_t)axes[2].from * plan->depth;
    size_t rows = plan->volumes * layers * height;
#pragma omp parallel for if (threads_pay_off(rows * row_floats))
    for (int thread = 0; thread < plan->threads; thread++) {
        size_t end = (size_t)share_begin((int64_t)rows, plan->threads, thread + 1);
        for (size_t r = (size_t)share_begin((int64_t)rows, plan->threads, thread); r < end; r++) {
            const float *row =
                blend_rows(plan, from + r / height / layers * volume_floats,
                           terms_of(&axes[0], r / height % layers), terms_of(&axes[1], r % height),
                           scratch + (size_t)thread * plan->thread_floats);
            if (plan->depth == LANES)
                resample_row(axes[2], LANES, row, to + r * row_floats, adds);
            else
                resample_row(axes[2], plan->depth, row, to + r * row_floats, adds);
        }
    }
}
