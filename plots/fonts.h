/* Characters that no font has. gnuplot's PDF and PNG terminals draw the box for a missing glyph
 * some hundred times too large, which blacks out the figure. */
#pragma once

#include "base/names.h"
#include "base/text.h"

/* Puts '?' in their place, in printable text. `known` remembers what fontconfig has answered, and
 * the characters that are newly found to be missing are appended to `missing`. */
void fonts_replace_missing(char *text, struct names *known, struct text *missing);
