/* The machine file of the hosts at hand. */
#pragma once

#include "study/session.h"

/* Surveys and measures them, and unless `path` is NULL writes the text to that new file. The caller
 * frees the text, which is NULL after an error. */
char *describe_hosts(struct session *session, const char *path, struct error *err);

/* The ranks' side of it. Collective. */
bool describe_job(const struct job *job, const struct comm *team, const struct topology *topology,
                  struct progress *progress, struct error *err);
