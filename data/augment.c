#include "data/augment.h"

#include "base/numbers.h"
#include "base/random.h"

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
    const char *move = request->options.shift ? "shifting" : "flipping";
    struct picture lead;
    if (!find_lead(request, &lead))
        return error_input_coded(err, "cannot_augment",
                                 "%s moves images, and no input of the model is one", move);
    if (request->options.shift >= MIN(lead.height, lead.width))
        return error_input_coded(err, "shift_too_far",
                                 "a shift of %d would move a %dx%d image out of sight",
                                 request->options.shift, lead.height, lead.width);
    for (int p = 0; p < request->port_count; p++) {
        struct data_port port = request->ports[p];
        struct picture picture;
        port.channels_first |= port.is_target && lead.planar;
        if (port.is_weight || port.unused || !port_picture(&port, &picture))
            continue;
        bool same_size = picture.height == lead.height && picture.width == lead.width;
        bool only_flips = port.dims.rank == 3 && picture.width > 1 && !request->options.shift;
        if (same_size || only_flips)
            pictures[p] = picture;
        else if (port.dims.rank == 3 && picture.height * picture.width > 1)
            return error_input_coded(err, "cannot_augment",
                                     "%s cannot move a %dx%d input and a %dx%d %s alike", move,
                                     lead.height, lead.width, picture.height, picture.width,
                                     port.is_target ? "target" : "input");
    }
    return true;
}

struct pixel_move augment_draw(const struct dataset_request *request, int64_t epoch, int64_t sample)
{
    uint64_t key = random_key(request->seed, RANDOM_AUGMENT, (uint64_t)epoch);
    key = random_bits(key, (uint64_t)sample);
    int shift = request->options.shift;
    uint64_t choices = 2 * (uint64_t)shift + 1;
    return (struct pixel_move){.flip = {false, request->options.flip && random_bits(key, 0) % 2},
                               .shift = {(int)(random_bits(key, 1) % choices) - shift,
                                         (int)(random_bits(key, 2) % choices) - shift}};
}

void augment_apply(const struct picture *picture, struct pixel_move move, const float *from,
                   float *to)
{
    size_t planes = picture->planar ? (size_t)picture->channels : 1;
    size_t depth = (size_t)picture->channels / planes;
    size_t floats = (size_t)picture->height * (size_t)picture->width * depth;
    for (size_t at = 0; at < planes * floats; at += floats)
        pixels_move((int[]){picture->height, picture->width}, depth, move, from + at, to + at);
}
