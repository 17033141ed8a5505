#include "graph/ops/image.h"

#include "base/numbers.h"
#include "graph/size_limits.h"

#include <math.h>

#define RESAMPLE(member) FIELD(struct resample_settings, member)
#define AUGMENT(member) FIELD(struct augment_settings, member)
#define MARGINS WINDOW_FIELD(size), WINDOW_FIELD(before), WINDOW_FIELD(after)
#define DRAWS                                                                                      \
    FIELD_EACH("low", struct augment_settings, draws, .low),                                       \
        FIELD_EACH("high", struct augment_settings, draws, .high)
#define RESIZING                                                                                   \
    MARGINS, FIELD_LIST(struct resample_settings, sides), RESAMPLE(interpolation),                 \
        RESAMPLE(antialias)

static const struct field margin_fields[] = {MARGINS, {0}};
static const struct field resize_fields[] = {RESIZING, {0}};
static const struct field crop_fields[] = {
    RESIZING, RESAMPLE(shared_batch), RESAMPLE(always), RESAMPLE(twins), {0}};
static const struct field flip_fields[] = {
    DRAWS, AUGMENT(keeps_aspect), AUGMENT(always), AUGMENT(twins), {0}};
static const struct field warp_fields[] = {DRAWS,
                                           AUGMENT(keeps_aspect),
                                           AUGMENT(interpolation),
                                           AUGMENT(fill_mode),
                                           AUGMENT(fill_value),
                                           AUGMENT(always),
                                           AUGMENT(twins),
                                           {0}};
static const struct field tone_fields[] = {DRAWS,
                                           FIELD_AS("least", struct augment_settings, clip.low),
                                           FIELD_AS("most", struct augment_settings, clip.high),
                                           AUGMENT(always),
                                           AUGMENT(twins),
                                           {0}};

static bool infer_margins(struct op_shapes *shapes, struct error *err)
{
    const struct window *window = shapes->settings;
    if (!window_check_axes(window, shapes->in, err))
        return false;
    int *sides = window_sides(window, shapes->out);
    for (int i = 0; i < window_axis_count(window); i++) {
        const struct window_axis *axis = &window->axes[i];
        int64_t side = (int64_t)sides[i] + axis->before + axis->after;
        if (axis->size != 1)
            return error_input(err, "'size' must be 1 on each axis");
        if (side <= 0 || (int64_t)sides[i] + MIN(axis->before, axis->after) <= 0)
            return error_input(err, "it leaves nothing of its %s input",
                               shape_text(shapes->in).text);
        if (!op_set_length(&sides[i], side, err))
            return false;
    }
    return true;
}

static bool infer_pad(struct op_shapes *shapes, struct error *err)
{
    const struct window *window = shapes->settings;
    for (int i = 0; i < WINDOW_MAX_AXES; i++)
        if (MIN(window->axes[i].before, window->axes[i].after) < 0)
            return error_input(err, "'before' and 'after' must not be negative");
    return infer_margins(shapes, err);
}

static bool infer_resize(struct op_shapes *shapes, struct error *err)
{
    static const char methods[] = "bilinear bicubic lanczos3 lanczos5 gaussian mitchellcubic area";
    const struct resample_settings *resize = shapes->settings;
    if (*resize->interpolation && !text_has_word(methods, resize->interpolation))
        return error_input(err, "'interpolation' must be empty, or one of: %s", methods);
    if (!infer_margins(shapes, err) ||
        !shape_check_derived("padded input", shapes->out, shapes->in, err))
        return false;
    for (int i = 0; i < window_axis_count(&resize->window); i++)
        window_sides(&resize->window, shapes->out)[i] = resize->sides[i];
    return true;
}

static bool infer_random_crop(struct op_shapes *shapes, struct error *err)
{
    const struct resample_settings *crop = shapes->settings;
    if (!infer_resize(shapes, err))
        return false;
    const int *sides = window_sides(&crop->window, shapes->in);
    return (window_axis_count(&crop->window) == 2 && crop->sides[0] <= sides[0] &&
            crop->sides[1] <= sides[1]) ||
           error_input(err, "it needs a height and a width within its input's");
}

static bool infer_augment(struct op_shapes *shapes, struct error *err)
{
    /* Far beyond what makes sense, and small enough for sums of pixel positions. */
    const double limit = 2e9;
    const struct augment_settings *augment = shapes->settings;
    for (int i = 0; i < 2; i++)
        if (!(fabs(augment->draws[i].low) + fabs(augment->draws[i].high) < limit))
            return error_input(err, "'low' and 'high' must be of a size below %g", limit);
    return op_check_axis(2, shapes->in->rank, err);
}

static bool infer_warp(struct op_shapes *shapes, struct error *err)
{
    const struct augment_settings *warp = shapes->settings;
    if (!text_has_word("reflect wrap constant nearest", warp->fill_mode))
        return error_input(err, "'fill_mode' must be reflect, wrap, constant or nearest");
    if (*warp->interpolation && !text_equal(warp->interpolation, "bilinear"))
        return error_input(err, "'interpolation' must be empty or bilinear");
    return infer_augment(shapes, err);
}

int *unit_twins(const struct unit *unit)
{
    const struct field *fields = unit->op->fields;
    if (fields == crop_fields)
        return &((struct resample_settings *)unit->settings)->twins;
    bool augments = fields == flip_fields || fields == warp_fields || fields == tone_fields;
    return augments ? &((struct augment_settings *)unit->settings)->twins : NULL;
}

#define RESAMPLING(rule, fields) OP_INPUTS(1, 1), rule, OP_SETTINGS(resample_settings, fields)
#define AUGMENTING(rule, fields) OP_INPUTS(1, 1), rule, OP_SETTINGS(augment_settings, fields)

const struct op image_ops[] = {
    {"pad", RESAMPLING(infer_pad, margin_fields)},
    {"crop", RESAMPLING(infer_margins, margin_fields)},
    {"resize", RESAMPLING(infer_resize, resize_fields)},
    {"random_crop", RESAMPLING(infer_random_crop, crop_fields)},
    {"random_flip", AUGMENTING(infer_augment, flip_fields)},
    {"random_translation", AUGMENTING(infer_warp, warp_fields)},
    {"random_rotation", AUGMENTING(infer_warp, warp_fields)},
    {"random_zoom", AUGMENTING(infer_warp, warp_fields)},
    {"random_contrast", AUGMENTING(infer_augment, tone_fields), .keeps_inputs = true},
    {"random_brightness", AUGMENTING(infer_augment, tone_fields), .keeps_inputs = true},
    {0},
};
