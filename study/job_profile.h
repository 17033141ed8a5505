/* The ranks' side of a profile. */
#pragma once

#include "study/job.h"

/* Collective. Rank 0 leaves what was measured for job_costs_take, also after a stop. */
bool job_profile(const struct job *job, const struct comm *team, const struct topology *topology,
                 struct progress *progress, struct error *err);
