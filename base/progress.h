/* Progress and notes on a stream that the command chooses: one line rewritten in place on a
 * terminal, and an occasional plain line in a log. A NULL stream shows nothing. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct progress {
    FILE *stream;
    int columns; /* of the terminal, or 0 for a log */
    bool line_open;
    double shown_s;
};

/* The width of the terminal behind `stream`, or 0 if it is not one. */
int progress_columns(FILE *stream);

/* Shows the current state, unless the last one was shown only a moment ago. */
void progress_update(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

/* A line that stays. */
void progress_note(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

void progress_clear(struct progress *progress);
