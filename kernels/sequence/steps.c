#include "kernels/sequence/steps.h"

#include "kernels/random_words.h"
#include "kernels/threads.h"

int sequence_count(int axes, const struct shape *input)
{
    int count = 1;
    for (int axis = 0; axis < axes; axis++)
        count *= input->dims[axis];
    return count;
}

void sequence_draw_factors(const struct kernel_call *call, double dropped, size_t count,
                           float *factors)
{
    float rate = (float)dropped;
    float kept = 1 / (1 - rate);
#pragma omp parallel for if (threads_pay_off((size_t)call->samples * count))
    for (int n = 0; n < call->samples; n++) {
        uint64_t key = kernel_random_key(call, n);
        for (size_t i = 0; i < count; i++)
            factors[(size_t)n * count + i] =
                kept * (float)(random_fraction(key, (uint32_t)i) >= rate);
    }
}
