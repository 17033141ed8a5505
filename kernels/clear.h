/* Zeroes floats on all threads. */
#pragma once

#include <stddef.h>

void clear_floats(float *values, size_t count);
