#include "kernels/simd/blank.h"

#include "kernels/simd/functions.h"

enum { TILE = 4, TAPS = 3, PATCH = TILE + TAPS - 1 };

INLINE bool is_blank(const struct strip *strip, int row, int column)
{
    ptrdiff_t at = strip->corner + row * strip->row_stride + column * strip->step;
    return vec_is_zero(vec_load(strip->base + at, strip->width));
}

/* For the tile whose patch starts at this column. */
static uint16_t blanks_of(const struct strip *strip, struct range rows, int left)
{
    unsigned blanks = UINT16_MAX;
    for (int column = MAX(strip->columns.first - left, 0);
         column < MIN(strip->columns.end - left, PATCH); column++) {
        unsigned filled = 0;
        for (int row = rows.first; row < rows.end; row++)
            filled |= (unsigned)!is_blank(strip, row, left + column) << row;
        unsigned reached = (filled | filled >> 1 | filled >> 2) % (1U << TILE);
        for (int output = MAX(column - TAPS + 1, 0); output <= MIN(column, TILE - 1); output++)
            blanks &= ~(reached << TILE * output);
    }
    return (uint16_t)blanks;
}

/* Each window holds one of the four pixels in the middle of the patch or, where the image ends
 * before those, of the nearest ones. So on dense data a tile takes four loads. */
bool blank_narrow(const struct strip *strip, uint16_t *blanks)
{
    if (!strip->rows)
        return true;
    struct range rows = {__builtin_ctz(strip->rows), 32 - __builtin_clz(strip->rows)};
    int upper = MIN(TAPS - 1, rows.end - 1);
    int lower = MIN(TAPS, rows.end - 1);
    bool found = false;
    for (int tile = 0; tile < strip->tiles; tile++) {
        int first = MIN(tile * TILE + TAPS - 1, strip->columns.end - 1);
        int second = MIN(first + 1, strip->columns.end - 1);
        if (blanks[tile] && (is_blank(strip, upper, first) || is_blank(strip, upper, second) ||
                             is_blank(strip, lower, first) || is_blank(strip, lower, second)))
            blanks[tile] &= blanks_of(strip, rows, tile * TILE);
        else
            blanks[tile] = 0;
        found |= blanks[tile] != 0;
    }
    return found;
}
