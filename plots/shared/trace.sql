-- The table `event`: the plan's simulated step, and the last one of its latest timed run or else
-- training. A run whose ranks shared cores is never taken.
.read plan.sql
CREATE TABLE traced AS
SELECT trial.* FROM trial JOIN focus USING (twin)
WHERE traced AND NOT trial.oversubscribed AND NOT focus.oversubscribed AND NOT synchronous_sends
  AND kind IN ('benchmark', 'training')
ORDER BY timed DESC, run_id DESC LIMIT 1;

.read events.sql

INSERT INTO cited SELECT id, NULL FROM focus UNION ALL SELECT design, id FROM traced;
INSERT INTO caption
SELECT 'note', 'The plan is oversubscribed, so this shows its order of work and not its speed.'
FROM focus WHERE oversubscribed;
INSERT INTO warning
SELECT printf('Plan %d has no measured step to show', plan_id), 'unmeasured_plan'
FROM focus, option
WHERE NOT extrapolated AND NOT oversubscribed AND evidence IS NOT 'simulated'
  AND NOT EXISTS (SELECT 1 FROM traced);

CREATE TABLE panel AS
SELECT evidence, run_id, max(end_s) AS step_s,
       iif(run_id IS NULL, 'Simulated', 'Measured') || ': ' ||
           iif(max(end_s) < 1, digits(1e3 * max(end_s)) || ' ms', digits(max(end_s)) || ' s') ||
           iif(run_id IS NULL, '', ' (one step)') AS title
FROM event GROUP BY evidence, run_id;
