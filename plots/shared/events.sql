-- The table `event`: the plan's simulated actions, and those of the run in `traced`. The view
-- `traces` has the same rows, but SQLite would read all of a study's millions to find them.
CREATE TABLE event AS
WITH own AS (SELECT * FROM named_action WHERE plan_id = (SELECT plan_id FROM focus))
SELECT plan_id, NULL AS run_id, 'simulated' AS evidence, partition, action, chunk, micro_batch,
       start_s, end_s
FROM own
UNION ALL
SELECT (SELECT plan_id FROM traced), run_id, 'measured', partition, action, chunk, micro_batch,
       run_action.start_s, run_action.end_s
FROM run_action JOIN own USING (partition, position) WHERE run_id = (SELECT run_id FROM traced);
