/* Breaks text into lines by the widths of its letters, since gnuplot cannot measure them. */
#pragma once

#include <stdbool.h>

/* How long a line may be, in ems, and whether it may end only where a clause does. */
struct room {
    double ems;
    bool by_clause;
};

/* The next line, broken at a space if there is one. The caller frees it. */
char *lines_take(const char **rest, struct room room, double *width);

/* In the fewest lines, of even length, and with whole clauses if that takes no more. */
struct room lines_best_room(const char *text, double ems);
