/* Work on many weights, or on parts of them. All threads share each large one. The small ones are
 * dealt out whole, since a deep model has thousands. */
#pragma once

#include <stddef.h>

struct weight_work {
    int count;
    const void *context;
    size_t (*floats)(const void *context, int item); /* SIZE_MAX keeps an item from being dealt */
    double (*run)(const void *context, int item);    /* several may run at once */
};

/* Returns the sum of what the items return, which repeats bit for bit. */
double weight_work_run(const struct weight_work *work);
