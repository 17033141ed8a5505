/* The ranks' side of a survey. */
#pragma once

#include "study/job.h"

/* Collective. Rank 0 answers with the event "survey". */
bool job_survey(const struct job *job, const struct comm *team, const struct topology *topology,
                struct error *err);
