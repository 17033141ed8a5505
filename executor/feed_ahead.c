#include "executor/feed_ahead.h"

#include "base/heap.h"
#include "base/random.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

struct ahead {
    const struct dataset *dataset;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct stretch *wanted;
    int count, current;
    int64_t done; /* of the current one */
    bool stops;
};

int64_t stretch_sample(const struct stretch *stretch, const struct dataset *dataset, int64_t index)
{
    int64_t position = stretch->first + index;
    if (!stretch->shuffled)
        return position;
    return random_permuted(stretch->key, position, dataset_samples(dataset, stretch->split));
}

static void *read_ahead(void *context)
{
    struct ahead *ahead = context;
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->stops) {
        if (ahead->current == ahead->count) {
            pthread_cond_wait(&ahead->changed, &ahead->lock);
            continue;
        }
        struct stretch stretch = ahead->wanted[ahead->current];
        if (ahead->done >= stretch.count) {
            ahead->current++;
            ahead->done = 0;
            continue;
        }
        int64_t index = ahead->done++;
        pthread_mutex_unlock(&ahead->lock);
        dataset_warm(ahead->dataset, stretch.split,
                     stretch_sample(&stretch, ahead->dataset, index));
        pthread_mutex_lock(&ahead->lock);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

struct ahead *ahead_start(const struct dataset *dataset, int count)
{
    struct ahead *ahead = NEW(struct ahead, 1);
    *ahead = (struct ahead){dataset, .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .wanted = NEW(struct stretch, count), .count = count};
    /* The thread inherits this mask, and so leaves signals to the others. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* for data/common/mapping.h */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&ahead->thread, NULL, read_ahead, ahead) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        return ahead;
    free(ahead->wanted);
    free(ahead);
    return NULL;
}

/* NULL tells it to stop. */
static void tell(struct ahead *ahead, const struct stretch *stretches)
{
    pthread_mutex_lock(&ahead->lock);
    if (stretches)
        memcpy(ahead->wanted, stretches, (size_t)ahead->count * sizeof *stretches);
    ahead->current = 0;
    ahead->done = 0;
    ahead->stops = !stretches;
    pthread_mutex_unlock(&ahead->lock);
    pthread_cond_signal(&ahead->changed);
}

void ahead_request(struct ahead *ahead, const struct stretch *stretches)
{
    if (ahead)
        tell(ahead, stretches);
}

void ahead_stop(struct ahead *ahead)
{
    if (!ahead)
        return;
    tell(ahead, NULL);
    pthread_join(ahead->thread, NULL);
    free(ahead->wanted);
    free(ahead);
}
