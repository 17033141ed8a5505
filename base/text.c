#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void make_room(struct text *text, size_t added)
{
    if (text->chars && text->length + added < text->capacity)
        return;
    text->capacity = 2 * (text->length + added) + 1;
    text->chars = heap_resize(text->chars, text->capacity, 1);
}

void text_add(struct text *text, const char *chars, size_t length)
{
    make_room(text, length);
    memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

static PRINTF_LIKE(2, 0) void append_list(struct text *text, const char *format, va_list args)
{
    va_list measuring;
    va_copy(measuring, args);
    size_t added = (size_t)vsnprintf(NULL, 0, format, measuring);
    va_end(measuring);
    make_room(text, added);
    vsnprintf(text->chars + text->length, added + 1, format, args);
    text->length += added;
}

void text_append(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_list(text, format, args);
    va_end(args);
}

void text_join(struct text *text, const char *separator, const char *item)
{
    text_append(text, "%s%s", text->length ? separator : "", item);
}

char *text_format(const char *format, ...)
{
    struct text text = {0};
    va_list args;
    va_start(args, format);
    append_list(&text, format, args);
    va_end(args);
    return text.chars;
}

void text_copy(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

int text_compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool text_has_word(const char *words, const char *word)
{
    for (words += strspn(words, " "); *words; words += strspn(words, " ")) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return true;
        words += length;
    }
    return false;
}

bool text_ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text);
    size_t tail = strlen(ending);
    return length >= tail && text_equal(text + length - tail, ending);
}

static struct phrase three_digits(double value, const char *unit)
{
    struct phrase phrase;
    int decimals = (value < 99.95) + (value < 9.995);
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", decimals, value, unit);
    return phrase;
}

struct phrase text_bytes(double bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024)
        return text_count((int64_t)bytes, "B", "B");
    int unit = 0;
    double value = bytes / 1024;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct phrase text_seconds(double seconds)
{
    if (seconds < 0.5e-6)
        return text_count(0, "s", "s");
    /* Each limit is where three digits would round up to a fourth. */
    if (seconds < 0.9995e-3)
        return three_digits(seconds * 1e6, "us");
    if (seconds < 0.9995)
        return three_digits(seconds * 1e3, "ms");
    if (seconds < 100 || !isfinite(seconds))
        return three_digits(seconds, "s");

    struct phrase phrase;
    long whole = lround(seconds);
    if (whole < 3600)
        snprintf(phrase.text, sizeof phrase.text, "%ldm%02lds", whole / 60, whole % 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    return phrase;
}

struct phrase text_count(int64_t count, const char *one, const char *many)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRId64 " %s", count, count == 1 ? one : many);
    return phrase;
}

bool text_parse_integer(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

bool text_parse_real(const char *text, double *value)
{
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && *end == '\0' && isfinite(*value);
}

bool text_parse_bytes(const char *text, int64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text)
        return false;
    end += strspn(end, " ");
    const char *prefix = *end ? strchr(prefixes, toupper((unsigned char)*end)) : NULL;
    if (prefix) {
        value = ldexp(value, 10 * (int)(prefix - prefixes + 1));
        end += 1 + (end[1] == 'i');
    }
    if ((*end && strcasecmp(end, "B") != 0) || !(value >= 1 && value < 0x1p62))
        return false;
    *bytes = (int64_t)value;
    return true;
}

bool text_parse_seconds(const char *text, double *seconds)
{
    static const char units[] = "smhd";
    static const double unit_s[] = {1, 60, 3600, 86400};
    char *end = NULL;
    if (*text < '0' || *text > '9')
        return false;
    *seconds = strtod(text, &end);
    if (*end && !end[1] && strchr(units, *end)) {
        *seconds *= unit_s[strchr(units, *end) - units];
        end++;
    } else if (*end) {
        /* As Slurm prints them: minutes and seconds, after hours, after days. */
        const char *separators = *end == '-' ? "-::" : strchr(end + 1, ':') ? "::" : ":";
        for (; *separators; separators++) {
            if (*end != *separators || end[1] < '0' || end[1] > '9')
                return false;
            *seconds = *seconds * (*end == '-' ? 24 : 60) + (double)strtol(end + 1, &end, 10);
        }
    }
    return !*end && isfinite(*seconds);
}

uint64_t text_hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

uint64_t text_hash(uint64_t hash, const char *text)
{
    return text_hash_bytes(hash, text, strlen(text) + 1);
}
