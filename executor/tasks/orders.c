#include "executor/tasks/orders.h"

#include "base/activity.h"
#include "base/file.h"
#include "base/process.h"
#include "base/stop.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct file_path current(const struct orders *orders, const char *kind)
{
    char name[64];
    snprintf(name, sizeof name, "%s-%" PRId64, kind, orders->answered / ORDERS_PER_FILE);
    return file_within(orders->folder, name);
}

/* The line stays empty unless a whole one has come. */
static bool look(struct orders *orders, struct file_bytes *line, struct error *err)
{
    struct file_path path = current(orders, "orders");
    FILE *file = fopen(path.text, "re");
    if (!file)
        return error_failed(err, "cannot read %s: %s", path.text, strerror(errno));
    size_t room = 0;
    char *text = NULL;
    ssize_t size =
        fseeko(file, (off_t)orders->offset, SEEK_SET) == 0 ? getline(&text, &room, file) : -1;
    fclose(file);
    if (size > 0 && text[size - 1] == '\n') {
        *line = (struct file_bytes){.data = text, .size = (size_t)size};
        orders->offset += line->size;
    } else {
        free(text);
    }
    return true;
}

/* The caller may take any time, so waiting for it is no stall. */
static bool await_line(struct orders *orders, struct file_bytes *line, struct error *err)
{
    const double shortest_pause_s = 5e-5;
    const double longest_pause_s = 0.02;
    double started_s = process_now_s();
    while (stop_check(err) && look(orders, line, err)) {
        ACTIVITY("waiting for its caller");
        if (line->size)
            return true;
        process_sleep(fmin(shortest_pause_s + (process_now_s() - started_s) / 8, longest_pause_s));
    }
    return false;
}

/* The others would spin in a broadcast, on cores that the caller may need meanwhile. */
static bool share_line(struct orders *orders, struct file_bytes *line, struct error *err)
{
    const struct comm *world = orders->world;
    bool leads = comm_rank(world) == 0;
    bool ok = !leads || (stop_check(err) && look(orders, line, err));
    bool waits = ok && !line->size;
    comm_broadcast(world, &waits, sizeof waits);
    if (waits) {
        ok = !leads || await_line(orders, line, err);
        comm_rest(world);
    }
    if (!comm_agree(world, ok, err))
        return false;
    comm_broadcast(world, &line->size, sizeof line->size);
    if (!leads)
        line->data = NEW(char, line->size + 1);
    comm_broadcast(world, line->data, line->size);
    return true;
}

json_t *orders_await(struct orders *orders, struct error *err)
{
    struct file_bytes line = {0};
    json_t *order = share_line(orders, &line, err) ? json_parse(line.data, line.size, err) : NULL;
    free(line.data);
    return order;
}

bool orders_answer(struct orders *orders, const json_t *order, json_t *members, struct error *err)
{
    struct file_path path = current(orders, "answers");
    json_t *answer = event_named(json_text(order, "event", ""), members);
    bool ok = comm_rank(orders->world) != 0 || events_append(path.text, answer) ||
              error_failed(err, "cannot write %s: %s", path.text, strerror(errno));
    json_decref(answer);
    if (++orders->answered % ORDERS_PER_FILE == 0)
        orders->offset = 0;
    return comm_agree(orders->world, ok, err);
}
