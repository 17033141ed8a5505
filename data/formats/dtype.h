/* The types of number that data files hold. */
#pragma once

#include <stddef.h>

struct dtype {
    char kind; /* NumPy's letter: b(ool), u(nsigned), i(nteger) or f(loat) */
    size_t size;
    /* It takes elements in this machine's byte order. */
    void (*convert)(const void *elements, size_t count, float divisor, float *values);
};

/* NULL if there is no such type. */
const struct dtype *dtype_find(char kind, size_t size);
