/* Finds the outputs of F(4x4, 3x3) whose window is blank: zero in every pixel and channel.
 *
 * Direct convolution gives exactly zero there. Winograd's gives rounding errors of the other pixels
 * under the tile, and a ReLU, a maximum or a sign would take those for values. */
#pragma once

#include "kernels/simd/band.h"

#define blank_narrow OF_VARIANT(blank_narrow)

/* Each tile's word has bit 4 * column + row for an output that may be blank. This clears those
 * whose window is not blank in one strip of inputs. False if no bit is left. */
bool blank_narrow(const struct strip *strip, uint16_t *blanks);
