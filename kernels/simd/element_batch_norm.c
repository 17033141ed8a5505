/* Batch norm with its add and ReLU, or its activation. A task is one vector of channels in one norm
 * group. It is walked twice each way, first for sums and then for results, while it is still in
 * cache. If replicas share the group, each walk is a call of its own. */
#include "kernels/caches.h"
#include "kernels/simd/activations.h"
#include "kernels/simd/element.h"
#include "kernels/simd/sums.h"

struct norm_task {
    size_t offset, sample_stride, pixel_stride, pixels;
    size_t statistics; /* offset in the moments and sums */
    size_t ahead;      /* from here to the next task, or 0 for the last */
    size_t channel;
    int samples;
};

static struct norm_task task_at(const struct norm_geometry *geometry, int group, int block)
{
    struct norm_task task = {.pixel_stride = geometry->pixel_stride, .pixels = geometry->pixels};
    int begin = group * geometry->group - geometry->lead;
    int first = MAX(begin, 0);
    task.sample_stride = geometry->pixels * (size_t)geometry->channels;
    task.offset = (size_t)first * task.sample_stride + (size_t)block * geometry->block_stride;
    task.channel = (size_t)block * LANES;
    task.statistics = 2 * (size_t)group * (size_t)geometry->channels + task.channel;
    task.samples = MIN(geometry->group - (first - begin), geometry->samples - first);
    if (task.channel + LANES < (size_t)geometry->channels)
        task.ahead = geometry->block_stride;
    return task;
}

/* y = (x - mean) * scale + shift */
struct affine {
    vec mean, inverse_deviation, scale, shift;
};

INLINE struct affine affine_of(const struct norm_call *call, struct norm_task task, size_t width)
{
    const float *moments = call->moments + task.statistics;
    vec inverse = 1 / vec_sqrt(vec_load(moments + call->geometry.channels, width) + call->epsilon);
    return (struct affine){vec_load(moments, width), inverse,
                           call->gamma ? inverse * vec_load(call->gamma + task.channel, width)
                                       : inverse,
                           call->beta ? vec_load(call->beta + task.channel, width) : (vec){0}};
}

/* What the walks of a task read, and the two sums that the first one takes. */
struct norm_walk {
    struct norm_call call; /* a copy, which stores cannot alias */
    struct affine affine;
    vec offset, slope;
    /* Constants in the usual cases. The affine curve stands for no activation. */
    size_t width;
    enum curve_name curve;
    float *kept; /* where the first backward walk leaves the gradient before an activation */
};

struct sums {
    vec plain, weighted;
};

typedef void visit_function(const struct norm_walk *walk, size_t at, struct sums *sums);

enum { STRIP = 4 };

/* Each walk prefetches one half of the next task's part of a cold tensor, from `ahead`, so that
 * DRAM is never idle. */
INLINE void walk_pixels(const struct norm_walk *walk, visit_function *visit, size_t at,
                        size_t pixels, size_t step, const float *ahead, struct sums sums[2])
{
    size_t end = at + pixels * step;
    for (; at + STRIP * step <= end; at += STRIP * step, ahead += STRIP / 2 * step) {
        UNROLLED
        for (int line = 0; line < STRIP / 2 * LANES; line += LINE_FLOATS)
            __builtin_prefetch(ahead + line, 0, 2);
        UNROLLED
        for (size_t j = 0; j < STRIP; j++)
            visit(walk, at + j * step, &sums[j % 2]);
    }
    for (; at < end; at += step)
        visit(walk, at, &sums[0]);
}

/* The second walk, which takes no sums. It starts with what the first left in cache. */
INLINE void write_task(const struct norm_walk *walk, struct norm_task task, visit_function *visit,
                       const float *cold)
{
    struct sums unused[2] = {0};
    for (int i = task.samples - 1; i >= 0; i--) {
        size_t at = task.offset + (size_t)i * task.sample_stride;
        walk_pixels(walk, visit, at, task.pixels, task.pixel_stride,
                    cold + at + task.ahead + task.pixels / 2 * task.pixel_stride, unused);
    }
}

/* The first walk. A run is whole samples or a part of one, and has two sums of each kind. */
INLINE struct sums sum_task(const struct norm_walk *walk, struct norm_task task,
                            visit_function *visit, const float *cold)
{
    enum { RUN_PIXELS = 2 * SUM_RUN };
    size_t step = task.pixel_stride;
    int run_samples = (int)MAX(SUM_RUN / task.pixels, 1);
    vec_double plain = {0};
    vec_double weighted = {0};
    for (int first = 0; first < task.samples; first += run_samples)
        for (size_t pixel = 0; pixel < task.pixels; pixel += RUN_PIXELS) {
            struct sums sums[2] = {0};
            for (int i = first; i < MIN(first + run_samples, task.samples); i++) {
                size_t at = task.offset + (size_t)i * task.sample_stride;
                walk_pixels(walk, visit, at + pixel * step, MIN(task.pixels - pixel, RUN_PIXELS),
                            step, cold + at + task.ahead + pixel / 2 * step, sums);
            }
            total_add(&plain, sums[0].plain + sums[1].plain);
            total_add(&weighted, sums[0].weighted + sums[1].weighted);
        }
    return (struct sums){total_rounded(&plain), total_rounded(&weighted)};
}

INLINE vec centred_at(const struct norm_walk *walk, size_t at)
{
    return vec_load(walk->call.x + at, walk->width) - walk->affine.mean;
}

INLINE void visit_moments(const struct norm_walk *walk, size_t at, struct sums *sums)
{
    vec value = centred_at(walk, at);
    sums->plain += value;
    sums->weighted += value * value;
}

INLINE void visit_output(const struct norm_walk *walk, size_t at, struct sums *sums)
{
    (void)sums;
    vec y = centred_at(walk, at) * walk->affine.scale + walk->affine.shift;
    if (walk->curve == CURVE_AFFINE) {
        if (walk->call.residual)
            y += vec_load(walk->call.residual + at, walk->width);
        y = walk->call.relu ? vec_relu(y) : y;
    }
    vec_store(walk->call.y + at, fused_activation_at(walk->curve, &walk->call.activation, y).value,
              walk->width);
}

INLINE float share_of_one(struct norm_task task)
{
    return 1 / ((float)task.samples * (float)task.pixels);
}

/* The mean of four values from all over the task. It is exact if they are equal. */
INLINE vec rough_mean(const struct norm_walk *walk, struct norm_task task)
{
    vec values[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        values[i] = vec_load(walk->call.x + task.offset +
                                 i * (size_t)task.samples / 4 * task.sample_stride +
                                 (i + 1) * task.pixels / 5 * task.pixel_stride,
                             walk->width);
    return ((values[0] + values[1]) + (values[2] + values[3])) / 4;
}

/* Sums are taken around a rough mean, or a large mean would cancel the variance. If an outlier such
 * as a rare category has shifted it, they are taken again around the true one. */
INLINE void measure(struct norm_walk *walk, struct norm_task task)
{
    enum { OUTLIER_DEVIATIONS = 2 };
    const struct norm_call *call = &walk->call;
    walk->affine.mean = rough_mean(walk, task);
    vec variance = {0};
    vec remainder = {0};
    for (int attempt = 0; attempt < 2; attempt++) {
        struct sums sums = sum_task(walk, task, visit_moments, call->y ? call->y : call->x);
        vec shift = sums.plain * share_of_one(task);
        variance = vec_relu(sums.weighted * share_of_one(task) - shift * shift);
        vec mean = walk->affine.mean + shift;
        remainder = (walk->affine.mean - mean) + shift;
        walk->affine.mean = mean;
        if (vec_is_zero(
                vec_if(shift * shift > OUTLIER_DEVIATIONS * OUTLIER_DEVIATIONS * variance, shift)))
            break;
    }
    vec_store(call->moments + task.statistics, walk->affine.mean, walk->width);
    vec_store(call->moments + task.statistics + call->geometry.channels, variance, walk->width);
    if (!call->y)
        vec_store(call->sums + task.statistics, remainder, walk->width);
}

INLINE void forward_task(const struct norm_call *call, struct norm_task task, size_t width,
                         enum curve_name curve)
{
    struct norm_walk walk = {*call, .width = width, .curve = curve};
    if (call->measures)
        measure(&walk, task);
    if (!call->y)
        return;
    walk.affine = affine_of(call, task, width);
    write_task(&walk, task, visit_output, call->y);
}

/* The gradient before the activation. Without a residual it follows from x, which saves reading y
 * and writing dy. */
INLINE vec gradient_at(const struct norm_walk *walk, size_t at, vec centred, bool first)
{
    const struct norm_call *call = &walk->call;
    if (walk->curve != CURVE_AFFINE && !first)
        return vec_load(walk->kept + at, walk->width);
    vec dy = vec_load(call->dy + at, walk->width);
    vec normal = centred * walk->affine.scale + walk->affine.shift;
    if (walk->curve != CURVE_AFFINE)
        return dy * fused_activation_at(walk->curve, &call->activation, normal).slope;
    if (call->y && first) {
        dy = vec_where_positive(vec_load(call->y + at, walk->width), dy);
        vec_store(call->dy + at, dy, walk->width);
    }
    return call->relu && !call->y ? vec_where_positive(normal, dy) : dy;
}

INLINE void visit_gradient(const struct norm_walk *walk, size_t at, struct sums *sums)
{
    vec centred = centred_at(walk, at);
    vec dy = gradient_at(walk, at, centred, true);
    if (walk->curve != CURVE_AFFINE)
        vec_store(walk->kept + at, dy, walk->width);
    sums->plain += dy;
    sums->weighted += dy * centred;
}

INLINE void visit_input(const struct norm_walk *walk, size_t at, struct sums *sums)
{
    (void)sums;
    vec centred = centred_at(walk, at);
    vec dx = gradient_at(walk, at, centred, false) - walk->offset - centred * walk->slope;
    vec_store_or_add(walk->call.dx + at, dx * walk->affine.scale, walk->call.adds, walk->width);
}

/* Fixed moments pass no gradient, so one walk does. */
INLINE void visit_frozen(const struct norm_walk *walk, size_t at, struct sums *sums)
{
    (void)sums;
    vec dx = gradient_at(walk, at, centred_at(walk, at), true) * walk->affine.scale;
    vec_store_or_add(walk->call.dx + at, dx, walk->call.adds, walk->width);
}

INLINE void backward_task(const struct norm_call *call, struct norm_task task, size_t width,
                          enum curve_name curve)
{
    struct norm_walk walk = {*call, affine_of(call, task, width), .width = width, .curve = curve,
                             .kept =
                                 call->dx && !call->adds && !call->summed ? call->dx : call->dy};
    if (!call->measures) {
        sum_task(&walk, task, visit_frozen, call->x);
        return;
    }
    float *plain = call->sums + task.statistics;
    float *product = plain + call->geometry.channels;
    if (!call->summed) {
        struct sums sums = sum_task(&walk, task, visit_gradient, call->x);
        vec_store(plain, sums.plain, width);
        vec_store(product, sums.weighted * walk.affine.inverse_deviation, width);
    }
    walk.offset = vec_load(plain, width) * share_of_one(task);
    walk.slope = vec_load(product, width) * walk.affine.inverse_deviation * share_of_one(task);
    if (call->dx)
        write_task(&walk, task, visit_input, call->x);
}

INLINE void run_task_as(const struct norm_call *call, struct norm_task task, size_t width,
                        enum curve_name curve)
{
    if (call->dy)
        backward_task(call, task, width, curve);
    else
        forward_task(call, task, width, curve);
}

#define WHOLE_TASK(NAME, name)                                                                     \
    static void run_with_##name(const struct norm_call *call, struct norm_task task)               \
    {                                                                                              \
        run_task_as(call, task, LANES, CURVE_##NAME);                                              \
    }
WHOLE_TASK(AFFINE, affine)
FUSED_CURVES(WHOLE_TASK)

/* The commonest case, with its settings as constants: a ReLU, and nothing to add. */
static void run_with_relu(struct norm_call call, struct norm_task task)
{
    call.relu = true;
    call.adds = false;
    call.residual = NULL;
    if (call.dy) {
        call.y = NULL;
        backward_task(&call, task, LANES, CURVE_AFFINE);
    } else {
        forward_task(&call, task, LANES, CURVE_AFFINE);
    }
}

static void run_task(const struct norm_call *call, int group, int block)
{
#define TASK_ROW(NAME, name) [CURVE_##NAME] = run_with_##name,
    static void (*const whole[])(const struct norm_call *, struct norm_task) = {
        TASK_ROW(AFFINE, affine) FUSED_CURVES(TASK_ROW)};
    struct norm_task task = task_at(&call->geometry, group, block);
    size_t width = (size_t)call->geometry.channels - task.channel;
    bool adds = call->dy ? call->y || call->adds : call->residual != NULL;
    if (width >= LANES && call->activation.curve == CURVE_AFFINE && call->relu && !adds)
        run_with_relu(*call, task);
    else if (width >= LANES)
        whole[call->activation.curve](call, task);
    else
        run_task_as(call, task, width, call->activation.curve);
}

void OF_VARIANT(batch_norm)(const struct norm_call *call)
{
    const struct norm_geometry *geometry = &call->geometry;
    int groups = divide_up(geometry->lead + geometry->samples, geometry->group);
    int blocks = divide_up(geometry->channels, LANES);
    size_t floats = (size_t)geometry->samples * geometry->pixels * (size_t)geometry->channels;
#pragma omp parallel for collapse(2) if (threads_pay_off(floats))
    for (int group = 0; group < groups; group++)
        for (int block = 0; block < blocks; block++)
            run_task(call, group, block);
}
