/* Every data reader. An input is four bytes of choices and then a file's contents:
 *
 *   0  the format    1  the input's size    2  the model's kind    3  the options */
#include "base/file.h"
#include "base/numbers.h"
#include "data/dataset.h"
#include "data/images/image.h"

#include <ftw.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

enum { CHOICE_BYTES = 4, MOST_FILES = 16 };

static char *folder;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type;
    return place->level ? remove(path) : 0;
}

static void empty_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void)
{
    empty_folder();
    remove(folder);
}

static void write_file(const char *name, const void *bytes, size_t size)
{
    char *path = text_format("%s/%s", folder, name);
    char *parent = text_format("%.*s", (int)(strrchr(path, '/') - path), path);
    struct error unused;
    FILE *file = file_make_folder(parent, &unused) ? fopen(path, "wb") : NULL;
    if (file) {
        fwrite(bytes, 1, size, file);
        fclose(file);
    }
    free(parent);
    free(path);
}

/* "\n=NAME\nCONTENTS" for each file. No name can lead out of the folder. */
static void write_files(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = bytes + size;
    const uint8_t *at = memmem(bytes, size, "\n=", 2);
    for (int i = 0; at && i < MOST_FILES; i++) {
        const uint8_t *line_end = memchr(at + 2, '\n', (size_t)(end - at - 2));
        if (!line_end)
            return;
        char *name = text_format("%.*s", (int)MIN(line_end - at - 2, 100), (const char *)at + 2);
        at = memmem(line_end + 1, (size_t)(end - line_end - 1), "\n=", 2);
        if (!strstr(name, ".."))
            write_file(name, line_end + 1, (size_t)((at ? at : end) - line_end - 1));
        free(name);
    }
}

static void describe_model(const uint8_t *choices, struct data_port ports[4],
                           struct dataset_request *request)
{
    static const struct dims images[] = {
        {3, {32, 32, 3}}, {3, {3, 32, 32}}, {3, {2, 3, 1}}, {2, {2, 3}}};
    int kind = choices[2];
    int options = choices[3];
    struct data_port input = {
        choices[1] < COUNT_OF(images) ? images[choices[1]] : (struct dims){1, {choices[1]}},
        .needed = true, .channels_first = choices[1] == 1, .vocabulary = kind & 1 ? 9 : 0};
    struct data_port target = {kind & 2 ? (struct dims){3, {2, 3, 2}}
                                        : (struct dims){1, {kind & 4 ? 1 : 4}},
                               .is_target = true,
                               .needed = true,
                               .takes_classes = kind & 8,
                               .classifies = kind & 24,
                               .probabilities = kind & 32,
                               .ignores = kind & 64,
                               .ignored_class = -1};
    int pairs = kind & 128 ? 2 : 1;
    for (int i = 0; i < 2 * pairs; i++)
        ports[i] = i < pairs ? input : target;
    *request = (struct dataset_request){.ports = ports,
                                        .input_count = pairs,
                                        .port_count = 2 * pairs,
                                        .use = (enum data_use)((options & 3) % 3),
                                        .options = {.scale = options & 64,
                                                    .no_scale = !(options & 192),
                                                    .flip = options & 4,
                                                    .shift = options >> 3 & 1,
                                                    .validation_split = options & 16 ? 0.5 : 0},
                                        .held_bytes = options & 32 ? 0 : MIB};
}

/* Whatever opens must read, and as finite values. */
static void read_samples(const struct dataset *dataset, const struct dataset_request *request)
{
    struct dataset_scratch *scratch = dataset_scratch_create(dataset);
    for (int port = 0; port < request_ports_read(request); port++) {
        size_t floats = port_floats(&request->ports[port]);
        float *values = NEW(float, floats);
        for (int i = 0; i < 3 * SPLIT_COUNT; i++) {
            int64_t samples = dataset_samples(dataset, (enum split)(i / 3));
            struct pick pick = {(enum split)(i / 3), (samples - 1) * (i % 3) / 2, true};
            struct error err;
            if (!samples)
                continue;
            dataset_warm(dataset, pick.split, pick.sample);
            dataset_file_name(dataset, pick.split, pick.sample);
            if (!dataset_read(dataset, scratch, port, &pick, values, &err) ||
                !isfinite(values[floats - 1]))
                abort();
        }
        free(values);
    }
    free(scratch);
}

static void open_data(const uint8_t *choices, const char *name)
{
    struct data_port ports[4];
    struct dataset_request request;
    struct error err = {0};
    describe_model(choices, ports, &request);
    snprintf(request.options.path, sizeof request.options.path, "%s/%s", folder, name);
    struct dataset *dataset = dataset_open(&request, &(struct crew){.size = 1}, &err);
    if (dataset) {
        struct text text = {0};
        dataset_describe(dataset, &text);
        free(text.chars);
        read_samples(dataset, &request);
    } else if (!*err.message) {
        abort();
    }
    dataset_close(dataset);
    empty_folder();
}

/* With their checksums left wrong, no changed chunk would get far. */
static void mend_png(uint8_t *bytes, size_t size)
{
    for (size_t at = 8; at + 12 <= size;) {
        size_t length = (size_t)bytes[at + 2] << 8 | bytes[at + 3];
        if (at + 12 + length > size)
            return;
        uLong crc = crc32_z(0, bytes + at + 4, length + 4);
        for (size_t i = 0; i < 4; i++)
            bytes[at + 8 + length + i] = (uint8_t)(crc >> (24 - 8 * i));
        at += 12 + length;
    }
}

static void decode_image(const uint8_t *choices, const uint8_t *bytes, size_t size)
{
    static const int channels[] = {3, 1, 4};
    struct picture picture = {1 + choices[1] % 4, 1 + 2 * choices[3], channels[choices[2] % 3],
                              choices[2] & 4};
    struct bitmap bitmap = {.channels = picture.channels};
    struct error err;
    uint8_t *copy = heap_copy(bytes, size, 1);
    if (size && *copy == 0x89)
        mend_png(copy, size);
    if (image_decode(copy, size, &bitmap, &err)) {
        float *values = NEW(float, picture.height *picture.width *picture.channels);
        image_resize(&bitmap, &picture, 255, values);
        free(values);
    }
    free(bitmap.pixels);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!folder) {
        folder = text_format("%s/hpf-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        if (!mkdtemp(folder))
            abort();
        atexit(remove_folder);
    }
    if (size < CHOICE_BYTES)
        return 0;
    static const char *const names[] = {"data.npz", "x_train.npy", "train-images-idx3-ubyte"};
    int format = bytes[0] % (COUNT_OF(names) + 2);
    if (format < COUNT_OF(names)) {
        write_file(names[format], bytes + CHOICE_BYTES, size - CHOICE_BYTES);
        open_data(bytes, names[format]);
    } else if (format == COUNT_OF(names)) {
        write_files(bytes + CHOICE_BYTES, size - CHOICE_BYTES);
        open_data(bytes, ".");
    } else {
        decode_image(bytes, bytes + CHOICE_BYTES, size - CHOICE_BYTES);
    }
    return 0;
}
