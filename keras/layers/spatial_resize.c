/* Layers that pad, crop or resize. */
#include "base/numbers.h"
#include "graph/ops/image.h"
#include "keras/layers/spatial.h"

static struct resample_settings without_margins(const struct keras_call *call)
{
    struct resample_settings settings = {0};
    for (int i = 0; i < spatial_axes(call); i++)
        settings.window.axes[i].size = 1;
    return settings;
}

static bool add(const struct keras_call *call, const char *op,
                const struct resample_settings *settings)
{
    graph_resample(call->graph, op, call->inputs[0], settings);
    return true;
}

/* A number for both ends, or a list of two. */
static bool parse_ends(json_t *value, int ends[2])
{
    value = keras_unwrap(value);
    if (!json_is_array(value))
        return json_whole(value, 0, &ends[0]) && json_whole(value, 0, &ends[1]);
    return json_array_size(value) == 2 && json_whole(json_array_get(value, 0), 0, &ends[0]) &&
           json_whole(json_array_get(value, 1), 0, &ends[1]);
}

static bool read_margins(const struct keras_call *call, const char *op, const char *key, int sign,
                         struct error *err)
{
    struct resample_settings settings = without_margins(call);
    size_t axes = (size_t)spatial_axes(call);
    json_t *margins = keras_unwrap(json_member(call->config, key));
    bool by_axis = json_array_size(margins) == axes;
    for (size_t i = 0; i < axes; i++) {
        int ends[2];
        if ((json_is_array(margins) && axes > 1 && !by_axis) ||
            !parse_ends(by_axis ? json_array_get(margins, i) : margins, ends))
            return error_input(err, "'%s' must be a whole number, or give one or two for each axis",
                               key);
        settings.window.axes[i].before = sign * ends[0];
        settings.window.axes[i].after = sign * ends[1];
    }
    return add(call, op, &settings);
}

static bool read_padding(const struct keras_call *call, struct error *err)
{
    return read_margins(call, "pad", "padding", 1, err);
}

static bool read_cropping(const struct keras_call *call, struct error *err)
{
    return read_margins(call, "crop", "cropping", -1, err);
}

static bool read_interpolation(const struct keras_call *call, struct resample_settings *settings,
                               struct error *err)
{
    static const char *const methods[] = {"bilinear",      "nearest",  "bicubic",
                                          "lanczos3",      "lanczos5", "gaussian",
                                          "mitchellcubic", "area",     NULL};
    const char *method = NULL;
    if (!setting_read_choice(call->config, "interpolation", methods, &method, err))
        return false;
    if (!text_equal(method, "nearest"))
        TEXT_SET(settings->interpolation, method);
    return true;
}

static bool read_up_sampling(const struct keras_call *call, struct error *err)
{
    struct resample_settings settings = without_margins(call);
    int factors[] = {2, 2, 2};
    bool ok =
        spatial_read_axes(call, "size", 1, factors, err) &&
        (!json_member(call->config, "interpolation") || read_interpolation(call, &settings, err));
    for (int i = 0; ok && i < spatial_axes(call); i++)
        ok = op_set_length(&settings.sides[i],
                           (int64_t)call->shape.dims[call->step_axes + i] * factors[i], err);
    return ok && add(call, "resize", &settings);
}

static bool read_sides(const struct keras_call *call, struct resample_settings *settings,
                       struct error *err)
{
    *settings = without_margins(call);
    return setting_read_size(call->config, "height", &settings->sides[0], err) &&
           setting_read_size(call->config, "width", &settings->sides[1], err);
}

/* Crops or pads the input about its centre, to the proportions of the output. */
static void match_aspect(const struct keras_call *call, struct resample_settings *settings,
                         bool pads)
{
    const int *in = call->shape.dims + call->step_axes;
    const int *out = settings->sides;
    for (int i = 0; i < 2; i++) {
        int wanted = (int)MIN((int64_t)in[1 - i] * out[i] / out[1 - i], 1 << 30);
        int change = (pads ? MAX(wanted, in[i]) : MAX(MIN(wanted, in[i]), 1)) - in[i];
        settings->window.axes[i].before = change / 2;
        /* Keras pads both ends by the same. */
        settings->window.axes[i].after = pads ? change / 2 : change - change / 2;
    }
}

static bool read_resizing(const struct keras_call *call, struct error *err)
{
    struct resample_settings settings;
    bool crops = false;
    bool pads = false;
    double fill = 0;
    if (!read_sides(call, &settings, err) || !read_interpolation(call, &settings, err) ||
        !json_read_flag(call->config, "antialias", &settings.antialias, err) ||
        !json_read_flag(call->config, "crop_to_aspect_ratio", &crops, err) ||
        !json_read_flag(call->config, "pad_to_aspect_ratio", &pads, err) ||
        !json_read_real(call->config, "fill_value", &fill, err))
        return false;
    if (pads && crops)
        return error_input(err, "it cannot both crop and pad to the aspect ratio");
    if (pads &&
        (fill != 0 || !text_equal(json_text(call->config, "fill_mode", "constant"), "constant")))
        return error_input(err, "it can pad only with fill_mode 'constant' and fill_value 0");
    if (crops || pads)
        match_aspect(call, &settings, pads);
    return add(call, "resize", &settings);
}

/* What both cropping layers do to an image that is too small, and RandomCrop to any at inference.
 */
static void resize_centre(const struct keras_call *call, struct resample_settings *settings)
{
    TEXT_SET(settings->interpolation, "bilinear");
    match_aspect(call, settings, false);
}

static bool read_center_crop(const struct keras_call *call, struct error *err)
{
    struct resample_settings settings;
    if (!read_sides(call, &settings, err))
        return false;
    const int *in = call->shape.dims + call->step_axes;
    if (settings.sides[0] > in[0] || settings.sides[1] > in[1]) {
        resize_centre(call, &settings);
        return add(call, "resize", &settings);
    }
    for (int i = 0; i < 2; i++) {
        int change = settings.sides[i] - in[i];
        settings.window.axes[i].before = change / 2;
        settings.window.axes[i].after = change - change / 2;
    }
    return add(call, "crop", &settings);
}

/* Unless both sides are longer than the crop's, Keras 3 draws nothing. It cuts from the corner of
 * the central part of the crop's proportions, and resizes what falls short. */
static bool read_random_crop(const struct keras_call *call, struct error *err)
{
    struct resample_settings settings;
    if (!read_sides(call, &settings, err))
        return false;
    resize_centre(call, &settings);
    const int *in = call->shape.dims + call->step_axes;
    const int *out = settings.sides;
    int spare = MIN(in[0] - out[0], in[1] - out[1]);
    settings.shared_batch = !call->legacy && spare > 0;
    if (call->legacy || spare > 0) {
        graph_resample(call->graph, spare >= 0 ? "random_crop" : "resize", call->inputs[0],
                       &settings);
        spatial_find_twin(call);
        return true;
    }
    for (int i = 0; i < 2; i++)
        settings.window.axes[i].after = MIN(out[i] - settings.window.axes[i].before - in[i], 0);
    return add(call, "resize", &settings);
}

#define RESIZING                                                                                   \
    "height width interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode "     \
    "fill_value"

const struct keras_class spatial_resize_classes[] = {
    CLASS("ZeroPadding1D", padding, NULL, 1, "padding"),
    CLASS("ZeroPadding2D", padding, NULL, 2, "padding"),
    CLASS("ZeroPadding3D", padding, NULL, 3, "padding"),
    CLASS("Cropping1D", cropping, NULL, 1, "cropping"),
    CLASS("Cropping2D", cropping, NULL, 2, "cropping"),
    CLASS("Cropping3D", cropping, NULL, 3, "cropping"),
    CLASS("UpSampling1D", up_sampling, NULL, 1, "size"),
    CLASS("UpSampling2D", up_sampling, NULL, 2, "size interpolation"),
    CLASS("UpSampling3D", up_sampling, NULL, 3, "size"),
    CLASS("Resizing", resizing, NULL, 2, RESIZING),
    CLASS("CenterCrop", center_crop, NULL, 2, "height width"),
    CLASS("RandomCrop", random_crop, NULL, 2, "height width"),
    {0},
};
