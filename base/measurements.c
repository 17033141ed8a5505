#include "base/measurements.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The counts come first. */
enum quantity { CORES, NODES, BATCH, MICRO_BATCHES, SAMPLES_PER_S, STEP_S, QUANTITY_COUNT };

static const struct {
    const char *name;
    enum quantity quantity;
} headings[] = {{"cores", CORES},
                {"nodes", NODES},
                {"hosts", NODES},
                {"batch", BATCH},
                {"batch_size", BATCH},
                {"micro_batches", MICRO_BATCHES},
                {"samples_per_s", SAMPLES_PER_S},
                {"images_per_s", SAMPLES_PER_S},
                {"step_s", STEP_S}};

struct reader {
    char *rest;
    int line;
    char separator;
    char **fields; /* of the current record, within the file's bytes */
    int count;
    int open_quote_line; /* of a quote that the file never closes */

    int columns[QUANTITY_COUNT]; /* or -1 */
    int named, width;            /* the heading's fields up to its last name, and all of them */

    /* Some numbers have two readings, and only the whole file tells whether to worry. */
    bool ragged;          /* a row's width is not the heading's */
    bool decimal_seen[2]; /* a point, and a comma, that can be nothing else */
    struct doubt {
        int line;
        char text[48];
    } split, grouped[2]; /* the first of each kind */
};

static const char digits[] = "0123456789";

/* Unquotes and trims a field in place, and gives the character that ended it. */
static char take_field(struct reader *reader)
{
    char *from = reader->rest + strspn(reader->rest, " ");
    char *field = *APPEND(reader->fields, reader->count) = from;
    char *to = field;
    bool quoted = *from == '"';
    int first_line = reader->line;
    for (from += quoted;
         *from && (quoted || (*from != reader->separator && !strchr("\r\n", *from))); from++) {
        if (quoted && *from == '"' && from[1] != '"') {
            quoted = false;
            continue;
        }
        from += quoted && *from == '"';
        reader->line += *from == '\n';
        *to++ = *from;
    }
    if (quoted)
        reader->open_quote_line = first_line;
    char end = *from;
    reader->rest = from + (end != '\0') + (end == '\r' && from[1] == '\n');
    while (to > field && to[-1] == ' ')
        to--;
    *to = '\0';
    return end;
}

/* Skips comments, and records with nothing in them. */
static bool take_record(struct reader *reader)
{
    while (*reader->rest) {
        if (*reader->rest == '#')
            reader->rest += strcspn(reader->rest, "\r\n");
        if (!reader->separator && !strchr("\r\n", *reader->rest)) {
            char first = reader->rest[strcspn(reader->rest, ",;\t\r\n")];
            reader->separator = (char)(first == ';' || first == '\t' ? first : ',');
        }
        reader->line++;
        reader->count = 0;
        for (char end = take_field(reader); end && end == reader->separator;)
            end = take_field(reader);
        for (int i = 0; i < reader->count; i++)
            if (*reader->fields[i])
                return true;
    }
    return false;
}

/* Without the empty fields at the end. */
static int count_filled(const struct reader *reader)
{
    int count = reader->count;
    while (count > 0 && !*reader->fields[count - 1])
        count--;
    return count;
}

static bool read_heading(struct reader *reader, struct error *err)
{
    int *columns = reader->columns;
    for (int q = 0; q < QUANTITY_COUNT; q++)
        columns[q] = -1;
    for (int i = take_record(reader) ? reader->count - 1 : -1; i >= 0; i--)
        for (int h = 0; h < COUNT_OF(headings); h++)
            if (strcasecmp(reader->fields[i], headings[h].name) == 0)
                columns[headings[h].quantity] = i;
    reader->named = count_filled(reader);
    reader->width = reader->count;
    bool placed =
        MAX(MAX(columns[CORES], columns[NODES]), MAX(columns[BATCH], columns[MICRO_BATCHES])) >= 0;
    bool timed = columns[SAMPLES_PER_S] >= 0 || (columns[STEP_S] >= 0 && columns[BATCH] >= 0);
    return (placed && timed) ||
           error_input(err, "its first line must name the columns: one or more of cores, nodes, "
                            "batch and micro_batches, and either samples_per_s, or step_s with "
                            "batch");
}

static bool is_used(const struct reader *reader, int column)
{
    for (int q = 0; q < QUANTITY_COUNT; q++)
        if (reader->columns[q] == column)
            return true;
    return false;
}

/* Whether the first `length` characters could stand before a thousands separator. */
static bool is_first_group(const char *text, size_t length)
{
    return length >= 1 && length <= 3 && *text != '0' && strspn(text, digits) == length;
}

static bool is_later_group(const char *text)
{
    return strspn(text, digits) == 3 && (!text[3] || text[3] == '.');
}

static struct doubt doubt_about(const struct reader *reader, const char *before, const char *after)
{
    struct doubt doubt = {reader->line};
    snprintf(doubt.text, sizeof doubt.text, "%s%s%s", before, *after ? "," : "", after);
    return doubt;
}

static bool refuse_split(struct doubt doubt, struct error *err)
{
    return error_input(err,
                       "line %d: '%s' may be one number that its comma splits in two; write "
                       "numbers as 1081.5, and give every row as many fields as the heading",
                       doubt.line, doubt.text);
}

/* A comma within a number pushes the later fields along. Where the heading ends in columns that are
 * not used, the row may still seem to fit it. */
static bool check_fields(struct reader *reader, struct error *err)
{
    int filled = count_filled(reader);
    if (filled > reader->named)
        return error_input(err,
                           "line %d has %d fields, and the heading names %d; if a number has a "
                           "comma in it, as 1,081.5 has, write it as 1081.5, or else name every "
                           "column",
                           reader->line, filled, reader->named);
    reader->ragged |= reader->count != reader->width;
    int last_used = 0;
    for (int q = 0; q < QUANTITY_COUNT; q++)
        last_used = MAX(last_used, reader->columns[q]);
    if (reader->separator != ',' || filled <= last_used + 1)
        return true;
    for (int i = 0; i <= last_used; i++) {
        const char *own = reader->fields[i];
        const char *next = reader->fields[i + 1];
        bool grouped = is_first_group(own, strlen(own)) && is_later_group(next);
        if (grouped && *next == '0' && (is_used(reader, i) || is_used(reader, i + 1)))
            return refuse_split(doubt_about(reader, own, next), err);
        bool measures = i == reader->columns[SAMPLES_PER_S] || i == reader->columns[STEP_S];
        bool has_decimals = !own[strspn(own, digits)] && *next && !next[strspn(next, digits)];
        if (measures && (grouped || has_decimals) && !reader->split.line)
            reader->split = doubt_about(reader, own, next);
    }
    return true;
}

/* Spreadsheets separate by semicolons where the comma is the decimal mark, and there a point groups
 * thousands. Scripts may write a decimal point with any separator. */
static void note_mark(struct reader *reader, const char *field, enum quantity quantity)
{
    size_t length = strcspn(field, ".,");
    if (!field[length])
        return;
    bool is_comma = field[length] == ',';
    if (!is_first_group(field, length) || !is_later_group(field + length + 1))
        reader->decimal_seen[is_comma] = true;
    else if (quantity != STEP_S && !reader->grouped[is_comma].line)
        reader->grouped[is_comma] = doubt_about(reader, field, "");
}

static bool check_doubts(const struct reader *reader, struct error *err)
{
    if (reader->open_quote_line)
        return error_input(err, "line %d: a quote is opened and never closed; close or remove it",
                           reader->open_quote_line);
    if (reader->ragged && reader->split.line)
        return refuse_split(reader->split, err);
    const bool *seen = reader->decimal_seen;
    const struct doubt *doubt = &reader->grouped[seen[false] && !seen[true]];
    if (reader->separator != ';' || !doubt->line)
        return true;
    return error_input(err,
                       "line %d: the mark in '%s' may separate thousands or decimals; remove it "
                       "if it separates thousands, or else give the number a fourth decimal",
                       doubt->line, doubt->text);
}

static bool read_number(struct reader *reader, enum quantity quantity, double *value,
                        struct error *err)
{
    const double largest = 1e15;
    int column = reader->columns[quantity];
    const char *field = column < reader->count ? reader->fields[column] : "";
    char *plain = heap_string(field);
    char *comma = reader->separator == ';' ? strchr(plain, ',') : NULL;
    if (comma)
        *comma = '.';
    bool whole = quantity < SAMPLES_PER_S;
    bool ok = text_parse_real(plain, value) && *value > 1 / largest && *value < largest &&
              (!whole || *value == floor(*value));
    free(plain);
    note_mark(reader, field, quantity);
    return ok || error_input(
                     err, "line %d, column %d: '%.40s' is not a positive %snumber%s", reader->line,
                     column + 1, field, whole ? "whole " : "",
                     strpbrk(field, ",. '")
                         ? "; write it without thousands separators, and any decimals after a point"
                         : "");
}

static bool read_record(struct reader *reader, struct measured_throughput *row, struct error *err)
{
    const int *columns = reader->columns;
    double values[QUANTITY_COUNT] = {0};
    for (enum quantity q = 0; q < QUANTITY_COUNT; q++)
        if (columns[q] >= 0 && !read_number(reader, q, &values[q], err))
            return false;
    if (columns[SAMPLES_PER_S] < 0)
        values[SAMPLES_PER_S] = values[BATCH] / values[STEP_S];
    *row = (struct measured_throughput){.line = reader->line,
                                        .cores = values[CORES],
                                        .nodes = values[NODES],
                                        .batch = values[BATCH],
                                        .micro_batches = values[MICRO_BATCHES],
                                        .samples_per_s = values[SAMPLES_PER_S]};
    return true;
}

bool measurements_read(const char *path, struct measured_throughput **rows, int *count,
                       struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct file_bytes bytes;
    *rows = NULL;
    *count = 0;
    if (!file_read(path, 16 * MIB, &bytes, err))
        return false;
    struct reader reader = {bytes.data};
    if (text_starts_with(reader.rest, byte_order_mark))
        reader.rest += strlen(byte_order_mark);
    bool ok = (strlen(bytes.data) == bytes.size ||
               error_input(err, "it is not plain text; save it as CSV in UTF-8")) &&
              read_heading(&reader, err);
    while (ok && take_record(&reader))
        ok = check_fields(&reader, err) && read_record(&reader, APPEND(*rows, *count), err);
    ok = ok && check_doubts(&reader, err);
    ok = ok && (*count || error_input(err, "it has a heading and no measurements"));
    free(reader.fields);
    free(bytes.data);
    return ok || error_within(err, "%s", path);
}
