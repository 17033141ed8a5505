/* The stages of a batch norm over whole tensors. Threads take runs of pixels in the order in which
 * they lie, so they divide even one block of one sample. */
#include "kernels/simd/stages.h"

#include "kernels/simd/element.h"

enum { RUN_PIXELS = SUM_RUN };

struct walk {
    const struct images *images;
    const float *values; /* that the patches lie in */
    int samples, shares;
    const void *stage;
    void (*visit)(const void *stage, const struct patch *patch, int share);
};

static void walk_share(const struct walk *walk, int share)
{
    const struct images *images = walk->images;
    struct range plane = {0, images->height * images->width};
    int runs = divide_up(plane.end, RUN_PIXELS);
    int length = divide_up(plane.end, runs);
    int blocks = divide_up(images->channels, LANES);
    int64_t in_sample = (int64_t)runs * blocks;
    int64_t end = share_begin(walk->samples * in_sample, walk->shares, share + 1);
    for (int64_t task = share_begin(walk->samples * in_sample, walk->shares, share); task < end;
         task++) {
        int64_t rest = task % in_sample;
        int block = (int)(images->blocked ? rest / runs : rest % blocks);
        int run = (int)(images->blocked ? rest % runs : rest / blocks);
        struct patch patch = patch_in(images, walk->values, (int)(task / in_sample), block,
                                      subrange(plane, run * length, length));
        walk->visit(walk->stage, &patch, share);
    }
}

static void walk_all(const struct walk *walk)
{
    size_t floats = (size_t)images_offset(walk->images, walk->samples, 0);
#pragma omp parallel for if (threads_pay_off(floats))
    for (int share = 0; share < walk->shares; share++)
        walk_share(walk, share);
}

static void visit_normalize(const void *stage, const struct patch *patch, int share)
{
    (void)share;
    patch_normalize(stage, patch, false);
}

static void visit_gradient(const void *stage, const struct patch *patch, int share)
{
    patch_normalize_backward(stage, patch, share);
}

static void visit_measure(const void *stage, const struct patch *patch, int share)
{
    patch_measure(stage, patch, share);
}

static void visit_correct(const void *stage, const struct patch *patch, int share)
{
    (void)share;
    patch_correct(stage, patch);
}

static void normalize(const struct normalizer *n)
{
    walk_all(&(struct walk){&n->x, n->z, n->samples, n->sums.shares, n, visit_normalize});
}

static void normalize_backward(const struct normalizer *n, const float *gradient)
{
    walk_all(&(struct walk){&n->x, gradient, n->samples, n->sums.shares, n, visit_gradient});
}

static void measure(const struct measurer *m)
{
    walk_all(&(struct walk){&m->y, m->y.values, m->samples, m->sums.shares, m, visit_measure});
}

static void correct(const struct measurer *m)
{
    walk_all(&(struct walk){&m->y, m->dy, m->samples, m->sums.shares, m, visit_correct});
}

static bool sums_pay_off(int samples, int channels)
{
    return threads_pay_off((size_t)samples * (size_t)channels * 2 * sizeof(double) / sizeof(float));
}

static void clear(const struct sample_sums *sums, int samples, int channels)
{
    size_t length = 2 * (size_t)divide_up(channels, LANES);
    int rows = samples + sums->shares;
    memset(sums->owners, 0, (size_t)rows * sizeof(int));
#pragma omp parallel for if (sums_pay_off(samples, channels))
    for (int row = 0; row < rows; row++)
        memset((vec_double *)sums->rows + (size_t)row * length, 0, length * sizeof(vec_double));
}

/* Adds up the shares' sums, in the order of the shares. */
INLINE void gather(const struct sample_sums *sums, int blocks, int sample, int block,
                   vec_double totals[2])
{
    for (int row = sample; row < sample + sums->shares; row++)
        if (sums->owners[row] == sample + 1) {
            const vec_double *own =
                (vec_double *)sums->rows + 2 * ((ptrdiff_t)row * blocks + block);
            totals[0] += own[0];
            totals[1] += own[1];
        }
}

static void finish_moments(const struct measurer *m)
{
    int channels = m->y.channels;
    int blocks = divide_up(channels, LANES);
    double share = 1 / ((double)m->y.height * m->y.width);
#pragma omp parallel for collapse(2) if (sums_pay_off(m->samples, channels))
    for (int sample = 0; sample < m->samples; sample++)
        for (int block = 0; block < blocks; block++) {
            vec_double totals[2] = {0};
            gather(&m->sums, blocks, sample, block, totals);
            vec_double mean = totals[0] * share;
            vec_double variance = totals[1] * share - mean * mean;
            vec rounded = total_rounded(&mean);
            vec_double remainder = mean - __builtin_convertvector(rounded, vec_double);
            float *to = m->moments + stage_offset(channels, sample, block);
            size_t width = block_width(channels, block);
            vec_store(to, rounded, width);
            vec_store(to + channels, total_rounded(&remainder), width);
            vec_store(to + 2 * (ptrdiff_t)channels, vec_relu(total_rounded(&variance)), width);
        }
}

static void finish_gradients(const struct normalizer *n)
{
    int channels = n->x.channels;
    int blocks = divide_up(channels, LANES);
    if (!n->d_coefficients)
        return;
#pragma omp parallel for collapse(2) if (sums_pay_off(n->samples, channels))
    for (int sample = 0; sample < n->samples; sample++)
        for (int block = 0; block < blocks; block++) {
            vec_double totals[2] = {0};
            gather(&n->sums, blocks, sample, block, totals);
            vec plain = total_rounded(&totals[0]);
            float *to = n->d_coefficients + stage_offset(channels, sample, block);
            size_t width = block_width(channels, block);
            bool adds = n->coefficients_add;
            vec_store_or_add(to, -plain * line_of(n, sample, block, width).scale, adds, width);
            vec_store_or_add(to + channels, total_rounded(&totals[1]), adds, width);
            vec_store_or_add(to + 2 * (ptrdiff_t)channels, plain, adds, width);
        }
}

const struct stage_loops OF_VARIANT(stage_loops) = {.clear = clear,
                                                    .normalize = normalize,
                                                    .normalize_backward = normalize_backward,
                                                    .measure = measure,
                                                    .correct = correct,
                                                    .finish_moments = finish_moments,
                                                    .finish_gradients = finish_gradients};
