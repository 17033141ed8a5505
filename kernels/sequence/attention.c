/* Attention, and its scores as a tensor of their own. */
#include "base/numbers.h"
#include "kernels/sequence/steps.h"

#include <stdlib.h>

/* Enough queries that the sums over them outweigh adding to the keys' gradients, and few enough
 * that a causal mask lets tiles skip most of what it hides. */
enum { TILE_QUERIES = 32 };

/* Returns the areas of scratch. Tiles shrink to a vector of queries before a thread goes idle. */
static int share_heads(struct attention_plan *plan, const struct kernel_spec *spec)
{
    const struct attention_settings *settings = spec->unit->settings;
    int key_heads = spec->samples * plan->sequences * settings->key_heads;
    int group_heads = settings->heads / settings->key_heads;
    int wanted = divide_up(plan->threads, key_heads);
    if (key_heads < plan->threads && 2 * plan->threads % key_heads == 0 &&
        plan->threads % key_heads)
        wanted = 2 * plan->threads / key_heads;
    while (plan->tile > spec->simd->lanes &&
           group_heads * divide_up(plan->queries, plan->tile) < wanted)
        plan->tile /= 2;
    plan->shares = MIN(wanted, group_heads * divide_up(plan->queries, plan->tile));
    return plan->shares > 1 && spec->pass == PASS_BACKWARD ? key_heads * plan->shares
                                                           : plan->threads;
}

static struct attention_mask describe_mask(const struct attention_plan *plan, int heads, int axes,
                                           int input)
{
    size_t keys = axes & MASK_KEYS ? (size_t)plan->keys : 1;
    size_t pairs = keys * (axes & MASK_QUERIES ? (size_t)plan->queries : 1);
    return (struct attention_mask){input, pairs * (axes & MASK_HEADS ? (size_t)heads : 1),
                                   axes & MASK_HEADS ? pairs : 0, axes & MASK_QUERIES ? keys : 0,
                                   axes & MASK_KEYS ? 1 : 0};
}

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    const struct attention_settings *settings = spec->unit->settings;
    const struct shape *queries = kernel_input_shape(spec, 0);
    struct attention_plan plan = {
        .sequences = sequence_count(settings->axis, queries),
        .key_width = shape_channels(queries) / settings->heads,
        .tile = TILE_QUERIES,
        .bf16 = bf16_loops_for(spec, traits),
        .threads = spec->threads,
        .has_values = unit_is(spec->unit, "attention"),
    };
    plan.queries = (int)shape_pixels(queries) / plan.sequences;
    plan.keys = (int)shape_pixels(kernel_input_shape(spec, 1)) / plan.sequences;
    if (plan.has_values)
        plan.value_width = shape_channels(kernel_input_shape(spec, 2)) / settings->key_heads;
    int first_mask = 2 + plan.has_values + settings->has_factors;
    plan.mask_count = spec->unit->input_count - first_mask;
    for (int m = 0; m < MIN(plan.mask_count, ATTENTION_MAX_MASKS); m++)
        plan.masks[m] =
            describe_mask(&plan, settings->heads, settings->mask_axes[m], first_mask + m);
    bool may_mask_all = plan.mask_count || (settings->reach && plan.queries > plan.keys);
    plan.needs_all_keys = !plan.has_values || (may_mask_all && settings->blind_averages);
    int areas = share_heads(&plan, spec);
    plan.thread_floats = spec->simd->sequence->attention_thread_floats(&plan);
    traits->plain = true;
    traits->needs.scratch_bytes = (size_t)areas * plan.thread_floats * sizeof(float);
    *state = COPY(&plan, 1);
    return true;
}

static void forward(void *state, const struct kernel_call *call)
{
    call->simd->sequence->attention_forward(state, call);
}

static void backward(void *state, const struct kernel_call *call)
{
    call->simd->sequence->attention_backward(state, call);
}

const struct kernel attention_kernels[] = {
    {.op = "attention",
     .name = "hpf",
     .create = create,
     .run = {forward, backward},
     .destroy = free},
    {.op = "attention_scores",
     .name = "hpf",
     .create = create,
     .run = {forward, backward},
     .destroy = free},
    {.op = "attention",
     .name = "hpf-bf16",
     .precision = PRECISION_BF16,
     .create = create,
     .run = {forward, backward},
     .destroy = free},
    {0},
};
