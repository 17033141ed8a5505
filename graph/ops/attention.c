#include "graph/ops/attention.h"

#define OWN(member) FIELD(struct attention_settings, member)

static const struct field fields[] = {OWN(axis),
                                      OWN(rate),
                                      OWN(heads),
                                      OWN(key_heads),
                                      OWN(gain),
                                      OWN(additive),
                                      OWN(has_factors),
                                      OWN(causal),
                                      OWN(reach),
                                      FIELD_LIST(struct attention_settings, mask_axes),
                                      OWN(blind_averages),
                                      OWN(drops_heads),
                                      OWN(slab_heads),
                                      OWN(always),
                                      {0}};

struct shape attention_pair_shape(const struct attention_settings *settings,
                                  const struct shape *queries, const struct shape *keys, int axes)
{
    static const int ones[SHAPE_MAX_RANK] = {1, 1, 1, 1, 1};
    int first = settings->axis;
    struct shape shape = {0};
    shape_extend(&shape, queries->dims, first);
    shape_extend(&shape, axes & MASK_HEADS ? &settings->heads : ones, !settings->drops_heads);
    shape_extend(&shape, axes & MASK_QUERIES ? queries->dims + first : ones,
                 queries->rank - 1 - first);
    shape_extend(&shape, axes & MASK_KEYS ? keys->dims + first : ones, keys->rank - 1 - first);
    return shape;
}

static bool check_queries_and_keys(const struct op_shapes *shapes, struct error *err)
{
    const struct attention_settings *own = shapes->settings;
    const struct shape *queries = &shapes->in[0];
    const struct shape *keys = &shapes->in[1];
    if (own->axis < 0 || own->axis > queries->rank - 2 || keys->rank != queries->rank)
        return error_input(err, "it needs sequences as queries and keys, and gets %s and %s",
                           shape_text(queries).text, shape_text(keys).text);
    for (int axis = 0; axis < own->axis; axis++)
        if (queries->dims[axis] != keys->dims[axis])
            return error_input(
                err, "its queries and keys differ along an axis that it does not attend over");
    if (own->key_heads < 1 || own->heads < 1 || own->heads % own->key_heads || own->reach < 0 ||
        (own->drops_heads && own->heads > 1) || (own->has_factors && !own->additive))
        return error_input(err, "its heads must be a multiple of its key heads, and suit its "
                                "other settings");
    int channels = shape_channels(queries);
    if (channels % own->heads || channels / own->heads * own->key_heads != shape_channels(keys))
        return error_input(err, "its queries have %d channels and its keys %d", channels,
                           shape_channels(keys));
    return op_check_rate(own->rate, err);
}

/* The inputs from `next` on: any factors, and the masks. */
static bool check_others(const struct op_shapes *shapes, int next, struct error *err)
{
    const struct attention_settings *own = shapes->settings;
    const struct shape *in = shapes->in;
    struct shape leading = shape_pick(in, shape_axes(0, own->axis), false);
    double sequences = (double)shape_elements(&leading);
    int masks = shapes->input_count - next - own->has_factors;
    int width = shape_channels(in) / own->heads;
    bool fits = masks >= 0 && masks <= ATTENTION_MAX_MASKS &&
                (!own->has_factors || (double)shape_elements(&in[next++]) == sequences * width);
    for (int m = 0; fits && m < masks; m++) {
        int axes = own->mask_axes[m];
        double values = sequences * (axes & MASK_HEADS ? own->heads : 1) *
                        (axes & MASK_QUERIES ? (double)shape_pixels(&in[0]) / sequences : 1) *
                        (axes & MASK_KEYS ? (double)shape_pixels(&in[1]) / sequences : 1);
        fits = (double)shape_elements(&in[next + m]) == values;
    }
    return fits || error_input(err, "its factors or masks do not fit its queries and keys");
}

static bool infer_attention(struct op_shapes *shapes, struct error *err)
{
    const struct attention_settings *own = shapes->settings;
    const struct shape *in = shapes->in;
    if (!check_queries_and_keys(shapes, err) || !check_others(shapes, 3, err))
        return false;
    struct shape like_keys = in[1];
    int channels = like_keys.dims[in->rank - 1] = shape_channels(&in[2]);
    if (!shape_equal(&like_keys, &in[2]) || channels % own->key_heads)
        return error_input(err,
                           "its keys are %s and its values %s, which may differ only in channels",
                           shape_text(&in[1]).text, shape_text(&in[2]).text);
    return op_set_length(&shapes->out->dims[in->rank - 1],
                         (int64_t)channels / own->key_heads * own->heads, err);
}

static bool infer_scores(struct op_shapes *shapes, struct error *err)
{
    if (!check_queries_and_keys(shapes, err) || !check_others(shapes, 2, err))
        return false;
    shapes->out[0] =
        attention_pair_shape(shapes->settings, &shapes->in[0], &shapes->in[1], MASK_ALL_AXES);
    return shapes->out->dims[0] > 0 ||
           error_input(err, "its scores would have more than %d dimensions", SHAPE_MAX_RANK);
}

const struct op attention_ops[] = {
    {"attention", OP_INPUTS(3, 4 + ATTENTION_MAX_MASKS), infer_attention,
     OP_SETTINGS(attention_settings, fields), .keeps_inputs = true},
    {"attention_scores", OP_INPUTS(2, 3 + ATTENTION_MAX_MASKS), infer_scores,
     OP_SETTINGS(attention_settings, fields), .keeps_inputs = true},
    {0},
};
