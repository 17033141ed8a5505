#include "executor/feed_crew.h"

#include "base/activity.h"
#include "base/process.h"
#include "base/stop.h"
#include "machine/limits.h"

struct opening {
    const struct comm *world;
    double started_s;
};

static void tick(void)
{
    ACTIVITY("opening the data");
}

/* Unless opening is slow, a request to stop is left to training, which writes a checkpoint. */
static bool agree(const void *context, bool ok, struct error *err)
{
    const struct opening *opening = context;
    const double patience_s = 5;
    tick();
    if (ok && process_now_s() > opening->started_s + patience_s)
        ok = stop_check(err);
    return comm_agree(opening->world, ok, err);
}

static void broadcast(const void *context, void *data, size_t bytes)
{
    comm_broadcast(((const struct opening *)context)->world, data, bytes);
}

static void *gather(const void *context, const void *data, size_t bytes)
{
    return comm_gather(((const struct opening *)context)->world, data, bytes);
}

struct dataset *crew_open_dataset(const struct execution *execution,
                                  struct dataset_request *request, struct error *err)
{
    const struct comm *world = execution->world;
    struct opening opening = {world, process_now_s()};
    struct crew crew = {.rank = comm_rank(world),
                        .size = comm_size(world),
                        .host = comm_rank(world),
                        .progress = execution->progress,
                        .tick = tick,
                        .context = &opening,
                        .agree = agree,
                        .broadcast = broadcast,
                        .gather = gather};
    struct comm *host = comm_split_by_host(world);
    comm_broadcast(host, &crew.host, sizeof crew.host);
    /* The ranks share the pages, but some batch systems add up their resident sets. */
    request->mapped_bytes = limits_memory_bytes() / 4 / (size_t)comm_size(host);
    comm_free(host);
    execution->progress->shown_s = opening.started_s;
    return dataset_open(request, &crew, err);
}
