/* The JSON of a .hpf file. */
#pragma once

#include "base/json.h"
#include "graph/weights_file.h"

enum { HEADER_MAX_BYTES = 64 << 20, HEADER_MAX_ITEMS = 250000 /* in each list */ };

struct file_header {
    struct graph graph; /* whose constants are zeros */
    struct optimizer_state state;
    char *class_names;
    bool has_values;
};

/* read.c. `floats` is how many follow the header in its file. Free the header either way. */
bool header_read(const json_t *json, size_t floats, struct file_header *header, struct error *err);

/* write.c, for a graph without epilogues. */
json_t *header_write(const struct file_header *header);

/* check.c: what no single unit or weight shows. */
bool header_check(const struct file_header *header, struct error *err);

/* match.c: gives each of the graph's weights the index of the header's, if both have the same. */
bool header_match_weights(const struct file_header *header, const struct graph *graph,
                          int *saved_as, struct error *err);
/* fields.c: a record as an object, without the members that are zero. Reading refuses other keys,
 * and takes NULL for an empty object. */
json_t *record_write(const struct field *fields, const void *record);
bool record_read(const struct field *fields, const json_t *object, void *record, struct error *err);
