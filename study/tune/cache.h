/* The user's cache of measured costs, in $XDG_CACHE_HOME/hpf. It has a database for each machine,
 * build and haste, with one profile in it. Nothing here fails: what cannot be used is not cached.
 */
#pragma once

#include "base/file.h"
#include "schedule/profile.h"

/* Gives the profile the costs that are cached for its machine, versions and haste, and returns
 * their file. Without any, the path is empty and the profile stays as it is. It keeps its id. */
struct file_path cache_load(const struct graph *graph, struct profile *profile);

/* Adds what the cache lacks, unless other load has spoiled the profile. */
void cache_store(const struct graph *graph, const struct profile *profile);

/* Drops all that is cached for the profile's machine and versions. */
void cache_forget(const struct profile *profile);
