/* The other programs that hpf starts. */
#pragma once

#include "base/heap.h"

/* The path of the copy that belongs to this build, such as the mpirun of the MPI that it was linked
 * with. Where there is none, the name itself, for a search of PATH. The caller frees it. */
NEVER_NULL char *tools_find(const char *name);
