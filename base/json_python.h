/* Python's literals as JSON. */
#pragma once

#include <stdbool.h>

/* Rewrites what repr() and Python's own json module write and JSON lacks: single quotes, tuples,
 * None, True and False, NaN and Infinity, integers of any length, trailing commas and half
 * surrogate pairs. With `typed`, also what people type as a call's arguments: NAME=VALUE becomes
 * {"NAME": VALUE}, bare words become strings, and 1/255 is divided out. Anything else is copied for
 * the parser to refuse. The caller frees the result. */
char *json_from_python(const char *text, bool typed);
