#include "comm/strided.h"

#include "base/numbers.h"

#include <omp.h>
#include <string.h>

struct strided strided_whole(void *values, size_t count, bool doubles)
{
    return (struct strided){.values = values,
                            .run = count,
                            .stride = count,
                            .count = count,
                            .value_bytes = doubles ? sizeof(double) : sizeof(float),
                            .type = doubles ? MPI_DOUBLE : MPI_FLOAT};
}

struct strided strided_part(const struct strided *whole, size_t run, int parts, int part)
{
    size_t first = MIN(run * (size_t)part, whole->count);
    size_t rest = whole->count - first;
    struct strided strided = *whole;
    strided.values += first * whole->value_bytes;
    strided.run = run;
    strided.stride = run * (size_t)parts;
    strided.count = rest / strided.stride * run + MIN(rest % strided.stride, run);
    return strided;
}

/* Where a range begins, and how much of it is contiguous from there. */
static char *locate(const struct strided *strided, struct value_range range, size_t *contiguous)
{
    size_t at = range.first % strided->count;
    size_t within = at % strided->run;
    size_t most = strided->run == strided->stride ? SIZE_MAX : strided->run - within;
    *contiguous = MIN(MIN(range.count, strided->count - at), most);
    return strided->values + (at / strided->run * strided->stride + within) * strided->value_bytes;
}

void *strided_address(const struct strided *strided, struct value_range range)
{
    size_t contiguous = 0;
    char *address = locate(strided, range, &contiguous);
    return contiguous == range.count ? address : NULL;
}

static void add_values(void *sums, const void *terms, size_t count, bool doubles)
{
    if (doubles) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            ((double *)sums)[i] += ((const double *)terms)[i];
        return;
    }
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        ((float *)sums)[i] += ((const float *)terms)[i];
}

void strided_move_share(const struct strided *strided, struct value_range range, void *packed,
                        enum strided_move move)
{
    size_t threads = (size_t)omp_get_num_threads();
    size_t share = round_up((range.count + threads - 1) / threads, 64 / strided->value_bytes);
    size_t done = MIN(share * (size_t)omp_get_thread_num(), range.count);
    range =
        (struct value_range){.first = range.first + done, .count = MIN(share, range.count - done)};
    while (range.count) {
        size_t count = 0;
        char *own = locate(strided, range, &count);
        char *other = (char *)packed + done * strided->value_bytes;
        size_t bytes = count * strided->value_bytes;
        if (move == MOVE_ADD)
            add_values(own, other, count, strided->value_bytes == sizeof(double));
        else if (move == MOVE_UNPACK)
            memcpy(own, other, bytes);
        else
            memcpy(other, own, bytes);
        done += count;
        range = (struct value_range){.first = range.first + count, .count = range.count - count};
    }
}

bool strided_threads_pay_off(size_t bytes)
{
    return bytes >= 64 * KIB && omp_get_max_threads() > 1;
}

void strided_move(const struct strided *strided, struct value_range range, void *packed,
                  enum strided_move move)
{
    if (!strided_threads_pay_off(range.count * strided->value_bytes)) {
        strided_move_share(strided, range, packed, move);
        return;
    }
#pragma omp parallel
    strided_move_share(strided, range, packed, move);
}
