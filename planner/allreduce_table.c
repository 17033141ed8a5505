#include "planner/allreduce_table.h"

#include "planner/collective_cost.h"

struct allreduce_table allreduce_table_for(const struct described *described, int hosts,
                                           int ranks_per_host)
{
    const struct machine *machine = &described->machine;
    struct links links = links_create(machine, described->links, described->link_count);
    struct placement placement = placement_even(machine, hosts, ranks_per_host);
    struct allreduce_table table;
    for (int s = 0; s < ALLREDUCE_SIZES; s++) {
        table.bytes[s] = (size_t)8 << s;
        for (int a = 0; a < ALGORITHM_COUNT; a++)
            table.seconds[s][a] = collective_price(&links, algorithm_at(COLLECTIVE_ALLREDUCE, a),
                                                   &placement, (double)table.bytes[s])
                                      .seconds;
    }
    links_free(&links);
    return table;
}
