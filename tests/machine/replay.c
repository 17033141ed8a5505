#include "tests/machine/replay.h"

#include "tests/testing.h"

#include <stdlib.h>

struct mask mask_from(int first, int end)
{
    struct mask mask = {0};
    for (int cpu = first; cpu < end; cpu++)
        mask_add(&mask, cpu);
    return mask;
}

struct topology *replay(const char *variable, const char *value, struct mask mask)
{
    setenv(variable, value, 1);
    struct error err;
    struct topology *topology = topology_load(&mask, &err);
    unsetenv(variable);
    assert_ok(topology, &err);
    return topology;
}
