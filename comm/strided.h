/* Some of a buffer's values, numbered as if they lay side by side. Private to comm/.
 *
 *     buffer   . . 0 1 2 . . . . 3 4 5 . . . . 6      first 2, run 3, stride 7, count 7 */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

struct strided {
    char *values; /* the first of them */
    size_t run, stride, count;
    size_t value_bytes;
    MPI_Datatype type;
};

struct strided strided_whole(void *values, size_t count, bool doubles);

/* Runs are dealt in turn to `parts`, and this is what number `part` gets of a whole buffer. */
struct strided strided_part(const struct strided *whole, size_t run, int parts, int part);

/* Ranges may wrap around the end. */
struct value_range {
    size_t first, count;
};

/* NULL unless the range, which must not be empty, is contiguous in memory. */
void *strided_address(const struct strided *strided, struct value_range range);

enum strided_move { MOVE_PACK, MOVE_UNPACK, MOVE_ADD /* as unpacking, but onto what is there */ };
void strided_move(const struct strided *strided, struct value_range range, void *packed,
                  enum strided_move move);

/* For several moves in one parallel region, of which this does the calling thread's share. Equal
 * ranges are shared alike. Outside a region it moves the whole range. */
void strided_move_share(const struct strided *strided, struct value_range range, void *packed,
                        enum strided_move move);

/* Whether moving so much outlasts waking the rank's threads. */
bool strided_threads_pay_off(size_t bytes);
