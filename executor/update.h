/* The update of a rank's weights, after the step's sums. Nothing here communicates. */
#pragma once

#include "executor/sums.h"

/* The update follows the step's sums, and is left out if any rank's samples were unsound. */
bool update_is_due(const struct step_sums *sums);
struct update update_prepare(const struct stage *stage, const struct step_spec *spec);

/* Whether a unit's last weight pass moves its first weight in this step, and what it needs for
 * that.
 */
bool update_is_joined(const struct stage *stage, const struct step_spec *spec,
                      const struct step_sums *sums, int unit);
struct joined_update update_join(const struct stage *stage, const struct step_spec *spec,
                                 const struct step_sums *sums, int unit);

/* Moves this replica's shards of one allgather, and clears the gradients of all its shards. `next`
 * counts the stage's shards from 0. */
void update_shards(const struct stage *stage, const struct step_spec *spec,
                   const struct step_sums *sums, const struct update *update, int gather,
                   int *next);

/* Once the allgathers are complete. */
void update_finish_shards(const struct stage *stage);

/* In place of those two, unless the plan is sharded. */
void update_units(const struct stage *stage, const struct step_spec *spec,
                  const struct step_sums *sums, const struct update *update);
