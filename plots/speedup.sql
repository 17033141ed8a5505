-- A row for each baseline of the plan, and then the plan. The last three columns head the figure.
WITH own AS (SELECT * FROM plans WHERE plan_id = ?1),
shown AS (
    SELECT CASE baseline WHEN 'one core' THEN 1 WHEN 'one process' THEN 2 ELSE 3 END AS place,
           baseline AS label, baselines.plan_id,
           coalesce((SELECT baseline_run_id FROM speedups
                     WHERE run_id = own.run_id AND baseline = baselines.baseline),
                    (SELECT run_id FROM plans JOIN runs USING (plan_id, run_id)
                     WHERE plan_id = baselines.plan_id AND (cpu_model, hpf_version, onednn_version) =
                           (SELECT cpu_model, hpf_version, onednn_version FROM runs
                            WHERE run_id = own.run_id))) AS run_id
    FROM baselines JOIN own USING (search_id)
    UNION ALL
    SELECT 4, 'plan ' || plan_id, plan_id, run_id FROM own WHERE NOT oversubscribed
),
timed AS (
    SELECT shown.*, partitions || '×' || replicas || '×' || threads AS layout,
           plans.predicted_step_s, runs.step_s
    FROM shown JOIN plans USING (plan_id) LEFT JOIN runs ON runs.run_id = shown.run_id
),
-- The first baseline that was measured, or with none the first of all.
base AS (SELECT * FROM timed ORDER BY step_s IS NULL OR place = 4, place LIMIT 1)
SELECT timed.label, timed.layout, timed.plan_id, timed.run_id,
       timed.predicted_step_s AS simulated_step_s, timed.step_s AS measured_step_s,
       base.predicted_step_s / timed.predicted_step_s AS simulated_speedup,
       base.step_s / timed.step_s AS measured_speedup,
       base.label AS baseline, own.batch, own.model
FROM timed, base, own
ORDER BY timed.place;
