/* Building, formatting and parsing text. */
#pragma once

#include "base/error.h"
#include "base/heap.h"

#include <stddef.h>
#include <stdint.h>

/* A growing string. Zero-initialize it, and free `chars`, which is NULL until the first append. */
struct text {
    char *chars;
    size_t length, capacity;
};

void text_append(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends `length` bytes as they are. */
void text_add(struct text *text, const char *chars, size_t length);

/* Appends `item`, after `separator` unless it is the first. */
void text_join(struct text *text, const char *separator, const char *item);

/* The caller frees the result. */
NEVER_NULL char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Copies into a char array, cutting off what does not fit. */
#define TEXT_SET(array, value) text_copy(array, sizeof(array), value)
void text_copy(char *to, size_t size, const char *from);

/* For qsort and bsearch over an array of strings. */
int text_compare(const void *a, const void *b);

/* NULL equals nothing, not even itself. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *start);
bool text_ends_with(const char *text, const char *ending);

/* Whether `word` is among `words`, which have spaces between. */
bool text_has_word(const char *words, const char *word);

/* Returned by value, for use within one printf call. */
struct phrase {
    char text[96];
};

struct phrase text_bytes(double bytes);                                     /* "1.50 GiB" */
struct phrase text_seconds(double seconds);                                 /* "12.3 ms", "4m05s" */
struct phrase text_count(int64_t count, const char *one, const char *many); /* "2 cores" */

/* Each accepts the whole string or nothing. */
bool text_parse_integer(const char *text, int64_t *value);
bool text_parse_real(const char *text, double *value);
bool text_parse_bytes(const char *text, int64_t *bytes); /* "1.5G", "512MiB": powers of 1024 */

/* "90", "15m", "1.5h", "2d", "MM:SS" or "[D-]HH:MM:SS" */
bool text_parse_seconds(const char *text, double *seconds);

/* FNV-1a. Chain calls through `hash`, starting from TEXT_HASH_START. */
#define TEXT_HASH_START 0xcbf29ce484222325U
uint64_t text_hash_bytes(uint64_t hash, const void *bytes, size_t size);
uint64_t text_hash(uint64_t hash, const char *text); /* with its NUL */
