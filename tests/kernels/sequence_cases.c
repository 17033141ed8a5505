#include "base/numbers.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/mask.h"
#include "graph/ops/recurrent.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/sequence_reference.h"
#include "tests/kernels/spatial_reference.h"

static bool one_in(const struct draft *d, int count)
{
    return roll(d, 1, count) == 1;
}

/* The axes that count a sample's sequences. Mostly there are none. */
static struct shape draw_leading(const struct draft *d)
{
    return one_in(d, 3) ? (struct shape){1, {roll(d, 1, 2)}} : (struct shape){0};
}

/* `shape`, followed by the dimensions that are not zero. */
static struct shape with(struct shape shape, int first, int second)
{
    if (first)
        shape.dims[shape.rank++] = first;
    if (second)
        shape.dims[shape.rank++] = second;
    return shape;
}

static int draw_width(const struct draft *d)
{
    return one_in(d, 3) ? d->lanes : roll(d, 1, d->lanes + 3);
}

static void draw_embedding(const struct draft *d)
{
    struct shape ids = with(draw_leading(d), one_in(d, 4) ? 300 : roll(d, 1, 9), 0);
    struct shape table = {.rank = 2};
    table.dims[0] = roll(d, 1, 30);
    table.dims[1] = draw_channels(d);
    add_ids(d, ids, table.dims[0]);
    add_reader(d, with(ids, table.dims[1], 0),
               &(struct embedding_settings){.vocabulary = table.dims[0], .width = table.dims[1]});
    assert_weight_shape(d, table);
}

/* Now and then with enough channels or rows that the caches cut them into several parts. */
static void draw_dense(const struct draft *d)
{
    int kind = roll(d, 0, 5);
    int rows = kind == 0 ? roll(d, 100, 150) : roll(d, 1, 9);
    int ins = kind == 1 ? 2 * 1024 : draw_channels(d);
    int outs = kind == 2 ? 2 * 1024 + d->lanes : draw_channels(d);
    if (kind == 3) { /* several bands and strips, and a weight gradient in parts */
        rows = one_in(d, 3) ? roll(d, 200, 260) : rows;
        ins = roll(d, 25, 60);
        outs = roll(d, 4 * d->lanes, 5 * d->lanes);
    }
    struct dense_settings settings = {.units = outs, .bias = !one_in(d, 4)};
    add_unit(d, (struct shape){2, {rows, ins}}, (struct shape){2, {rows, outs}}, &settings);
    assert_weight_shape(d, (struct shape){2, {ins, outs}});
}

static void draw_activated_dense(const struct draft *d)
{
    static const char *const names[] = {"gelu", "silu", "tanh"};
    struct shape shape = draw_tensor(d);
    add_source(d, shape);
    struct dense_settings settings = {.units = draw_channels(d), .bias = !one_in(d, 4)};
    shape.dims[shape.rank - 1] = settings.units;
    add_reader(d, shape, &settings)->epilogue.activation =
        activation_named(names[roll(d, 0, COUNT_OF(names) - 1)]);
}

static void draw_mask(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    add_ids(d, with(shape, roll(d, 0, 3), 0), 2);
    add_reader(d, shape,
               &(struct mask_settings){.rank = shape.rank, .hidden_value = roll(d, 0, 1)});
}

static void draw_masked_average(const struct draft *d)
{
    struct shape leading = draw_leading(d);
    int steps = one_in(d, 4) ? 200 : roll(d, 1, 5);
    int width = draw_channels(d);
    add_source(d, with(leading, steps, width));
    add_ids(d, with(leading, steps, 0), 2);
    struct average_settings settings = {.axis = leading.rank, .keeps_axis = roll(d, 0, 1)};
    add_reader(d, with(leading, settings.keeps_axis, width), &settings);
}

static void draw_attention(const struct draft *d)
{
    struct shape leading = draw_leading(d);
    bool has_values = text_equal(d->op, "attention");
    bool several_tiles = one_in(d, 3);
    int queries = several_tiles ? roll(d, 33, 70) : roll(d, 1, 9);
    int keys = several_tiles && one_in(d, 2) ? roll(d, 30, 45) : roll(d, 1, 9);
    int key_width = several_tiles ? roll(d, 1, 2) : draw_width(d);
    int value_width = several_tiles ? 1 : draw_width(d);
    struct attention_settings settings = {.axis = leading.rank, .rate = one_in(d, 3) ? 0.25 : 0};
    settings.additive = one_in(d, 4);
    settings.has_factors = settings.additive && !one_in(d, 3);
    settings.key_heads = settings.additive || several_tiles ? 1 : roll(d, 1, 2);
    settings.heads = settings.key_heads * roll(d, 1, 2);
    settings.gain = 0.5 * roll(d, 1, 2);
    settings.causal = one_in(d, 2);
    settings.reach = one_in(d, 3) ? roll(d, 1, 5) : 0;
    settings.blind_averages = one_in(d, 2);
    add_source(d, with(leading, queries, settings.heads * key_width));
    add_source(d, with(leading, keys, settings.key_heads * key_width));
    if (has_values)
        add_source(d, with(leading, keys, settings.key_heads * value_width));
    if (settings.has_factors)
        add_source(d, with(leading, 1, key_width));
    for (int m = 0, count = one_in(d, 2) ? roll(d, 1, ATTENTION_MAX_MASKS) : 0; m < count; m++) {
        int axes = settings.mask_axes[m] = roll(d, 0, MASK_HEADS | MASK_QUERIES | MASK_KEYS);
        struct shape shape = with(leading, axes & MASK_HEADS ? settings.heads : 1,
                                  axes & MASK_QUERIES ? queries : 1);
        add_ids(d, with(shape, axes & MASK_KEYS ? keys : 1, 0), 4);
    }
    add_reader(d,
               has_values ? with(leading, queries, settings.heads * value_width)
                          : with(with(leading, settings.heads, queries), keys, 0),
               &settings);
}

static void draw_gate_inputs(const struct draft *d)
{
    struct shape leading = draw_leading(d);
    struct gate_inputs_settings settings = {.axis = leading.rank, .rate = 0.25 * roll(d, 0, 2)};
    settings.gates = roll(d, 3, 4);
    settings.cudnn = one_in(d, 2);
    int steps = roll(d, 1, 5);
    int ins = draw_channels(d);
    settings.units = draw_width(d);
    int outs = settings.gates * settings.units;
    add_source(d, with(leading, steps, ins));
    add_reader(d, with(leading, steps, outs), &settings);
    assert_weight_shape(d, (struct shape){2, {ins, outs}});
}

static struct recurrent_settings draw_cell(const struct draft *d)
{
    struct recurrent_settings settings = {.bias = !one_in(d, 4)};
    bool gru = text_equal(d->op, "gru");
    settings.gates = text_equal(d->op, "lstm") ? 4 : 1 + 2 * gru;
    TEXT_SET(settings.activation, one_in(d, 3) ? "softsign" : "tanh");
    TEXT_SET(settings.gate_activation, one_in(d, 3) ? "hard_sigmoid" : "sigmoid");
    settings.rate = one_in(d, 3) ? 0.25 : 0;
    settings.masked = one_in(d, 2);
    settings.zeroes_masked = one_in(d, 2);
    settings.backwards = one_in(d, 2);
    settings.returns_steps = one_in(d, 2);
    settings.flips = settings.returns_steps && one_in(d, 2);
    settings.returns_states = one_in(d, 2);
    settings.cudnn = one_in(d, 4);
    settings.resets_after = gru && (settings.cudnn || one_in(d, 3));
    settings.two_biases = settings.resets_after || settings.cudnn;
    return settings;
}

static void draw_recurrent(const struct draft *d)
{
    bool several_bundles = one_in(d, 6);
    struct shape leading = several_bundles ? (struct shape){1, {35}} : draw_leading(d);
    struct recurrent_settings settings = draw_cell(d);
    int units = several_bundles ? 2 : draw_width(d);
    int steps = roll(d, 1, 4);
    if (!leading.rank && one_in(d, 5)) { /* enough weights for threads to share a sequence */
        units = (int)ceil(sqrt(16384.0 / settings.gates)) + roll(d, 0, 1);
        steps = 2;
        TEXT_SET(settings.gate_activation, "sigmoid"); /* so many sums would meet a kink */
    }
    int states = settings.gates == 4 ? 2 : 1;
    settings.axis = leading.rank;
    add_source(d, with(leading, steps, settings.gates * units));
    if (settings.masked)
        add_ids(d, with(leading, steps, 0), 3);
    for (int given = one_in(d, 2) ? states : 0; given > 0; given--)
        add_source(d, with(leading, units, 0));
    int rows = (settings.returns_steps ? steps : 1) + settings.returns_states * states;
    bool has_rows = settings.returns_steps || settings.returns_states;
    struct unit *unit = add_reader(d, with(leading, has_rows ? rows : 0, units), &settings);
    assert_weight_shape(d, (struct shape){2, {units, settings.gates * units}});
    unit->frozen = one_in(d, 6);
}

const struct op_case sequence_cases[] = {
    {"sequence embedding", "embedding", draw_embedding, reference_embedding, 8},
    {"sequence dense", "dense", draw_dense, reference_dense, 16, {"gemm-rows"}},
    {"sequence dense with an activation", "dense", draw_activated_dense, reference_dense, 8},
    {"sequence mask", "mask", draw_mask, reference_mask, 4},
    {"sequence masked average", "masked_average", draw_masked_average, reference_masked_average, 8},
    {"sequence attention", "attention", draw_attention, reference_attention, 30},
    {"sequence attention scores", "attention_scores", draw_attention, reference_attention, 8},
    {"sequence gate inputs", "gate_inputs", draw_gate_inputs, reference_gate_inputs, 6},
    {"sequence simple rnn", "simple_rnn", draw_recurrent, reference_recurrent, 10},
    {"sequence gru", "gru", draw_recurrent, reference_recurrent, 20},
    {"sequence lstm", "lstm", draw_recurrent, reference_recurrent, 16},
    {0},
};
