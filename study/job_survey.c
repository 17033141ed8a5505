#include "study/job_survey.h"

#include "base/numbers.h"
#include "profiler/profiler.h"

#include <stdlib.h>

const struct field survey_fields[] = {
    FIELD(struct survey, machine.cpu_model),
    FIELD(struct survey, machine.cores),
    FIELD(struct survey, machine.cores_per_cache),
    FIELD(struct survey, machine.cores_per_socket),
    FIELD(struct survey, machine.l2_bytes),
    FIELD(struct survey, machine.l3_bytes),
    FIELD(struct survey, machine.memory_bytes),
    FIELD(struct survey, machine.network),
    FIELD(struct survey, machine.network_bytes_per_s),
    FIELD(struct survey, machine.speed),
    FIELD(struct survey, machine.socket_bytes_per_s),
    FIELD(struct survey, machine.oversubscription),
    FIELD(struct survey, hosts),
    FIELD(struct survey, ranks_per_host),
    FIELD(struct survey, cores_per_rank),
    FIELD(struct survey, uses_tcp),
    {0},
};

/* The cores that a host's ranks have between them. */
static bool describe_host(const struct comm *host, const struct topology *own,
                          struct machine *machine, struct error *err)
{
    struct mask *masks = comm_gather(host, topology_mask(own), sizeof *masks);
    for (int r = 1; r < comm_size(host); r++)
        mask_join(masks, &masks[r]);
    struct topology *topology = topology_load(masks, err);
    free(masks);
    if (topology)
        *machine = topology_describe(topology);
    topology_free(topology);
    return topology != NULL;
}

static double least(const struct comm *comm, double value)
{
    return -comm_max(comm, -value);
}

bool job_survey(const struct job *job, const struct comm *team, const struct topology *topology,
                struct error *err)
{
    struct survey found = {0};
    struct machine *machine = &found.machine;
    struct comm *host = comm_split_by_host(team);
    struct comm *leaders = comm_split(team, comm_rank(host) == 0 ? 0 : -1, comm_rank(team));
    struct comm *pair =
        comm_split(team, leaders && comm_size(leaders) > 1 && comm_rank(leaders) < 2 ? 0 : -1,
                   comm_rank(team));
    bool ok = comm_agree(team, describe_host(host, topology, machine, err), err);

    found.hosts = leaders ? comm_size(leaders) : 0;
    found.ranks_per_host = (int)least(team, comm_size(host));
    found.cores_per_rank = (int)least(team, topology_describe(topology).cores);
    machine_limit_cores(machine, (int)least(team, machine->cores));
    machine->memory_bytes = (size_t)least(team, (double)machine->memory_bytes);
    if (pair) {
        TEXT_SET(machine->network, topology_network());
        size_t tcp_bytes = comm_tcp_bytes();
        machine->network_bytes_per_s = profiler_bytes_per_s(pair);
        found.uses_tcp = comm_tcp_bytes() > tcp_bytes + MIB;
    }
    if (comm_rank(team) == 0)
        events_emit(events_to_file(job->events), "survey", event_members(survey_fields, &found));
    comm_free(pair);
    comm_free(leaders);
    comm_free(host);
    return ok;
}
