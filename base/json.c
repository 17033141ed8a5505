#include "base/json.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_t *parse(const char *text, size_t size, struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (text_starts_with(text, byte_order_mark)) {
        text += 3;
        size -= 3;
    }
    json_error_t problem;
    json_t *root = json_loadb(text, size, JSON_DECODE_ANY, &problem);
    if (root)
        return root;

    const char *start = text + strspn(text, " \t\r\n");
    if (start == text + size)
        error_set(err, STATUS_BAD_INPUT, "the file is empty");
    else if (text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff"))
        error_set(err, STATUS_BAD_INPUT, "the file is in UTF-16; save it as UTF-8");
    else if (*start != '{' && *start != '[')
        error_set(err, STATUS_BAD_INPUT, "this is not a JSON file");
    else if ((size_t)problem.position >= size)
        error_set(err, STATUS_BAD_INPUT, "the JSON is cut off at line %d, column %d", problem.line,
                  problem.column);
    else
        error_set(err, STATUS_BAD_INPUT, "invalid JSON at line %d, column %d: %s", problem.line,
                  problem.column, problem.text);
    return NULL;
}

json_t *json_read_file(const char *path, struct error *err)
{
    struct file_bytes bytes;
    if (!file_read(path, 512 * MIB, &bytes, err))
        return NULL;
    json_t *root = parse(bytes.data, bytes.size, err);
    free(bytes.data);
    if (!root)
        error_prefix(err, "%s", path);
    return root;
}

json_t *json_member(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **json_sorted_keys(const json_t *object)
{
    const char **keys = NEW(const char *, json_object_size(object));
    size_t count = 0;
    for (void *at = json_object_iter((json_t *)object); at;
         at = json_object_iter_next((json_t *)object, at))
        keys[count++] = json_object_iter_key(at);
    qsort(keys, count, sizeof *keys, by_text);
    return keys;
}

const char *json_text(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

bool json_read_real(const json_t *object, const char *key, double *value, struct error *err)
{
    const json_t *member = json_member(object, key);
    if (member && !json_is_number(member))
        return error_input(err, "'%s' must be a number", key);
    if (member)
        *value = json_number_value(member);
    return true;
}

bool json_read_flag(const json_t *object, const char *key, bool *value, struct error *err)
{
    const json_t *member = json_member(object, key);
    if (member && !json_is_boolean(member) && !json_is_number(member))
        return error_input(err, "'%s' must be true or false", key);
    if (member)
        *value = json_is_true(member) || json_number_value(member) != 0;
    return true;
}

bool json_whole(const json_t *number, int least, int *value)
{
    double real = json_number_value(number);
    if (!json_is_number(number) || real != floor(real) || real < least || real > 0x1p30)
        return false;
    *value = (int)real;
    return true;
}

bool json_read_int(const json_t *object, const char *key, int least, int *value, struct error *err)
{
    const json_t *member = json_member(object, key);
    if (member && !json_whole(member, least, value))
        return error_input(err, "'%s' must be a whole number from %d to 2^30", key, least);
    return true;
}
