#include "kernels/tasks.h"

#include "base/numbers.h"

void tasks_deal(struct task_share *shares, int threads, int items)
{
    for (int thread = 0; thread < threads; thread++) {
        atomic_init(&shares[thread].next, (int)share_begin(items, threads, thread));
        shares[thread].end = (int)share_begin(items, threads, thread + 1);
    }
}

static int length_at(const struct tasks *tasks, int first, int left)
{
    struct task_sizes sizes = tasks->sizes;
    int most = MIN(sizes.most, sizes.period - first % sizes.period);
    bool keeps_half = tasks->threads > 1 && left / 2 >= sizes.least;
    return MIN(most, keeps_half ? left / 2 : left);
}

bool tasks_next(struct tasks *tasks)
{
    for (; tasks->emptied < tasks->threads; tasks->emptied++) {
        struct task_share *share =
            &tasks->shares[(tasks->thread + tasks->emptied) % tasks->threads];
        tasks->first = atomic_load_explicit(&share->next, memory_order_relaxed);
        while (tasks->first < share->end) {
            tasks->end = tasks->first + length_at(tasks, tasks->first, share->end - tasks->first);
            if (atomic_compare_exchange_weak(&share->next, &tasks->first, tasks->end))
                return true;
        }
    }
    return false;
}
