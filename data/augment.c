#include "data/augment.h"

#include "base/numbers.h"
#include "base/random.h"

#include <string.h>

/* The first input with channels, or else the first without. */
static bool find_lead(const struct dataset_request *request, struct picture *lead)
{
    for (int rank = 3; rank >= 2; rank--)
        for (int p = 0; p < request->input_count; p++)
            if (request->ports[p].dims.rank == rank && port_picture(&request->ports[p], lead))
                return true;
    return false;
}

bool augment_find_pictures(const struct dataset_request *request, struct picture *pictures,
                           struct error *err)
{
    const char *option = request->options.flip ? "--flip" : "--shift";
    struct picture lead;
    if (!find_lead(request, &lead))
        return error_input(err, "%s moves images, and no input of the model is one; leave it out",
                           option);
    if (request->options.shift >= MIN(lead.height, lead.width))
        return error_input(err, "--shift %d would move a %dx%d image out of sight; shift it less",
                           request->options.shift, lead.height, lead.width);
    for (int p = 0; p < request->port_count; p++) {
        struct data_port port = request->ports[p];
        struct picture picture;
        port.channels_first |= port.is_target && lead.planar;
        if (!port_picture(&port, &picture))
            continue;
        bool same_size = picture.height == lead.height && picture.width == lead.width;
        bool only_flips = port.dims.rank == 3 && picture.width > 1 && !request->options.shift;
        if (same_size || only_flips)
            pictures[p] = picture;
        else if (port.dims.rank == 3 && picture.height * picture.width > 1)
            return error_input(err,
                               "%s cannot move a %dx%d input and a %dx%d %s alike; leave it out",
                               request->options.shift ? "--shift" : option, lead.height, lead.width,
                               picture.height, picture.width, port.is_target ? "target" : "input");
    }
    return true;
}

struct move augment_draw(const struct dataset_request *request, int64_t epoch, int64_t sample)
{
    uint64_t key = random_key(request->seed, RANDOM_AUGMENT, (uint64_t)epoch);
    key = random_bits(key, (uint64_t)sample);
    int shift = request->options.shift;
    uint64_t choices = 2 * (uint64_t)shift + 1;
    return (struct move){request->options.flip && random_bits(key, 0) % 2,
                         (int)(random_bits(key, 1) % choices) - shift,
                         (int)(random_bits(key, 2) % choices) - shift};
}

static size_t clamped(int index, int size)
{
    return (size_t)MIN(MAX(index, 0), size - 1);
}

void augment_apply(const struct picture *picture, struct move move, const float *from, float *to)
{
    int planes = picture->planar ? picture->channels : 1;
    size_t depth = picture->planar ? 1 : (size_t)picture->channels;
    size_t width = (size_t)picture->width;
    for (int plane = 0; plane < planes; plane++, from += (size_t)picture->height * width * depth) {
        for (int y = 0; y < picture->height; y++) {
            const float *row = from + clamped(y - move.down, picture->height) * width * depth;
            for (int x = 0; x < picture->width; x++) {
                size_t column = clamped(x - move.right, picture->width);
                const float *pixel = row + (move.flip ? width - 1 - column : column) * depth;
                for (size_t c = 0; c < depth; c++)
                    *to++ = pixel[c];
            }
        }
    }
}
