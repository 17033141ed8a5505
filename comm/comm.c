#include "comm/comm.h"

#include "base/algorithm.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"
#include "comm/private.h"
#include "comm/window.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static struct comm *wrap(MPI_Comm handle)
{
    if (handle == MPI_COMM_NULL)
        return NULL;
    struct comm *comm = NEW(struct comm, 1);
    comm->handle = handle;
    MPI_Comm_rank(handle, &comm->rank);
    MPI_Comm_size(handle, &comm->size);
    return comm;
}

struct comm *comm_start(void)
{
    /* Sites often name another one-sided component, such as ucx, which has no shared windows. */
    setenv("OMPI_MCA_osc", "sm", 1);
    /* Over TCP, a longer message waits for the receiver's consent, which queues behind all that the
     * receiver is sending. This is enough for a collective's segment and its header. */
    char *eager_bytes = text_format("%zu", SEGMENT_VALUES * sizeof(float) + KIB);
    setenv("OMPI_MCA_btl_tcp_eager_limit", eager_bytes, 0);
    free(eager_bytes);
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    return wrap(MPI_COMM_WORLD);
}

void comm_stop(struct comm *world)
{
    free(world);
    MPI_Finalize();
}

void comm_abort(enum status status)
{
    MPI_Abort(MPI_COMM_WORLD, (int)status);
    abort();
}

struct phrase comm_version(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(text, &length);
    text[strcspn(text, ",\n")] = '\0';
    struct phrase phrase;
    TEXT_SET(phrase.text, text);
    return phrase;
}

size_t comm_tcp_bytes(void)
{
    size_t bytes = 0;
    struct file_list files = file_list("/proc/self/fd", "");
    for (int i = 0; i < files.count; i++) {
        int file = (int)strtol(file_name(files.paths[i]), NULL, 10);
        struct tcp_info info = {0};
        socklen_t size = sizeof info;
        if (getsockopt(file, IPPROTO_TCP, TCP_INFO, &info, &size) == 0)
            bytes += info.tcpi_bytes_received;
    }
    file_list_free(&files);
    return bytes;
}

int comm_rank(const struct comm *comm)
{
    return comm->rank;
}

int comm_size(const struct comm *comm)
{
    return comm->size;
}

struct comm *comm_split(const struct comm *comm, int colour, int key)
{
    MPI_Comm part = MPI_COMM_NULL;
    WAITING(MPI_Comm_split(comm->handle, colour < 0 ? MPI_UNDEFINED : colour, key, &part));
    return wrap(part);
}

struct comm *comm_split_by_host(const struct comm *comm)
{
    MPI_Comm part = MPI_COMM_NULL;
    WAITING(
        MPI_Comm_split_type(comm->handle, MPI_COMM_TYPE_SHARED, comm->rank, MPI_INFO_NULL, &part));
    return wrap(part);
}

struct comm *comm_subset(const struct comm *comm, const int *ranks, int count)
{
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_group(comm->handle, &all);
    MPI_Group_incl(all, count, ranks, &some);
    WAITING(MPI_Comm_create_group(comm->handle, some, 0, &part));
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return wrap(part);
}

void comm_free(struct comm *comm)
{
    while (comm) {
        struct comm *urgent = comm->urgent;
        window_close(comm->window);
        MPI_Comm_free(&comm->handle);
        free(comm);
        comm = urgent;
    }
}

void comm_barrier(const struct comm *comm)
{
    WAITING(MPI_Barrier(comm->handle));
}

void comm_rest(const struct comm *comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(comm->handle, &request);
    /* Each waking disturbs whoever is being timed on this core, so they grow rarer. */
    double pause_s = 1e-4;
    activity_waiting(true);
    for (int done = 0; !done;) {
        for (int i = 0; i < 8 && !done; i++)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (!done)
            process_sleep(pause_s);
        pause_s = MIN(1.2 * pause_s, 0.05);
    }
    activity_waiting(false);
}

bool comm_agree(const struct comm *comm, bool ok, struct error *err)
{
    int first = ok ? comm->size : comm->rank;
    WAITING(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm->handle));
    if (first == comm->size)
        return true;
    WAITING(MPI_Bcast(err, sizeof *err, MPI_BYTE, first, comm->handle));
    return false;
}

/* MPI counts are ints, so long messages go in parts, here and between two ranks. */
void comm_broadcast(const struct comm *comm, void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += GIB)
        WAITING(MPI_Bcast((char *)data + at, (int)MIN(bytes - at, GIB), MPI_BYTE, 0, comm->handle));
}

void *comm_gather(const struct comm *comm, const void *data, size_t bytes)
{
    void *all = heap_zeroed((size_t)comm->size, bytes);
    WAITING(MPI_Allgather(data, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, comm->handle));
    return all;
}

void comm_sum(const struct comm *comm, double *values, int count)
{
    WAITING(MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, comm->handle));
}

double comm_max(const struct comm *comm, double value)
{
    WAITING(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, comm->handle));
    return value;
}

void comm_send(const struct comm *comm, int to, const void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += GIB)
        WAITING(MPI_Send((const char *)data + at, (int)MIN(bytes - at, GIB), MPI_BYTE, to,
                         COMM_TAGS, comm->handle));
}

void comm_receive(const struct comm *comm, int from, void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += GIB)
        WAITING(MPI_Recv((char *)data + at, (int)MIN(bytes - at, GIB), MPI_BYTE, from, COMM_TAGS,
                         comm->handle, MPI_STATUS_IGNORE));
}
