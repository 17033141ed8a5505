/* Text that is fit to show. */
#pragma once

#include "base/heap.h"

/* A copy that is one line of valid UTF-8, and that XML accepts: control characters become spaces,
 * and bytes that encode nothing become '?'. The caller frees it. */
NEVER_NULL char *printable_text(const char *text);

/* The length in bytes of the first character, or 0 if it is not valid UTF-8. */
int printable_decode(const char *text, unsigned *code);

/* How many decimals give a value three significant digits, or all of its whole ones. */
int printable_decimals(double value);
