/* 1x1 convolutions. A task is a run of one sample's output pixels. With a stride, the inputs under
 * them go through a packed copy. */
#include "kernels/simd/product.h"

struct job {
    const struct pointwise_plan *plan;
    const struct linear *linear;
    const struct images *x, *y; /* or their gradients */
    int tasks_per_sample;
};

struct task {
    struct range pixels;
    float *x, *y;  /* at the first pixel; with a stride, x is at the start of the sample */
    float *packed; /* NULL without a stride */
};

static size_t plane_floats(const struct images *images)
{
    return (size_t)images->height * (size_t)images->width * LANES;
}

static int blocks_of(const struct images *images)
{
    return images->channels / LANES;
}

static struct job job_for(const struct pointwise_plan *plan, const struct linear *linear)
{
    const struct images *x = linear->filter.mirrored ? &linear->out : &linear->in;
    const struct images *y = linear->filter.mirrored ? &linear->in : &linear->out;
    return (struct job){plan, linear, x, y, divide_up(y->height * y->width, plan->pixels)};
}

static struct task task_at(const struct job *job, int index, int thread)
{
    const struct pointwise_plan *plan = job->plan;
    size_t sample = (size_t)(index / job->tasks_per_sample);
    int first = index % job->tasks_per_sample * plan->pixels;
    struct task task = {
        range_piece((struct range){0, job->y->height * job->y->width}, first, plan->pixels),
        job->x->values + sample * (size_t)blocks_of(job->x) * plane_floats(job->x),
        job->y->values + sample * (size_t)blocks_of(job->y) * plane_floats(job->y) +
            (size_t)first * LANES,
    };
    if (plan->thread_floats)
        task.packed =
            job->linear->scratch + plan->shared_floats + (size_t)thread * plan->thread_floats;
    else
        task.x += (size_t)first * LANES;
    return task;
}

/* Copies the task's inputs to the packed copy, or adds the copy to them. */
static void move_strided(const struct job *job, const struct task *task, bool packs)
{
    const int *stride = job->plan->stride;
    size_t packed_stride = (size_t)job->plan->pixels * LANES;
    for (int pixel = task->pixels.first; pixel < task->pixels.end; pixel++) {
        int row = pixel / job->y->width * stride[0];
        int column = pixel % job->y->width * stride[1];
        float *x = task->x + (size_t)(row * job->x->width + column) * LANES;
        float *packed = task->packed + (pixel - task->pixels.first) * LANES;
        for (int block = 0; block < blocks_of(job->x); block++) {
            if (packs)
                vec_store(packed, vec_load(x, LANES), LANES);
            else
                vec_store(x, vec_load(x, LANES) + vec_load(packed, LANES), LANES);
            x += plane_floats(job->x);
            packed += packed_stride;
        }
    }
}

static struct matrix matrix_of_x(const struct job *job, const struct task *task)
{
    if (task->packed)
        return (struct matrix){task->packed, (size_t)job->plan->pixels * LANES, blocks_of(job->x)};
    return (struct matrix){task->x, plane_floats(job->x), blocks_of(job->x)};
}

static struct matrix matrix_of_y(const struct job *job, const struct task *task)
{
    return (struct matrix){task->y, plane_floats(job->y), blocks_of(job->y)};
}

static struct matrix matrix_of_weights(float *values, const struct linear *linear)
{
    return (struct matrix){values, (size_t)linear->in.channels * LANES, blocks_of(&linear->out)};
}

/* The addend under `result`, which lies in the output. */
static const float *addend_at(const struct linear *linear, const float *result)
{
    return linear->finish.addend ? linear->finish.addend + (result - linear->out.values) : NULL;
}

static void prefetch_task(const struct job *job, const struct task *next, const struct product *now,
                          bool over_items)
{
    size_t rounds = product_rounds(over_items, now->items, now->a.blocks, now->c.blocks);
    size_t floats = (size_t)range_length(next->pixels) * LANES;
    struct area x = {next->x, floats, plane_floats(job->x), (size_t)blocks_of(job->x)};
    struct area y = {next->y, floats, plane_floats(job->y), (size_t)blocks_of(job->y)};
    prefetch_set(now->prefetch, 0, next->packed ? (struct area){0} : x, rounds);
    prefetch_set(now->prefetch, 1, y, rounds);
    y.start = job->linear->filter.mirrored ? NULL : addend_at(job->linear, next->y);
    prefetch_set(now->prefetch, 2, y, rounds);
}

/* `weights` are those that the thread multiplies by, or the gradients that it adds to. */
typedef struct product task_function(const struct job *job, const struct task *task,
                                     float *weights);

static struct product forward_task(const struct job *job, const struct task *task, float *weights)
{
    struct product product = {matrix_of_x(job, task), matrix_of_weights(weights, job->linear),
                              matrix_of_y(job, task), .finish = job->linear->finish};
    product.finish.addend = addend_at(job->linear, task->y);
    return product;
}

static struct product backward_task(const struct job *job, const struct task *task, float *weights)
{
    return (struct product){matrix_of_y(job, task), matrix_of_weights(weights, job->linear),
                            matrix_of_x(job, task),
                            .finish.addend = task->packed ? NULL : addend_at(job->linear, task->x)};
}

static struct product weight_task(const struct job *job, const struct task *task, float *weights)
{
    return (struct product){matrix_of_x(job, task), matrix_of_y(job, task),
                            matrix_of_weights(weights, job->linear), .finish.addend = weights};
}

static void add_bias_gradient(const struct matrix *dy, int items, float *gradient)
{
    for (int block = 0; block < dy->blocks; block++, gradient += LANES) {
        const float *values = dy->values + (size_t)block * dy->stride;
        vec sums[4] = {vec_load(gradient, LANES)};
        int item = 0;
        for (; item + 4 <= items; item += 4) {
            UNROLLED
            for (int i = 0; i < 4; i++)
                sums[i] += vec_load(values + (item + i) * LANES, LANES);
        }
        for (; item < items; item++)
            sums[1] += vec_load(values + item * LANES, LANES);
        vec_store(gradient, sums[0] + (sums[1] + sums[2] + sums[3]), LANES);
    }
}

static void run_share(const struct job *job, int thread, task_function *describe, float *weights,
                      float *bias_gradient)
{
    struct range tasks =
        range_share(job->linear->samples * job->tasks_per_sample, job->plan->threads, thread);
    struct prefetch prefetch = {0};
    bool over_items = describe == weight_task;
    for (int index = tasks.first; index < tasks.end; index++) {
        struct task task = task_at(job, index, thread);
        struct task next = task_at(job, MIN(index + 1, tasks.end - 1), thread);
        struct product product = describe(job, &task, weights);
        product.items = range_length(task.pixels);
        product.prefetch = &prefetch;
        prefetch_task(job, &next, &product, over_items);
        if (task.packed && describe != backward_task)
            move_strided(job, &task, true);
        if (over_items)
            OF_VARIANT(product_over_items)(&product);
        else
            OF_VARIANT(product_over_channels)(&product);
        if (task.packed && describe == backward_task)
            move_strided(job, &task, false);
        if (bias_gradient)
            add_bias_gradient(&product.b, product.items, bias_gradient);
    }
}

void OF_VARIANT(pointwise_forward)(const struct pointwise_plan *plan, const struct linear *linear)
{
    struct job job = job_for(plan, linear);
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++)
        run_share(&job, thread, forward_task, linear->filter.values, NULL);
}

static void transpose_block(const float *from, float *to)
{
    vec rows[LANES];
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = vec_load(from + lane * LANES, LANES);
    vec_transpose(rows);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        vec_store(to + lane * LANES, rows[lane], LANES);
}

void OF_VARIANT(pointwise_backward)(const struct pointwise_plan *plan, const struct linear *linear)
{
    struct job job = job_for(plan, linear);
    size_t ins = (size_t)blocks_of(job.x);
    size_t outs = (size_t)blocks_of(job.y);
    size_t sample_floats = ins * plane_floats(job.x);
#pragma omp parallel
    {
#pragma omp for nowait
        for (size_t n = 0; n < (size_t)linear->samples; n++)
            if (plan->thread_floats && !linear->finish.addend)
                memset(job.x->values + n * sample_floats, 0, sample_floats * sizeof(float));
#pragma omp for
        for (size_t out = 0; out < outs; out++)
            for (size_t in = 0; in < ins; in++)
                transpose_block(linear->filter.values + (out * ins + in) * LANES * LANES,
                                linear->scratch + (in * outs + out) * LANES * LANES);
#pragma omp for nowait
        for (int thread = 0; thread < plan->threads; thread++)
            run_share(&job, thread, backward_task, linear->scratch, NULL);
    }
}

/* The first thread adds to the gradients. Each other has sums of its own, weights and then bias. */
void OF_VARIANT(pointwise_weight_gradient)(const struct pointwise_plan *plan,
                                           const struct linear *linear)
{
    struct job job = job_for(plan, linear);
    size_t outs = (size_t)linear->filter.outs;
    size_t weights = (size_t)linear->filter.ins * outs;
    float *bias = linear->bias_gradient;
#pragma omp parallel for
    for (int thread = 0; thread < plan->threads; thread++) {
        if (thread == 0) {
            run_share(&job, 0, weight_task, linear->filter.values, bias);
            continue;
        }
        float *sums = linear->scratch + (size_t)(thread - 1) * (weights + outs);
        memset(sums, 0, (weights + outs) * sizeof(float));
        run_share(&job, thread, weight_task, sums, bias ? sums + weights : NULL);
    }
    for (size_t at = 0; at < plan->shared_floats; at += weights + outs) {
        add_floats(linear->filter.values, linear->scratch + at, weights);
        if (bias)
            add_floats(bias, linear->scratch + at + weights, outs);
    }
}
