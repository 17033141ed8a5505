/* The header of an .npy array: a magic string, a version, a length, and a Python dict such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 28, 28), } */
#include "base/numbers.h"
#include "base/text.h"
#include "data/formats/source.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool damaged(struct error *err)
{
    return error_input(err, "its header is damaged; write the file again with numpy.savez");
}

/* Where the value for `key` begins, or an empty string. */
static const char *find_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at)
        return "";
    at += strlen(key);
    at += strspn(at, "'\"");
    return at + strspn(at, ": ");
}

static const char *explain_kind(char kind)
{
    if (kind == 'O')
        return "Python objects; give all samples one shape, and save numpy.stack(samples)";
    if (kind == 'U' || kind == 'S')
        return "strings; save numbers, such as numpy.unique(names, return_inverse=True)[1]";
    return "no plain real numbers; convert it with astype('float32')";
}

static bool parse_type(const char *text, struct data_array *array, struct error *err)
{
    if (*text == '[')
        return error_input(err, "it holds records with named fields; save a plain numeric array");
    if (*text != '\'' && *text != '"')
        return damaged(err);
    const char *code = text + 1;
    const char *kind = code + strspn(code, "<>|=");
    if (!*kind)
        return damaged(err);
    array->big_endian = *code == '>';
    array->type = dtype_find(*kind, strtoul(kind + 1, NULL, 10));
    return array->type ||
           error_input(err, "its dtype %.*s holds %s", (int)MIN(strcspn(code, "'\""), 16), code,
                       explain_kind(*kind));
}

static bool parse_shape(const char *text, struct data_array *array, struct error *err)
{
    int64_t dims[64]; /* NumPy's own limit */
    int count = 0;
    if (*text++ != '(')
        return damaged(err);
    while (isdigit((unsigned char)*text) && count < COUNT_OF(dims)) {
        char *end = NULL;
        dims[count++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L, "); /* Python 2 wrote 28L */
    }
    return *text == ')' ? array_set_shape(array, dims, count, err) : damaged(err);
}

static bool parse_header(const char *header, struct data_array *array, struct error *err)
{
    const char *order = find_value(header, "fortran_order");
    array->fortran_order = text_starts_with(order, "True");
    if (!array->fortran_order && !text_starts_with(order, "False"))
        return damaged(err);
    return parse_type(find_value(header, "descr"), array, err) &&
           parse_shape(find_value(header, "shape"), array, err);
}

bool npy_read_header(struct data_array *array, struct error *err)
{
    uint8_t start[8];
    if (!stream_read(&array->stream, start, sizeof start, err))
        return false;
    if (memcmp(start, "\x93NUMPY", 6) != 0)
        return error_input(err, "this is not a NumPy array; write the file with numpy.savez");
    int version = start[6];
    if (version < 1 || version > 3)
        return error_input(err, "it has .npy version %d; save it with version 1, 2 or 3", version);

    uint8_t word[4] = {0};
    if (!stream_read(&array->stream, word, version == 1 ? 2 : 4, err))
        return false;
    size_t length = (size_t)word[3] << 24 | (size_t)(word[2] << 16 | word[1] << 8 | word[0]);
    if (length > MIB)
        return damaged(err);
    char *header = NEW(char, length + 1);
    bool ok = stream_read(&array->stream, header, length, err) && parse_header(header, array, err);
    free(header);
    return ok;
}
