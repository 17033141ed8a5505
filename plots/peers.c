/* Reads measurements of other frameworks from CSV files, as spreadsheets and scripts write them. */
#include "base/file.h"
#include "base/numbers.h"
#include "plots/private.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The counts come first, and in the order of the table `peer`. */
enum quantity { CORES, NODES, BATCH, DEPTH, SAMPLES_PER_S, STEP_S, QUANTITY_COUNT };

static const struct {
    const char *name;
    enum quantity quantity;
} headings[] = {{"cores", CORES},
                {"nodes", NODES},
                {"hosts", NODES},
                {"batch", BATCH},
                {"batch_size", BATCH},
                {"micro_batches", DEPTH},
                {"samples_per_s", SAMPLES_PER_S},
                {"images_per_s", SAMPLES_PER_S},
                {"step_s", STEP_S}};

struct reader {
    char *rest;
    int line;
    char separator;
    char **fields; /* of the current record, within the file's bytes */
    int count;
};

/* Unquotes and trims a field in place, and gives the character that ended it. */
static char take_field(struct reader *reader)
{
    char *from = reader->rest + strspn(reader->rest, " ");
    char *field = *APPEND(reader->fields, reader->count) = from;
    char *to = field;
    bool quoted = *from == '"';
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

static bool read_heading(struct reader *reader, int *columns, struct error *err)
{
    for (int q = 0; q < QUANTITY_COUNT; q++)
        columns[q] = -1;
    for (int i = take_record(reader) ? reader->count - 1 : -1; i >= 0; i--)
        for (int h = 0; h < COUNT_OF(headings); h++)
            if (strcasecmp(reader->fields[i], headings[h].name) == 0)
                columns[headings[h].quantity] = i;
    bool placed =
        MAX(MAX(columns[CORES], columns[NODES]), MAX(columns[BATCH], columns[DEPTH])) >= 0;
    bool timed = columns[SAMPLES_PER_S] >= 0 || (columns[STEP_S] >= 0 && columns[BATCH] >= 0);
    return (placed && timed) ||
           error_input(err, "its first line must name the columns: one or more of cores, nodes, "
                            "batch and micro_batches, and either samples_per_s, or step_s with "
                            "batch");
}

static bool read_number(const struct reader *reader, int column, enum quantity quantity,
                        double *value, struct error *err)
{
    const double largest = 1e15;
    char absent[] = "";
    char *field = column < reader->count ? reader->fields[column] : absent;
    char *comma = reader->separator == ';' ? strchr(field, ',') : NULL;
    if (comma)
        *comma = '.'; /* spreadsheets separate by semicolons where the comma is the decimal mark */
    bool whole = quantity < SAMPLES_PER_S;
    if (text_parse_real(field, value) && *value > 1 / largest && *value < largest &&
        (!whole || *value == floor(*value)))
        return true;
    return error_input(err, "line %d, column %d: '%.40s' is not a positive %snumber", reader->line,
                       column + 1, field, whole ? "whole " : "");
}

static bool add_record(struct database *db, const char *name, const struct reader *reader,
                       const int *columns, struct error *err)
{
    double values[QUANTITY_COUNT] = {0};
    for (enum quantity q = 0; q < QUANTITY_COUNT; q++)
        if (columns[q] >= 0 && !read_number(reader, columns[q], q, &values[q], err))
            return false;
    if (columns[SAMPLES_PER_S] < 0)
        values[SAMPLES_PER_S] = values[BATCH] / values[STEP_S];
    struct phrase numbers[SAMPLES_PER_S + 1];
    const char *row[SAMPLES_PER_S + 2] = {name};
    for (int q = 0; q <= SAMPLES_PER_S; q++) {
        snprintf(numbers[q].text, sizeof numbers[q].text, "%.17g", values[q]);
        row[q + 1] = values[q] > 0 ? numbers[q].text : NULL;
    }
    worksheet_insert(db, "INSERT INTO peer VALUES (?, ?, ?, ?, ?, ?)", row, COUNT_OF(row));
    return true;
}

bool peer_read(struct database *db, const struct plot_input *peer, struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct file_bytes bytes;
    if (!file_read(peer->path, 16 * MIB, &bytes, err))
        return false;
    struct reader reader = {bytes.data};
    if (text_starts_with(reader.rest, byte_order_mark))
        reader.rest += strlen(byte_order_mark);
    int columns[QUANTITY_COUNT];
    bool ok = (strlen(bytes.data) == bytes.size ||
               error_input(err, "it is not plain text; save it as CSV in UTF-8")) &&
              read_heading(&reader, columns, err);
    int rows = 0;
    for (; ok && take_record(&reader); rows++)
        ok = add_record(db, peer->name, &reader, columns, err);
    ok = ok && (rows || error_input(err, "it has a heading and no measurements"));
    worksheet_insert(db, "INSERT INTO peer_file VALUES (?, ?)",
                     (const char *[]){peer->name, peer->path}, 2);
    free(reader.fields);
    free(bytes.data);
    return ok || error_within(err, "%s", peer->path);
}
