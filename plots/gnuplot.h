#pragma once

#include "base/text.h"

/* Appends a string literal that gnuplot takes as plain text, whatever is in it. */
void gnuplot_quote(struct text *script, const char *text);

/* Runs a script in its folder, so that the script names no path. */
bool gnuplot_run(const char *folder, const char *script, struct error *err);
