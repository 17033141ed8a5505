/* Finds measurements that other load has spoiled, so that they are taken again. Every rank that is
 * given the same times comes to the same verdicts. */
#pragma once

#include <stdbool.h>

/* Of all rounds so far. Zero-initialize it. */
struct noise_account {
    double kept_s, lost_s; /* of the rounds that count, and how much of that was other load's */
    double dropped_s;
    int streak; /* of disturbed rounds */
};

struct noise_round {
    double seconds;
    double waited_s; /* for a core that another process had */
    double ratio;    /* to the fastest round of the same work, or 0 if there was none */
};

/* Whether a round is to be dropped and run again. Under a load that lasts, few are. */
bool noise_drops(struct noise_account *account, struct noise_round round);
bool noise_has_spoiled(const struct noise_account *account);

enum { NOISE_MOST_SIZES = 16 };

/* A link's times, for sizes that are a factor of four apart. */
struct noise_sweep {
    double seconds[NOISE_MOST_SIZES];
    int count;
    double (*time_again)(void *context, int size);
    void *context;
};

/* Times outliers again, and keeps the least. False if a size stays far slower than a larger one,
 * whose time it then takes. */
bool noise_mend(struct noise_sweep *sweep);

/* How long this rank's threads have waited for a core so far, or 0 if the system does not say. */
double noise_waited_s(void);
