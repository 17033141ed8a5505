/* One checkpoint as a file, written and read a slice at a time. Nothing here is collective.
 *
 *     "hpf checkpoint 1\n"
 *     record "state"                       JSON
 *     record "LAYER/WEIGHT 3x3x1x8"        float32 in Keras's order: array 0 has the values, and
 *     ...                                  the optimizer's state follows as arrays 1, 2, ...
 *     record "LAYER/WEIGHT 3x3x1x8"        with early stopping, the best epoch's as array 100
 *     ...
 *     record "end"
 *
 * A record is, in little-endian: u32 bytes of name, u32 array, u64 bytes of data, the name, the
 * data, and a u32 CRC-32 of all those. */
#pragma once

#include "base/json.h"
#include "executor/weights.h"

struct checkpoint_file;

enum { CHECKPOINT_BEST_ARRAY = 100 };

/* Starts a draft, which becomes `path` only in checkpoint_file_publish. Write slices in order. */
struct checkpoint_file *checkpoint_file_create(const char *path, const struct graph *graph,
                                               const json_t *state, struct error *err);
bool checkpoint_file_write(struct checkpoint_file *file, struct weight_slice slice,
                           const float *values, struct error *err);
bool checkpoint_file_publish(struct checkpoint_file *file, struct error *err);

/* Whether writing it failed for want of space or quota. */
bool checkpoint_file_lacks_room(const struct checkpoint_file *file);

/* Checks every record. On failure `damaged` is false if the file is only of a newer format, or
 * could not be read. */
struct checkpoint_file *checkpoint_file_open(const char *path, bool *damaged, struct error *err);

/* They last until the file is closed. */
const char *checkpoint_file_path(const struct checkpoint_file *file);
const json_t *checkpoint_file_state(const struct checkpoint_file *file);

/* Finds the graph's weights by name, for reading. The file must have exactly those. */
bool checkpoint_file_match(struct checkpoint_file *file, const struct graph *graph,
                           struct error *err);
/* Likewise for CHECKPOINT_BEST_ARRAY, which alone can then be read. */
bool checkpoint_file_match_best(struct checkpoint_file *file, const struct graph *graph,
                                struct error *err);
bool checkpoint_file_read(struct checkpoint_file *file, struct weight_slice slice, float *values,
                          struct error *err);

/* Also removes a draft that was not published. Accepts NULL. */
void checkpoint_file_close(struct checkpoint_file *file);
