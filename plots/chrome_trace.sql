-- A process for each kind of evidence and a thread for each partition. Times are microseconds.
CREATE TABLE traced AS
SELECT trial.* FROM trial JOIN focus USING (twin) WHERE traced ORDER BY run_id DESC LIMIT 1;
.read events.sql

WITH shown AS (SELECT *, 1 + (run_id IS NOT NULL) AS pid FROM event)
SELECT DISTINCT json_object(
    'ph', 'M', 'name', 'process_name', 'pid', pid,
    'args', json_object('name', evidence || ': plan ' || plan_id || coalesce(
        ', run ' || run_id || (SELECT iif(oversubscribed, ' (oversubscribed)', '') FROM traced), '')))
FROM shown
UNION ALL
SELECT DISTINCT json_object('ph', 'M', 'name', 'thread_name', 'pid', pid, 'tid', partition,
                            'args', json_object('name', 'partition ' || partition))
FROM shown
UNION ALL
SELECT json_object('ph', 'X', 'name', action, 'cat', evidence, 'pid', pid, 'tid', partition,
                   'ts', 1e6 * start_s, 'dur', 1e6 * (end_s - start_s),
                   'args', json_object('chunk', chunk, 'micro_batch', micro_batch))
FROM shown;
