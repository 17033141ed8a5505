-- Adds to scaling.sql the table `scaled`: each point's speedup and efficiency over the baseline.
.read scaling.sql

-- What could be a baseline, under each of its names. The smallest search comes first, among the
-- measured ones if there are two.
CREATE TABLE candidate AS
WITH plans AS (SELECT * FROM rated WHERE id IN study_plan),
named(name, design, x, given) AS (
    SELECT NULL, _design, _x, _given FROM point
    UNION SELECT label, _design, _x, _given FROM point
    UNION SELECT _name, _design, _x, _given FROM point
    UNION SELECT source.label, _design, _x, _given FROM point JOIN source ON id = _source
    UNION SELECT 'one-core', id, NULL, NULL FROM plans WHERE used_cores = 1
    UNION SELECT 'one-process', id, NULL, NULL FROM plans WHERE roles GLOB '*one process*'
    UNION SELECT 'one-node', id, iif(axis = 'nodes', 1, used_cores), NULL FROM plans, axis
          WHERE nodes = 1 AND place IS NOT NULL
            AND cores = (SELECT max(cores) FROM plans AS other
                         WHERE nodes = 1 AND source = plans.source)
    UNION SELECT '' || plan_id, id, NULL, NULL FROM rated WHERE source = 1)
SELECT name, source, design, measured_per_s, simulated_per_s,
       coalesce(x, iif(axis = 'cores', used_cores,
                       iif(used_nodes > 1, used_nodes, used_cores / node_cores))) AS x,
       CASE WHEN used_cores = 1 THEN '1 core'
            WHEN x IS NOT NULL THEN printf('%s %s%s', x, rtrim(axis, 's'), iif(x = 1, '', 's'))
            WHEN partitions * replicas * splits = 1 THEN printf('1 process on %d cores', used_cores)
            ELSE printf('plan %d on %d cores', plan_id, used_cores) END ||
           iif(strategy = 'sequential', '', ', ' || (SELECT label FROM strategy
                                                     WHERE strategy.name = rated.strategy)) ||
           split_words || iif(scaling = 'strong', '', printf(', batch %d', batch)) AS text,
       prefix,
       row_number() OVER (PARTITION BY name, source ORDER BY
           measured AND (x IS NULL OR (SELECT count(DISTINCT _x) FROM point
                                       WHERE evidence = 'measured' AND _source = source) > 1) DESC,
           given, measured DESC, batch * (scaling != 'strong'), merit DESC) AS rank
FROM named JOIN rated ON id = design JOIN prefix USING (source), axis
UNION ALL
SELECT label, 0, NULL, samples_per_s, NULL, min(_x),
       printf('%.10g %s%s', _x, rtrim(axis, 's'), iif(_x = 1, '', 's')), label || ': ', 1
FROM point, axis WHERE _source IS NULL GROUP BY label;

-- Different models cannot share a baseline, unless the user says that they do.
CREATE TABLE base AS
WITH wish AS (
    SELECT nullif(baseline, 'each') AS name,
           iif(baseline IS NULL, (SELECT count(DISTINCT digest) FROM setting) > 1,
               baseline = 'each') AS each
    FROM option),
found AS (SELECT candidate.* FROM candidate, wish WHERE candidate.name IS wish.name AND rank = 1)
SELECT users._source, found.*
FROM (SELECT DISTINCT _source FROM point) AS users, found, wish
WHERE source = iif(each AND _source IS NOT NULL, _source, (SELECT min(source) FROM found));

INSERT INTO mistake
SELECT printf('this study has no ''%s''; it has %s, each, and the ids of the first '
              || 'database''s plans, unless they are oversubscribed', baseline,
              (SELECT group_concat(name, ', ') FROM (
                   SELECT DISTINCT name FROM candidate
                   WHERE name NOT IN (SELECT '' || plan_id FROM design)
                     AND name NOT IN (SELECT label FROM strategy WHERE label != strategy.name)
                     AND name NOT GLOB '*: *'))), 'unknown_baseline'
FROM option WHERE EXISTS (SELECT 1 FROM point) AND NOT EXISTS (SELECT 1 FROM base);

-- Like is divided by like, where the baseline has both.
CREATE TABLE scaled AS
WITH divided AS (
    SELECT point.*, design AS _base_design, x AS _base_x, _x * 1.0 / x AS _ideal,
           iif(evidence = 'measured' AND measured_per_s IS NOT NULL OR simulated_per_s IS NULL,
               'measured', 'simulated') AS _base_evidence,
           iif(evidence = 'measured', coalesce(measured_per_s, simulated_per_s),
               coalesce(simulated_per_s, measured_per_s)) AS _base_per_s,
           prefix || text AS _base_text
    FROM point JOIN base ON base._source IS point._source),
marked AS (
    SELECT *, _design IS _base_design AND evidence = 'simulated' AND _base_evidence = 'simulated'
                  AS _is_base
    FROM divided)
SELECT *, samples_per_s / _base_per_s AS _speedup,
       iif(_is_base, 1.0, samples_per_s_low / _base_per_s) AS _low,
       iif(_is_base, 1.0, samples_per_s_high / _base_per_s) AS _high
FROM marked ORDER BY series, _x;

INSERT INTO citation SELECT DISTINCT _base_design, _base_evidence FROM scaled;

INSERT INTO caption
WITH rates AS (SELECT DISTINCT _base_text, _base_evidence, _base_per_s FROM scaled ORDER BY 1, 2),
texts AS (
    SELECT printf('%s (%s)', _base_text,
                  group_concat(printf('%s %s samples/s', _base_evidence, digits(_base_per_s)),
                               ', ')) AS text
    FROM rates GROUP BY _base_text)
SELECT 'setting', printf('Baseline%s: %s.', iif(count(*) > 1, 's', ''),
                         group_concat(replace(text, ': ', ', '), '; '))
FROM texts;

INSERT INTO warning
SELECT DISTINCT printf('%sMeasured points are divided by a simulated baseline, which is plan %d',
                       prefix, design.plan_id), 'unmeasured_plan'
FROM scaled JOIN design ON design.id = _base_design JOIN prefix USING (source)
WHERE evidence = 'measured' AND _base_evidence = 'simulated';

INSERT INTO caption SELECT * FROM bars_note;
INSERT INTO legend (label, colour, line) VALUES ('ideal', '#555555', 'dotted');
