#include "machine/machine.h"

#include "base/numbers.h"
#include "base/text.h"

const char *const tier_names[TIER_COUNT] = {"cache", "socket", "network"};
const char *const link_operation_names[LINK_OPERATION_COUNT] = {"transfer", "stream", "allreduce",
                                                                "overlapped_allreduce"};

bool machine_network_matches(const struct machine *a, const struct machine *b)
{
    /* Wider than the noise of one quick measurement, and narrower than a change of network. */
    const double same_network = 1.5;
    return text_equal(a->network, b->network) &&
           a->network_bytes_per_s <= same_network * b->network_bytes_per_s &&
           b->network_bytes_per_s <= same_network * a->network_bytes_per_s;
}

bool machine_matches(const struct machine *a, const struct machine *b)
{
    return text_equal(a->name, b->name) && text_equal(a->cpu_model, b->cpu_model) &&
           a->cores == b->cores && a->cores_per_cache == b->cores_per_cache &&
           a->cores_per_socket == b->cores_per_socket && a->l2_bytes == b->l2_bytes &&
           a->l3_bytes == b->l3_bytes && machine_network_matches(a, b);
}

void machine_limit_cores(struct machine *machine, int cores)
{
    machine->cores = MIN(machine->cores, cores);
    machine->cores_per_socket = MIN(machine->cores_per_socket, machine->cores);
    machine->cores_per_cache = MIN(machine->cores_per_cache, machine->cores_per_socket);
}

int machine_first_core(const struct machine *machine, int threads, int ranks, int local)
{
    const int domains[] = {machine->cores_per_cache, machine->cores_per_socket};
    for (int i = 0; i < COUNT_OF(domains); i++) {
        int ranks_per_domain = domains[i] / threads;
        if (ranks_per_domain * (machine->cores / domains[i]) >= ranks)
            return local / ranks_per_domain * domains[i] + local % ranks_per_domain * threads;
    }
    return local * threads % machine->cores;
}

enum tier machine_tier(const struct machine *machine, int core_a, int core_b)
{
    int size = machine->cores_per_cache;
    return core_a / size == core_b / size ? TIER_CACHE : TIER_SOCKET;
}
