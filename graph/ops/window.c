#include "graph/ops/window.h"

#include "base/numbers.h"
#include "graph/size_limits.h"

enum { MAX_REACH = 1 << 20 };

int window_axis_count(const struct window *window)
{
    int count = 0;
    while (count < WINDOW_MAX_AXES && window->axes[count].size)
        count++;
    return count;
}

void window_pad_evenly(struct window_axis *axis, int side, int outputs)
{
    int64_t padding = ((int64_t)outputs - 1) * axis->stride + window_reach(axis) - side;
    padding = MIN(MAX(padding, 0), INT_MAX);
    axis->before = (int)(padding / 2);
    axis->after = (int)(padding - padding / 2);
}

bool window_check_axes(const struct window *window, const struct shape *in, struct error *err)
{
    int count = window_axis_count(window);
    return (count > 0 && count < in->rank) ||
           error_input(err, "a window of %s does not suit its %s input",
                       text_count(count, "axis", "axes").text, shape_text(in).text);
}

/* Zero where it does not fit. Kernels count on padding that is narrower than the window. */
static int64_t places_along(const struct window_axis *axis, int side)
{
    int64_t reach = window_reach(axis);
    int64_t padded = (int64_t)side + axis->before + axis->after;
    if (MIN(axis->size, MIN(axis->stride, axis->dilation)) < 1 ||
        MIN(axis->before, axis->after) < 0 || MAX(axis->before, axis->after) >= reach ||
        reach > MIN(padded, MAX(MAX_REACH, side)) || padded > INT_MAX)
        return 0;
    return (padded - reach) / axis->stride + 1;
}

bool window_infer(const struct window *window, const struct shape *in, struct shape *out,
                  struct error *err)
{
    if (!window_check_axes(window, in, err))
        return false;
    *out = *in;
    struct shape size = {.rank = window_axis_count(window)};
    int *sides = window_sides(window, out);
    bool fits = true;
    for (int i = 0; i < size.rank; i++) {
        size.dims[i] = window->axes[i].size;
        sides[i] = (int)places_along(&window->axes[i], sides[i]);
        fits &= sides[i] > 0;
    }
    return shape_check_derived("window", &size, in, err) &&
           (fits || error_input(err, "its %s window does not fit its %s input",
                                shape_text(&size).text, shape_text(in).text));
}
