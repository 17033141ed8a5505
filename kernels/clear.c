#include "kernels/clear.h"

#include "base/numbers.h"
#include "kernels/threads.h"

#include <string.h>

void clear_floats(float *values, size_t count)
{
    enum { PAGE_FLOATS = 1024 };
#pragma omp parallel for if (threads_pay_off(count))
    for (size_t first = 0; first < count; first += PAGE_FLOATS)
        memset(values + first, 0, MIN(count - first, PAGE_FLOATS) * sizeof(float));
}
