#include "profiler/noise.h"

#include "base/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IN_A_ROW = 3, LINK_ATTEMPTS = 2 };

static const double tolerated_loss = 0.1;
/* Kernels that still compete differ by less than the first, and MPI's protocols by less than the
 * second. */
static const double round_outlier = 1.5, link_outlier = 3;

bool noise_drops(struct noise_account *account, struct noise_round round)
{
    double lost_s = fmin(round.waited_s, round.seconds);
    if (round.ratio > round_outlier)
        lost_s = fmax(lost_s, round.seconds * (1 - 1 / round.ratio));
    bool disturbed = lost_s > tolerated_loss * round.seconds;
    account->streak = disturbed ? account->streak + 1 : 0;
    const double spare_s = 0.25;
    if (disturbed && account->streak <= MOST_IN_A_ROW &&
        account->dropped_s < spare_s + account->kept_s / 5) {
        account->dropped_s += round.seconds;
        return true;
    }
    account->kept_s += round.seconds;
    account->lost_s += lost_s;
    return false;
}

bool noise_has_spoiled(const struct noise_account *account)
{
    return account->lost_s > tolerated_loss * account->kept_s;
}

bool noise_mend(struct noise_sweep *sweep)
{
    double *seconds = sweep->seconds;
    bool sound = true;
    double larger_s = INFINITY; /* the least of the larger sizes' times */
    for (int i = sweep->count - 1; i >= 0; i--) {
        /* A link that allows bursts does jump, so that is only checked. */
        if (i > 0 && seconds[i] > link_outlier * 4 * seconds[i - 1])
            seconds[i] = fmin(seconds[i], sweep->time_again(sweep->context, i));
        for (int n = 0; n < LINK_ATTEMPTS && seconds[i] > link_outlier * larger_s; n++)
            seconds[i] = fmin(seconds[i], sweep->time_again(sweep->context, i));
        if (seconds[i] > link_outlier * larger_s) {
            seconds[i] = larger_s;
            sound = false;
        }
        larger_s = fmin(larger_s, seconds[i]);
    }
    return sound;
}

/* The file has a thread's nanoseconds on a core, and then those in the queue for one. */
double noise_waited_s(void)
{
    double waited_s = 0;
#pragma omp parallel reduction(+ : waited_s)
    {
        char line[64] = "";
        file_read_start("/proc/thread-self/schedstat", line, sizeof line - 1);
        const char *second = strchr(line, ' ');
        waited_s += second ? 1e-9 * strtod(second, NULL) : 0;
    }
    return waited_s;
}
