/* Hosts unlike this one, which hwloc replays. */
#pragma once

#include "machine/topology.h"

/* The CPUs from `first` up to `end`. */
struct mask mask_from(int first, int end);

/* What the mask leaves of the host that hwloc's `variable` describes. The caller frees it. */
struct topology *replay(const char *variable, const char *value, struct mask mask);
