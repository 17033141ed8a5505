-- One core is the fastest such plan of any search, as in the scaling figures.
CREATE TABLE bar AS
WITH role(place, label, plan_id) AS (
    SELECT * FROM (
        SELECT 1, 'one core', rated.plan_id FROM rated JOIN focus USING (source, subject, batch)
        WHERE rated.used_cores = 1 ORDER BY measured DESC, merit DESC, rated.id LIMIT 1)
    UNION ALL
    SELECT iif(baseline = 'one process', 2, 3), baseline, baselines.plan_id
    FROM baselines JOIN focus USING (search_id) WHERE baseline != 'one core' AND cores > 1
    UNION ALL
    SELECT 4, 'plan ' || plan_id, plan_id FROM focus WHERE cores > 1)
SELECT role.place, label, id, layout, splits, plan_id, measured, measured_per_s, simulated_per_s
FROM role JOIN rated USING (plan_id) WHERE source = 1;

-- The one that the user named, or else the first that was measured.
CREATE TABLE base AS
SELECT bar.* FROM bar, option WHERE place < 4
ORDER BY label = replace(baseline, '-', ' ') OR '' || plan_id = baseline DESC, measured DESC, place
LIMIT 1;

CREATE TABLE shown AS
WITH bars AS (
    SELECT bar.*, outcome.*, batch,
           iif(outcome.evidence = 'measured', base.measured_per_s, base.simulated_per_s)
               AS base_per_s
    FROM bar JOIN outcome ON design = bar.id, base, (SELECT batch FROM focus), option
    WHERE outcome.evidence = 'measured' OR option.evidence IS NOT 'measured')
SELECT dense_rank() OVER (ORDER BY evidence DESC) AS series,
       dense_rank() OVER (ORDER BY place) AS position, batch / step_s / base_per_s AS speedup,
       batch / slow_s / base_per_s AS speedup_low, batch / fast_s / base_per_s AS speedup_high,
       evidence, step_s, label, layout, plan_id, runs, run_ids, hpf_version, splits,
       id AS _design
FROM bars WHERE base_per_s IS NOT NULL AND EXISTS (SELECT 1 FROM bar WHERE place = 4)
ORDER BY series, position;

INSERT INTO warning
SELECT printf('Its measurements are left out, since its baseline, plan %d, has none', plan_id),
       'unmeasured_plan'
FROM base
WHERE NOT measured AND EXISTS (SELECT 1 FROM bar WHERE measured);

INSERT INTO citation SELECT DISTINCT _design, evidence FROM shown;
INSERT INTO legend (series, label, colour, mark)
SELECT DISTINCT series, evidence, iif(evidence = 'measured', '#56b4e9', '#0072b2'),
       iif(evidence = 'measured', 'box', 'open box') FROM shown;
INSERT INTO caption
SELECT 'setting', printf('Strong scaling, batch %d; plan %d uses %s. Baseline: %s.', batch,
                         focus.plan_id, occupation, label)
FROM focus, base;
INSERT INTO caption SELECT * FROM bars_note;

SELECT label AS "bar_label[]", layout AS "bar_layout[]",
       iif(splits > 1, splits || ' splits', '') AS "bar_splits[]"
FROM shown GROUP BY position;
SELECT max(splits) > 1 AS names_splits FROM shown;
