/* Talking to gnuplot. */
#pragma once

#include "base/text.h"

/* Appends a string literal that gnuplot takes as plain text, whatever is in the one line given. */
void gnuplot_quote(struct text *script, const char *text);

/* Runs a script in its folder, with the program in HPF_GNUPLOT if that is set. If gnuplot is not
 * installed, that only sets `missing`. */
bool gnuplot_run(const char *folder, const char *script, bool *missing, struct error *err);
