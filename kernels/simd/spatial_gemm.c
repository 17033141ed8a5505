/* Convolution as kernels/spatial/gemm.h describes. */
#include "kernels/simd/spatial_pack.h"
#include "kernels/simd/spatial_weights.h"
#include "kernels/simd/stages.h"

struct gemm_job {
    const struct gemm_plan *plan;
    const struct linear *linear;
    const struct images *x, *y; /* or their gradients */
    int tasks_per_group, tasks_per_sample;
};

/* What one thread works with. */
struct gemm_worker {
    float *weights; /* that it multiplies by, or the gradients that it adds to */
    float *bias_gradient, *scratch;
    int thread;
    struct prefetch prefetch;
};

struct gemm_task {
    struct range pixels;
    int sample, group;
    float *x, *y; /* at the group: x at the start of the sample, and y at the first pixel */
};

static size_t plane_floats(const struct images *images)
{
    return (size_t)images->height * (size_t)images->width * LANES;
}

static size_t group_weights(const struct gemm_plan *plan)
{
    return (size_t)plan->block_count * (size_t)plan->out_blocks * LANES * LANES;
}

static struct gemm_job job_for(const struct gemm_plan *plan, const struct linear *linear)
{
    const struct images *x = linear->filter.mirrored ? &linear->out : &linear->in;
    const struct images *y = linear->filter.mirrored ? &linear->in : &linear->out;
    int tasks = divide_up(y->height * y->width, plan->pixels);
    return (struct gemm_job){.plan = plan,
                             .linear = linear,
                             .x = x,
                             .y = y,
                             .tasks_per_group = tasks,
                             .tasks_per_sample = tasks * plan->groups};
}

static struct gemm_task task_at(const struct gemm_job *job, int index)
{
    const struct gemm_plan *plan = job->plan;
    int sample = index / job->tasks_per_sample;
    int group = index / job->tasks_per_group % plan->groups;
    int first = index % job->tasks_per_group * plan->pixels;
    int in_blocks = job->x->channels / plan->groups / LANES;
    return (struct gemm_task){
        subrange((struct range){0, job->y->height * job->y->width}, first, plan->pixels),
        sample,
        group,
        job->x->values + images_offset(job->x, sample, group * in_blocks),
        job->y->values + images_offset(job->y, sample, group * plan->out_blocks) +
            first * images_step(job->y),
    };
}

static struct matrix matrix_of_x(const struct gemm_job *job, const struct gemm_task *task,
                                 const struct gemm_worker *worker, struct range blocks)
{
    if (job->plan->packs_x)
        return (struct matrix){worker->scratch, (size_t)job->plan->pixels * LANES,
                               range_length(blocks)};
    size_t plane = plane_floats(job->x);
    return (struct matrix){task->x + (size_t)blocks.first * plane + task->pixels.first * LANES,
                           plane, range_length(blocks)};
}

static struct matrix matrix_of_y(const struct gemm_job *job, const struct gemm_task *task,
                                 const struct gemm_worker *worker)
{
    const struct gemm_plan *plan = job->plan;
    if (plan->packs_y)
        return (struct matrix){worker->scratch + plan->x_floats, (size_t)plan->pixels * LANES,
                               plan->out_blocks};
    return (struct matrix){task->y, plane_floats(job->y), plan->out_blocks};
}

/* The floats before a slice of a sum, in one block of the weights' columns. */
static size_t floats_before(struct range slice, bool paired)
{
    return (size_t)slice.first * LANES * LANES / (paired ? 2 : 1);
}

/* The weights of a slice of x's blocks. */
static struct matrix matrix_of_weights(const struct gemm_plan *plan, const struct gemm_task *task,
                                       const struct gemm_worker *worker, struct range blocks,
                                       bool paired)
{
    size_t at = (size_t)task->group * group_weights(plan) + floats_before(blocks, paired);
    return (struct matrix){worker->weights + at, (size_t)plan->block_count * LANES * LANES,
                           plan->out_blocks};
}

static struct matrix read_x(const struct gemm_job *job, const struct gemm_task *task,
                            const struct gemm_worker *worker, struct range blocks)
{
    struct matrix x = matrix_of_x(job, task, worker, blocks);
    if (job->plan->packs_x)
        move_windows(job->plan, blocks, task->x, task->pixels, x, true);
    return x;
}

static struct matrix read_y(const struct gemm_job *job, const struct gemm_task *task,
                            const struct gemm_worker *worker)
{
    struct matrix y = matrix_of_y(job, task, worker);
    if (job->plan->packs_y)
        pack_pixels(task->y, range_length(task->pixels), job->y->channels, y);
    return y;
}

/* The addend under `result`, which lies in the output. */
static const float *addend_at(const struct linear *linear, const float *result)
{
    return linear->finish.addend ? linear->finish.addend + (result - linear->out.values) : NULL;
}

/* Slices are equal, and have an even number of blocks where that helps the products. */
static struct range slice_at(int blocks, int most, int first)
{
    int length = divide_up(blocks, divide_up(blocks, most));
    return subrange((struct range){0, blocks}, first, MIN(length + length % 2, most));
}

#define EACH_SLICE(slice, blocks, most)                                                            \
    for (struct range slice = slice_at(blocks, most, 0); (slice).first < (blocks);                 \
         (slice) = slice_at(blocks, most, (slice).end))

/* Adds one slice of a sum over `blocks` to c. The finish is that of the whole sum. */
static void multiply_slice(struct product product, struct range slice, int blocks)
{
    if (slice.first > 0)
        product.finish = (struct finish){NULL, product.c.values, product.finish.relu};
    product.finish.relu &= slice.end == blocks;
    product_over_channels(&product);
}

typedef void task_function(const struct gemm_job *job, const struct gemm_task *task,
                           struct gemm_worker *worker);

static void forward_task(const struct gemm_job *job, const struct gemm_task *task,
                         struct gemm_worker *worker)
{
    const struct gemm_plan *plan = job->plan;
    struct finish finish = job->linear->finish;
    finish.addend = addend_at(job->linear, task->y);
    if (finish.bias)
        finish.bias += task->group * plan->out_blocks * LANES;
    struct product product = {.c = matrix_of_y(job, task, worker),
                              .items = range_length(task->pixels),
                              .finish = plan->packs_y ? (struct finish){0} : finish,
                              .bf16 = plan->bf16,
                              .b_is_paired = plan->bf16 != NULL,
                              .a_exceeds_l1 = true,
                              .prefetch = &worker->prefetch};
    EACH_SLICE(slice, plan->block_count, plan->slice)
    {
        product.a = read_x(job, task, worker, slice);
        product.b = matrix_of_weights(plan, task, worker, slice, product.b_is_paired);
        multiply_slice(product, slice, plan->block_count);
    }
    if (plan->packs_y)
        unpack_pixels(product.c, product.items, job->y->channels, task->y, finish);
    for (int block = 0; job->linear->measurer && block < plan->out_blocks; block++) {
        struct patch patch = patch_in(job->y, job->y->values, task->sample, block, task->pixels);
        patch_measure(job->linear->measurer, &patch, worker->thread);
    }
}

/* Here the weights are transposed: [block][out block][out lane][lane]. */
static void backward_task(const struct gemm_job *job, const struct gemm_task *task,
                          struct gemm_worker *worker)
{
    const struct gemm_plan *plan = job->plan;
    if (plan->packs_x && !job->linear->finish.addend && task->pixels.first == 0)
        memset(task->x, 0, (size_t)(images_offset(job->x, 1, 0) / plan->groups) * sizeof(float));
    for (int block = 0; job->linear->measurer && block < plan->out_blocks; block++) {
        struct patch patch = patch_in(job->y, job->y->values, task->sample, block, task->pixels);
        patch_correct(job->linear->measurer, &patch);
    }
    struct matrix dy = read_y(job, task, worker);
    size_t stride = (size_t)plan->out_blocks * LANES * LANES;
    float *weights = worker->weights + (size_t)task->group * group_weights(plan);
    EACH_SLICE(blocks, plan->block_count, plan->packs_x ? plan->slice : plan->block_count)
    {
        struct product product = {.c = matrix_of_x(job, task, worker, blocks),
                                  .items = range_length(task->pixels),
                                  .bf16 = plan->bf16,
                                  .b_is_paired = plan->bf16 != NULL,
                                  .prefetch = &worker->prefetch};
        product.finish.addend = plan->packs_x ? NULL : addend_at(job->linear, product.c.values);
        EACH_SLICE(slice, plan->out_blocks, plan->slice)
        {
            size_t first = (size_t)slice.first;
            product.a =
                (struct matrix){dy.values + first * dy.stride, dy.stride, range_length(slice)};
            product.b = (struct matrix){weights + (size_t)blocks.first * stride +
                                            floats_before(slice, product.b_is_paired),
                                        stride, range_length(blocks)};
            multiply_slice(product, slice, plan->out_blocks);
        }
        if (plan->packs_x)
            move_windows(plan, blocks, task->x, task->pixels, product.c, false);
    }
}

static void add_bias_gradient(const struct matrix *dy, int items, int channels, float *gradient)
{
    for (int block = 0; block < dy->blocks; block++, gradient += LANES) {
        size_t width = block_width(channels, block);
        vec sum = run_sum(dy->values + (size_t)block * dy->stride, items, LANES, LANES);
        vec_store(gradient, vec_load(gradient, width) + sum, width);
    }
}

static void weight_task(const struct gemm_job *job, const struct gemm_task *task,
                        struct gemm_worker *worker)
{
    const struct gemm_plan *plan = job->plan;
    struct product product = {.b = read_y(job, task, worker),
                              .items = range_length(task->pixels),
                              .bf16 = plan->bf16,
                              .prefetch = &worker->prefetch};
    EACH_SLICE(slice, plan->block_count, plan->packs_x ? plan->slice : plan->block_count)
    {
        product.a = read_x(job, task, worker, slice);
        product.c = matrix_of_weights(plan, task, worker, slice, false);
        product.finish.addend = product.c.values;
        product_over_items(&product);
    }
    int channels = job->y->channels / plan->groups;
    if (worker->bias_gradient)
        add_bias_gradient(&product.b, product.items, channels,
                          worker->bias_gradient + task->group * channels);
}

static struct area area_of(const struct images *images, const float *start, int pixels, int groups)
{
    size_t length = (size_t)(pixels * images_step(images));
    size_t runs = images->blocked ? (size_t)(images->channels / groups / LANES) : 1;
    return (struct area){start, length, plane_floats(images), runs};
}

static void prefetch_task(const struct gemm_job *job, const struct gemm_task *next,
                          struct gemm_worker *worker, bool over_items)
{
    const struct gemm_plan *plan = job->plan;
    bool backward = job->linear->filter.mirrored;
    int pixels = range_length(next->pixels);
    size_t rounds =
        product_rounds(over_items, pixels, backward ? plan->out_blocks : plan->block_count,
                       backward ? plan->block_count : plan->out_blocks);
    const float *x = plan->packs_x ? NULL : next->x + next->pixels.first * LANES;
    struct area y = area_of(job->y, next->y, pixels, plan->groups);
    prefetch_set(&worker->prefetch, 0, area_of(job->x, x, pixels, plan->groups), rounds);
    prefetch_set(&worker->prefetch, 1, y, rounds);
    const struct measurer *measurer = job->linear->measurer;
    if (backward)
        y.start = measurer ? measurer->y.values + (next->y - job->y->values) : NULL;
    else
        y.start = addend_at(job->linear, next->y);
    prefetch_set(&worker->prefetch, 2, y, rounds);
}

static void run_share(const struct gemm_job *job, int thread, task_function *run,
                      struct gemm_worker worker)
{
    const struct gemm_plan *plan = job->plan;
    /* Windows overlap, so one thread adds all the gradients of a sample's group. */
    int set_size = run == backward_task && plan->packs_x ? job->tasks_per_group : 1;
    struct range task_sets = range_share(job->linear->samples * (job->tasks_per_sample / set_size),
                                         plan->threads, thread);
    task_sets = range_of_call(job->linear, task_sets, 1);
    for (int index = task_sets.first * set_size; index < task_sets.end * set_size; index++) {
        struct gemm_task task = task_at(job, index);
        struct gemm_task next = task_at(job, MIN(index + 1, task_sets.end * set_size - 1));
        prefetch_task(job, &next, &worker, run == weight_task);
        run(job, &task, &worker);
    }
}

static void run_thread(struct pointwise_call call, int thread, task_function *run)
{
    const struct gemm_plan *plan = call.plan;
    call.scratch =
        call.linear->scratch + plan->shared_floats + (size_t)thread * plan->thread_floats;
    if (plan->is_pointwise) {
        OF_VARIANT(spatial_pointwise)(&call, thread);
        return;
    }
    struct gemm_job job = job_for(plan, call.linear);
    run_share(&job, thread, run,
              (struct gemm_worker){.weights = run == weight_task ? call.gradients : call.weights,
                                   .bias_gradient = call.bias_gradient,
                                   .scratch = call.scratch,
                                   .thread = thread});
}

void OF_VARIANT(spatial_gemm)(const struct gemm_plan *plan, const struct linear *linear)
{
#pragma omp parallel
    {
        struct pointwise_call call = {.plan = plan,
                                      .linear = linear,
                                      .weights =
                                          prepare_weights(plan, linear, linear->filter.values)};
#pragma omp for nowait
        for (int thread = 0; thread < plan->threads; thread++)
            run_thread(call, thread, linear->filter.mirrored ? backward_task : forward_task);
    }
}

/* The first share adds to the gradients. Each other has sums of its own, weights and then bias. */
void OF_VARIANT(spatial_gemm_weight_gradient)(const struct gemm_plan *plan,
                                              const struct linear *linear)
{
    size_t weights = (size_t)plan->groups * group_weights(plan);
    size_t outs = (size_t)plan->groups * (size_t)plan->out_blocks;
    size_t floats = weights + outs * LANES;
    float *sums = linear->scratch + plan->weight_floats;
    float *bias = linear->bias_gradient;
    int others = plan->shares - 1;
#pragma omp parallel
    {
        struct pointwise_call call = {.plan = plan, .linear = linear};
        if (plan->pointwise.joint)
            call.weights = prepare_weights(plan, linear, plan->weights);
#pragma omp for
        for (size_t part = 0; part < (size_t)others * outs; part++)
            memset(sums + part * (floats / outs), 0, floats / outs * sizeof(float));
#pragma omp for nowait
        for (int thread = 0; thread < plan->threads; thread++) {
            size_t share = (size_t)(thread / (plan->threads / plan->shares));
            call.gradients = share ? sums + (share - 1) * floats : linear->filter.values;
            call.bias_gradient = share && bias ? call.gradients + weights : bias;
            run_thread(call, thread, weight_task);
        }
    }
    const struct images *y = linear->filter.mirrored ? &linear->in : &linear->out;
    if (others)
        add_arrays(linear->filter.values, sums, others, floats, weights);
    if (others && bias)
        add_arrays(bias, sums + weights, others, floats, (size_t)y->channels);
}
