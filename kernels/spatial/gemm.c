/* Convolutions of any shape as matrix products. Weights that are not blocked are packed into the
 * cache once a step, and their gradients gather there. */
#include "base/numbers.h"
#include "kernels/bias.h"
#include "kernels/caches.h"
#include "kernels/layout.h"
#include "kernels/linear.h"
#include "kernels/onednn.h"
#include "kernels/rounds.h"
#include "kernels/spatial/convolution.h"
#include "kernels/spatial/loops.h"

#include <stdlib.h>
#include <string.h>

struct gemm {
    struct gemm_plan plan;
    struct convolution conv;
    struct rounds rounds; /* of the weight gradient, whose parts are tasks */
    int lanes;
    int ins, outs; /* of each of the plan's groups */
    bool cached;
    bool idle;      /* a weight pass whose work the backward pass has done */
    size_t weights; /* floats, as they are packed */
};

/* Groups that do not fill whole vectors are merged, with zeros for the weights between them. */
static int merged_groups(const struct convolution *conv, int lanes)
{
    int groups = conv->groups;
    while (groups > 1 && (conv->groups % groups || shape_channels(conv->x) / groups % lanes ||
                          shape_channels(conv->y) / groups % lanes))
        groups--;
    return groups;
}

/* `channel` may run on into the next pixels of a plain tensor. Lane 0 begins a block. */
static void add_piece(struct gemm *gemm, int tap, int channel, int lane, int width)
{
    struct gemm_plan *plan = &gemm->plan;
    const struct window_axis *window = gemm->conv.geometry.window;
    int place[3];
    for (int i = 2, rest = tap; i >= 0; rest /= window[i--].size)
        place[i] = rest % window[i].size * window[i].dilation - window[i].before;
    bool blocked = layout_is_blocked(gemm->conv.x, gemm->lanes);
    ptrdiff_t start = blocked ? (ptrdiff_t)place[2] * gemm->lanes
                              : (ptrdiff_t)place[2] * gemm->ins + channel - lane;
    ptrdiff_t step = (ptrdiff_t)plan->column_floats;
    ptrdiff_t room = (ptrdiff_t)plan->row_floats - gemm->lanes - start;
    plan->block_count += lane == 0;
    *APPEND(plan->pieces, plan->piece_count) = (struct gemm_piece){
        .block = plan->block_count - 1,
        .lane = lane,
        .layer = place[0],
        .row = place[1],
        .start = start,
        .plane = blocked ? (size_t)channel * shape_pixels(gemm->conv.x) : 0,
        .width = width,
        .first = start < 0 ? (int)((step - 1 - start) / step) : 0,
        .end = room < 0 ? 0 : (int)(room / step + 1),
        .first_tap = (size_t)tap * (size_t)gemm->ins + (size_t)channel,
    };
}

/* The runs of a plain tensor follow each other without gaps, or few channels would be mostly zeros.
 */
static void list_pieces(struct gemm *gemm)
{
    const struct geometry *geometry = &gemm->conv.geometry;
    bool blocked = layout_is_blocked(gemm->conv.x, gemm->lanes);
    size_t depth = (size_t)(blocked ? gemm->lanes : gemm->ins);
    gemm->plan.row_floats = (size_t)geometry->in[2] * depth;
    gemm->plan.column_floats = (size_t)geometry->window[2].stride * depth;
    int run_taps = blocked || geometry->window[2].dilation > 1 ? 1 : geometry->window[2].size;
    int run = run_taps * gemm->ins;
    int taps = geometry_taps(geometry);
    for (int channel = 0; blocked && channel < run; channel += gemm->lanes)
        for (int tap = 0; tap < taps; tap++)
            add_piece(gemm, tap, channel, 0, gemm->lanes);
    for (int tap = 0, lane = 0; !blocked && tap < taps; tap += run_taps)
        for (int channel = 0; channel < run;) {
            int width = MIN(run - channel, gemm->lanes - lane);
            add_piece(gemm, tap, channel, lane, width);
            channel += width;
            lane = (lane + width) % gemm->lanes;
        }
}

/* The two blocks of weights that a product goes over again and again take half of L1, and so do
 * the blocks of pixels in the weight gradient's. A task's tensors and those of the next, which it
 * prefetches, share half of L2. */
static void cut_work(struct gemm_plan *plan, int pixels, const struct simd *simd)
{
    enum { LEAST_PIXELS = 48 };
    size_t lanes = (size_t)simd->lanes;
    size_t panel_floats = (size_t)simd->channels_tile.columns * lanes * lanes;
    /* An even slice begins at a whole block of pairs. */
    plan->slice = (int)MAX(caches_l1_floats() / 2 / panel_floats, 1) * (plan->bf16 ? 2 : 1);
    int x_blocks = plan->packs_x ? MIN(plan->slice, plan->block_count) : plan->block_count;
    size_t most = MIN(caches_l2_floats() / 4 / lanes / (size_t)(x_blocks + plan->out_blocks),
                      caches_l1_floats() / 2 / ((size_t)simd->items_tile.columns * lanes));
    int length = equal_part_length(pixels, MAX(most, LEAST_PIXELS));
    plan->pixels = (int)round_up((size_t)length, (size_t)simd->channels_tile.rows);

    size_t block_floats = (size_t)plan->pixels * lanes;
    plan->x_floats = plan->packs_x ? (size_t)x_blocks * block_floats : 0;
    plan->thread_floats =
        plan->x_floats + (plan->packs_y ? (size_t)plan->out_blocks * block_floats : 0);
}

static void plan_gemm(struct gemm *gemm, const struct kernel_spec *spec)
{
    const struct convolution *conv = &gemm->conv;
    struct gemm_plan *plan = &gemm->plan;
    plan->threads = plan->shares = spec->threads;
    plan->packs_x = !layout_is_blocked(conv->x, gemm->lanes);
    plan->packs_y = !layout_is_blocked(conv->y, gemm->lanes);
    for (int i = 0; i < 3; i++) {
        plan->in[i] = conv->geometry.in[i];
        plan->out[i] = conv->geometry.out[i];
        plan->stride[i] = conv->geometry.window[i].stride;
        plan->packs_x |= plan->stride[i] > 1 || conv->geometry.window[i].size > 1;
    }
    gemm->ins = shape_channels(conv->x) / plan->groups;
    gemm->outs = shape_channels(conv->y) / plan->groups;
    plan->out_blocks = divide_up(gemm->outs, gemm->lanes);
    list_pieces(gemm);
    plan->pixels = (int)shape_pixels(conv->y);
    plan->is_pointwise = pointwise_suits(conv);
    if (!plan->is_pointwise) {
        cut_work(plan, plan->pixels, spec->simd);
        return;
    }
    plan->pointwise = pointwise_plan_make(spec);
    plan->shares = plan->pointwise.row_shares;
    plan->threads = plan->shares * plan->pointwise.block_shares;
    plan->thread_floats = plan->pointwise.thread_floats;
    plan->leaves_dy = spec->unit->epilogue.residual != NO_TENSOR ||
                      (unit_has_weight_pass(spec->unit) && !plan->pointwise.joint);
}

/* The most that one thread adds to a weight gradient. */
static int count_parts(const struct gemm *gemm, int samples)
{
    const struct gemm_plan *plan = &gemm->plan;
    if (plan->is_pointwise)
        return divide_up(divide_up(samples * plan->pointwise.pieces, plan->shares),
                         plan->pointwise.together);
    int tasks = divide_up((int)shape_pixels(gemm->conv.y), plan->pixels);
    return divide_up(samples * plan->groups * tasks, plan->threads);
}

/* A joint pass has the weights in its cache, so packed gradients gather before all other scratch.
 */
static void reserve_memory(struct gemm *gemm, const struct kernel_spec *spec,
                           struct kernel_needs *needs)
{
    struct gemm_plan *plan = &gemm->plan;
    enum pass pass = gemm->conv.pass;
    size_t outs = (size_t)(plan->groups * plan->out_blocks) * (size_t)gemm->lanes;
    gemm->weights = outs * (size_t)plan->block_count * (size_t)gemm->lanes;
    if (pass == PASS_BACKWARD || (plan->bf16 && pass == PASS_FORWARD))
        plan->shared_floats = plan->weight_floats = gemm->weights;
    if (pass == PASS_WEIGHT || plan->pointwise.joint) {
        plan->shared_floats +=
            round_up((size_t)(plan->shares - 1) * (gemm->weights + outs), LINE_FLOATS);
        gemm->rounds = (struct rounds){count_parts(gemm, spec->samples), gemm->weights,
                                       (size_t)shape_channels(gemm->conv.y)};
    }
    size_t floats = (plan->pointwise.joint && gemm->cached ? gemm->weights : 0) +
                    plan->shared_floats + (size_t)plan->threads * plan->thread_floats;
    needs->scratch_bytes = rounds_scratch_bytes(&gemm->rounds) + floats * sizeof(float);
    if (gemm->conv.transposed)
        bias_reserve(spec, needs);
    needs->cache_bytes = gemm->cached ? gemm->weights * sizeof(float) : 0;
}

/* Winograd's kernels do a quarter of the work on these, so in float32 this one need not be timed.
 */
static bool is_left_to_winograd(const struct kernel_spec *spec)
{
    return spec->precision == PRECISION_FLOAT32 && convolution_suits_winograd(spec) &&
           shape_channels(kernel_input_shape(spec, 0)) >= spec->simd->lanes;
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    struct convolution conv = convolution_of(spec);
    int lanes = spec->simd->lanes;
    int groups = merged_groups(&conv, lanes);
    bool too_long =
        conv.pass == PASS_WEIGHT && convolution_image_pixels(&conv) > CONVOLUTION_ONEDNN_PIXELS;
    /* Groups must be blocks. In 1-D all are merged, if oneDNN cannot take the pass. */
    if (conv.x->rank < 3 && (too_long || !onednn_takes_images(spec, &conv.geometry)))
        groups = 1;
    if (is_left_to_winograd(spec) || (groups > 1 && conv.x->rank < 3))
        return false;
    struct gemm *gemm = *state = NEW(struct gemm, 1);
    *gemm = (struct gemm){{.groups = groups, .bf16 = bf16_loops_for(spec, traits)},
                          conv,
                          .lanes = lanes,
                          .cached = !conv.has_blocked_weights};
    struct gemm_plan *plan = &gemm->plan;
    plan_gemm(gemm, spec);

    gemm->idle = plan->pointwise.joint && spec->pass == PASS_WEIGHT;
    if (!gemm->idle)
        reserve_memory(gemm, spec, &traits->needs);
    traits->accumulates = true;
    traits->epilogue = spec->pass == PASS_FORWARD && !conv.transposed;
    traits->normalizes = plan->is_pointwise && !plan->pointwise.strided;
    /* Threads that read the same dy cannot correct it in place. */
    traits->measures =
        spec->pass == PASS_FORWARD || plan->shares == plan->threads || !plan->leaves_dy;
    return true;
}

static void destroy(void *state)
{
    struct gemm *gemm = state;
    free(gemm->plan.pieces);
    free(gemm);
}

/* One row of one of Keras's matrices, for one of the plan's groups. `packed` is at the row. */
static void move_row(const struct gemm *gemm, size_t row, float *keras, float *packed, bool gathers)
{
    size_t lanes = (size_t)gemm->lanes;
    size_t channels = (size_t)shape_channels(gemm->conv.y);
    size_t ins = (size_t)(shape_channels(gemm->conv.x) / gemm->conv.groups);
    size_t outs = channels / (size_t)gemm->conv.groups;
    size_t channel = row % (size_t)gemm->ins;
    keras += (row / (size_t)gemm->ins * ins + channel % ins) * channels;
    size_t end = (channel / ins + 1) * outs;
    for (size_t out = end - outs; out < end;) {
        float *block = packed + out / lanes * (size_t)gemm->plan.block_count * lanes * lanes;
        for (size_t lane = out % lanes; lane < lanes && out < end; lane++, out++) {
            if (gathers) {
                keras[out] += block[lane];
                block[lane] = 0;
            } else {
                block[lane] = keras[out];
            }
        }
    }
}

/* Packs weights, or `gathers` packed gradients. The rest of `packed` stays zero, or is never read.
 */
static void move_weights(const struct gemm *gemm, float *keras, float *packed, bool gathers)
{
    const struct gemm_plan *plan = &gemm->plan;
    size_t lanes = (size_t)gemm->lanes;
    size_t blocks = (size_t)plan->block_count;
#pragma omp parallel for collapse(2)
    for (size_t group = 0; group < (size_t)plan->groups; group++)
        for (int i = 0; i < plan->piece_count; i++) {
            const struct gemm_piece *piece = &plan->pieces[i];
            size_t block = group * (size_t)plan->out_blocks * blocks + (size_t)piece->block;
            float *rows = packed + (block * lanes + (size_t)piece->lane) * lanes;
            for (size_t row = 0; row < (size_t)piece->width; row++)
                move_row(gemm, piece->first_tap + row, keras + group * (size_t)gemm->outs,
                         rows + row * lanes, gathers);
        }
}

static void each_step(void *state, const struct kernel_call *call)
{
    const struct gemm *gemm = state;
    bool gathers = gemm->conv.pass == PASS_WEIGHT;
    if (gemm->cached && !gemm->idle)
        move_weights(gemm, gathers ? call->gradients[0] : call->weights[0], call->cache, gathers);
}

static void run_round(const struct simd *simd, const void *plan, const struct linear *linear)
{
    simd->spatial->gemm_weight_gradient(plan, linear);
}

static void run_pointwise_backward(const struct gemm *gemm, const struct kernel_call *call,
                                   struct linear *linear)
{
    struct gemm_plan plan = gemm->plan;
    plan.x = call->in[0].x;
    plan.weights = linear->filter.values;
    if (!plan.pointwise.joint) {
        call->simd->spatial->gemm(&plan, linear);
        return;
    }
    linear->filter.values = gemm->cached ? linear->scratch : call->gradients[0];
    linear->bias_gradient = call->gradients[1];
    if (gemm->cached) {
        memset(linear->scratch, 0, gemm->weights * sizeof(float));
        linear->scratch += gemm->weights;
    }
    rounds_run(&gemm->rounds, call->simd, run_round, &plan, linear);
    if (gemm->cached)
        move_weights(gemm, call->gradients[0], linear->filter.values, true);
}

static void run(const struct gemm *gemm, const struct kernel_call *call, enum pass pass)
{
    struct linear linear = linear_describe(call, pass);
    if (gemm->cached)
        linear.filter.values = call->cache;
    if (gemm->conv.transposed) {
        linear.filter.mirrored = pass == PASS_FORWARD;
        linear.bias_gradient = NULL;
        if (pass == PASS_FORWARD)
            linear.finish = (struct finish){0};
        if (pass == PASS_WEIGHT) {
            struct images x = linear.in;
            linear.in = linear.out;
            linear.out = x;
        }
    }
    if (pass == PASS_WEIGHT)
        rounds_run(&gemm->rounds, call->simd, run_round, &gemm->plan, &linear);
    else if (pass == PASS_BACKWARD && gemm->plan.is_pointwise)
        run_pointwise_backward(gemm, call, &linear);
    else
        call->simd->spatial->gemm(&gemm->plan, &linear);
    if (gemm->conv.transposed && pass == PASS_FORWARD)
        bias_add(call, false);
    if (gemm->conv.transposed && pass == PASS_WEIGHT)
        bias_gather(call, false, gemm->plan.threads);
}

static void forward(void *state, const struct kernel_call *call)
{
    run(state, call, PASS_FORWARD);
}

static void backward(void *state, const struct kernel_call *call)
{
    run(state, call, PASS_BACKWARD);
}

static void weight_gradient(void *state, const struct kernel_call *call)
{
    if (!((const struct gemm *)state)->idle)
        run(state, call, PASS_WEIGHT);
}

#define KERNEL(of, called, reads)                                                                  \
    {                                                                                              \
        .op = (of), .name = (called), .precision = (reads), .create = create,                      \
        .run = {forward, backward, weight_gradient},                                               \
        .each_step = {each_step, each_step, each_step}, .destroy = destroy                         \
    }

const struct kernel gemm_kernels[] = {
    KERNEL("conv", "gemm", PRECISION_FLOAT32),
    KERNEL("grouped_conv", "gemm", PRECISION_FLOAT32),
    KERNEL("transposed_conv", "gemm", PRECISION_FLOAT32),
    KERNEL("conv", "gemm-bf16", PRECISION_BF16),
    KERNEL("grouped_conv", "gemm-bf16", PRECISION_BF16),
    KERNEL("transposed_conv", "gemm-bf16", PRECISION_BF16),
    {0},
};
