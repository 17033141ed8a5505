#include "data/images/image.h"

#include <setjmp.h>
#include <stdio.h>

/* These two need the headers above, and this order. */
#include <jpeglib.h>

#include <jerror.h>

/* Each scan of a progressive file visits the whole image, however few bytes it takes. */
enum { MOST_SCANS = 256 };

/* A block of 64 pixels takes a bit at least. libjpeg would invent what a header only claims. */
static const size_t most_pixels_a_byte = 1024;

struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, since libjpeg's callbacks get its address */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    struct error *err;
};

static void fail(j_common_ptr jpeg)
{
    struct decoder *decoder = (struct decoder *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    error_set(decoder->err, STATUS_BAD_INPUT, "%s", message);
    longjmp(decoder->escape, 1);
}

/* Like TensorFlow, refuses a file that is cut off, and takes what libjpeg makes of other flaws. */
static void warn(j_common_ptr jpeg, int level)
{
    if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF)
        fail(jpeg);
}

static void count_scans(j_common_ptr jpeg)
{
    struct decoder *decoder = (struct decoder *)jpeg;
    if (decoder->jpeg.input_scan_number <= MOST_SCANS)
        return;
    error_set(decoder->err, STATUS_BAD_INPUT, "it has more than %d progressive scans", MOST_SCANS);
    longjmp(decoder->escape, 1);
}

/* Adobe's files hold the inverse of each ink. */
static void put_row(const struct jpeg_decompress_struct *jpeg, const uint8_t *row, size_t y,
                    const struct bitmap *bitmap)
{
    bool inks = jpeg->out_color_space == JCS_CMYK;
    int invert = jpeg->saw_Adobe_marker ? 0 : 255;
    for (size_t x = 0; x < bitmap->width; x++, row += jpeg->output_components) {
        uint8_t rgba[4] = {0, 0, 0, 255};
        for (int c = 0; c < 3; c++)
            rgba[c] = (uint8_t)(inks ? (row[c] ^ invert) * (row[3] ^ invert) / 255 : row[c]);
        bitmap_set(bitmap, y, x, rgba);
    }
}

static bool read_pixels(struct jpeg_decompress_struct *jpeg, struct bitmap *bitmap,
                        struct error *err)
{
    size_t size = jpeg->src->bytes_in_buffer;
    jpeg_read_header(jpeg, TRUE);
    if ((size_t)jpeg->image_height * jpeg->image_width > size * most_pixels_a_byte)
        return error_input(err, "the file is too short for its %ux%u pixels", jpeg->image_width,
                           jpeg->image_height);
    if (!bitmap_create(bitmap, jpeg->image_height, jpeg->image_width, err))
        return false;
    bool inks = jpeg->jpeg_color_space == JCS_CMYK || jpeg->jpeg_color_space == JCS_YCCK;
    jpeg->out_color_space = inks ? JCS_CMYK : bitmap->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg->dct_method = JDCT_IFAST; /* TensorFlow's choice, where libjpeg's is JDCT_ISLOW */
    jpeg_start_decompress(jpeg);

    JSAMPARRAY spare = NULL;
    if (inks || bitmap->channels == 4)
        spare = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    for (size_t y = 0; y < bitmap->height; y++) {
        JSAMPROW row =
            spare ? *spare : bitmap->pixels + y * bitmap->width * (size_t)bitmap->channels;
        jpeg_read_scanlines(jpeg, &row, 1);
        if (spare)
            put_row(jpeg, row, y, bitmap);
    }
    return true;
}

/* Apart from its caller, whose variables a longjmp would leave undefined. */
static bool decode(struct decoder *decoder, const uint8_t *bytes, size_t size,
                   struct bitmap *bitmap)
{
    if (setjmp(decoder->escape))
        return false;
    jpeg_create_decompress(&decoder->jpeg);
    decoder->jpeg.progress = &decoder->progress;
    jpeg_mem_src(&decoder->jpeg, bytes, size);
    return read_pixels(&decoder->jpeg, bitmap, decoder->err);
}

bool image_decode_jpeg(const uint8_t *bytes, size_t size, struct bitmap *bitmap, struct error *err)
{
    struct decoder decoder = {.progress = {count_scans}, .err = err};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = fail;
    decoder.errors.emit_message = warn;
    bool ok = decode(&decoder, bytes, size, bitmap);
    jpeg_destroy_decompress(&decoder.jpeg);
    return ok;
}
