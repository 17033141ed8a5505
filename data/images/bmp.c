/* Uncompressed Windows bitmaps: a palette for 1, 4 or 8 bits a pixel, or BGR in 24 or 32. */
#include "data/images/image.h"

#include <stdlib.h>
#include <string.h>

enum { FILE_HEADER_BYTES = 14, HEADER_BYTES = 54, PLAIN = 0, BIT_FIELDS = 3 };

struct header {
    size_t pixels_at, palette_at, colours;
    size_t height, width, row_bytes;
    unsigned bits;
    bool top_down;
};

static uint32_t word_at(const uint8_t *bytes)
{
    return (uint32_t)bytes[3] << 24 | (uint32_t)(bytes[2] << 16 | bytes[1] << 8 | bytes[0]);
}

static bool has_usual_masks(const uint8_t *bytes, size_t size)
{
    static const uint8_t masks[] = {0, 0, 255, 0, 0, 255, 0, 0, 255, 0, 0, 0};
    return size >= HEADER_BYTES + sizeof masks &&
           memcmp(bytes + HEADER_BYTES, masks, sizeof masks) == 0;
}

static bool read_header(const uint8_t *bytes, size_t size, struct header *header, struct error *err)
{
    if (size < HEADER_BYTES)
        return error_input(err, "the file is cut off");
    int32_t height = (int32_t)word_at(bytes + 22);
    unsigned bits = word_at(bytes + 28) & 0xffff;
    *header = (struct header){.pixels_at = word_at(bytes + 10),
                              .palette_at = FILE_HEADER_BYTES + (size_t)word_at(bytes + 14),
                              .height = (size_t)llabs(height),
                              .width = word_at(bytes + 18),
                              .bits = bits,
                              .top_down = height < 0};
    header->row_bytes = (header->width * bits + 31) / 32 * 4;
    uint32_t compression = word_at(bytes + 30);
    bool plain = compression == PLAIN ||
                 (compression == BIT_FIELDS && bits == 32 && has_usual_masks(bytes, size));
    if (!plain || header->palette_at < HEADER_BYTES ||
        (bits != 1 && bits != 4 && bits != 8 && bits != 24 && bits != 32))
        return error_input(err, "it is not a plain BMP image of 1, 4, 8, 24 or 32 bits a pixel");
    if (header->pixels_at > size || header->palette_at > header->pixels_at ||
        (header->row_bytes && header->height > (size - header->pixels_at) / header->row_bytes))
        return error_input(err, "the file is cut off");
    header->colours = (header->pixels_at - header->palette_at) / 4;
    return true;
}

static void read_pixel(const uint8_t *bytes, const struct header *header, const uint8_t *row,
                       size_t x, uint8_t rgba[4])
{
    unsigned bits = header->bits;
    const uint8_t *bgr = row + x * bits / 8;
    rgba[3] = bits == 32 ? bgr[3] : 255;
    if (bits <= 8) {
        unsigned index = (unsigned)*bgr >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
        if (index >= header->colours) {
            memset(rgba, (int)index, 3);
            return;
        }
        bgr = bytes + header->palette_at + 4 * (size_t)index;
    }
    for (int c = 0; c < 3; c++)
        rgba[c] = bgr[2 - c];
}

bool image_decode_bmp(const uint8_t *bytes, size_t size, struct bitmap *bitmap, struct error *err)
{
    struct header header;
    if (!read_header(bytes, size, &header, err) ||
        !bitmap_create(bitmap, header.height, header.width, err))
        return false;
    for (size_t y = 0; y < header.height; y++) {
        size_t stored = header.top_down ? y : header.height - 1 - y;
        for (size_t x = 0; x < header.width; x++) {
            uint8_t rgba[4];
            read_pixel(bytes, &header, bytes + header.pixels_at + stored * header.row_bytes, x,
                       rgba);
            bitmap_set(bitmap, y, x, rgba);
        }
    }
    return true;
}
