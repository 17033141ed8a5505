#include "data/images/image.h"

#include "base/heap.h"
#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const size_t most_pixels = (size_t)1 << 27;

bool image_has_ending(const char *name)
{
    static const char *const endings[] = {".bmp", ".gif", ".jpeg", ".jpg", ".png"};
    const char *dot = strrchr(name, '.');
    for (int i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcasecmp(dot, endings[i]) == 0)
            return true;
    return false;
}

bool image_decode(const uint8_t *bytes, size_t size, struct bitmap *bitmap, struct error *err)
{
    static const struct {
        const char *magic;
        bool (*decode)(const uint8_t *bytes, size_t size, struct bitmap *bitmap, struct error *err);
    } decoders[] = {{"\xff\xd8\xff", image_decode_jpeg},
                    {"\x89PNG", image_decode_png},
                    {"BM", image_decode_bmp},
                    {"GIF8", image_decode_gif}};
    bitmap->pixels = NULL;
    for (int i = 0; i < COUNT_OF(decoders); i++) {
        size_t length = strlen(decoders[i].magic);
        if (size >= length && memcmp(bytes, decoders[i].magic, length) == 0)
            return decoders[i].decode(bytes, size, bitmap, err);
    }
    if (size >= 12 && memcmp(bytes + 8, "WEBP", 4) == 0)
        return error_input(err, "it is a WebP image, whatever its name says");
    return error_input(err, "it is %s", size ? "not a JPEG, PNG, BMP or GIF image" : "empty");
}

bool bitmap_create(struct bitmap *bitmap, size_t height, size_t width, struct error *err)
{
    if (height == 0 || width == 0 || height > most_pixels / width)
        return error_input(err, "it has %zux%zu pixels, and the limit is from 1 to %zu", width,
                           height, most_pixels);
    bitmap->height = height;
    bitmap->width = width;
    bitmap->pixels = calloc(height * width, (size_t)bitmap->channels);
    return bitmap->pixels ||
           error_failed(err, "its %zux%zu pixels do not fit in memory", width, height);
}

void bitmap_set(const struct bitmap *bitmap, size_t y, size_t x, const uint8_t rgba[4])
{
    uint8_t *pixel = bitmap->pixels + (y * bitmap->width + x) * (size_t)bitmap->channels;
    if (bitmap->channels == 1)
        *pixel = (uint8_t)((299 * rgba[0] + 587 * rgba[1] + 114 * rgba[2] + 500) / 1000);
    else
        memcpy(pixel, rgba, (size_t)bitmap->channels);
}

/* The two source pixels around an output pixel's centre, and the second one's weight. */
struct between {
    size_t low, high;
    float weight;
};

static struct between locate(int index, float scale, size_t size)
{
    float at = ((float)index + 0.5F) * scale - 0.5F;
    float below = floorf(at);
    size_t low = MIN((size_t)MAX(below, 0), size - 1);
    return (struct between){low, MIN((size_t)MAX(ceilf(at), 0), size - 1), at - below};
}

static float blend(float low, float high, float weight)
{
    return low + (high - low) * weight;
}

void image_resize(const struct bitmap *bitmap, const struct picture *picture, float divisor,
                  float *values)
{
    size_t channels = (size_t)picture->channels;
    size_t width = (size_t)picture->width;
    size_t pixel_step = picture->planar ? 1 : channels;
    size_t channel_step = picture->planar ? (size_t)picture->height * width : 1;
    float scale_y = (float)bitmap->height / (float)picture->height;
    float scale_x = (float)bitmap->width / (float)picture->width;

    /* In strips, so that each column is located once without any allocation. */
    struct between columns[256];
    for (size_t first = 0; first < width; first += COUNT_OF(columns)) {
        size_t count = MIN(width - first, (size_t)COUNT_OF(columns));
        for (size_t x = 0; x < count; x++)
            columns[x] = locate((int)(first + x), scale_x, bitmap->width);
        for (int y = 0; y < picture->height; y++) {
            struct between row = locate(y, scale_y, bitmap->height);
            const uint8_t *top = bitmap->pixels + row.low * bitmap->width * channels;
            const uint8_t *bottom = bitmap->pixels + row.high * bitmap->width * channels;
            float *to = values + ((size_t)y * width + first) * pixel_step;
            for (size_t x = 0; x < count; x++, to += pixel_step) {
                size_t left = columns[x].low * channels;
                size_t right = columns[x].high * channels;
                for (size_t c = 0; c < channels; c++) {
                    float upper = blend(top[left + c], top[right + c], columns[x].weight);
                    float lower = blend(bottom[left + c], bottom[right + c], columns[x].weight);
                    to[c * channel_step] = blend(upper, lower, row.weight) / divisor;
                }
            }
        }
    }
}
