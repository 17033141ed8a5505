-- From the offers and the peers' to the table `point`, and its legend. For each x, a series takes
-- its best measured plan and its best simulated one. Of those that then stand at one place, a
-- measured one comes first, and then the faster.
CREATE TABLE best AS
WITH ranked AS (
    SELECT offer.*, source, measured, merit, is_default,
           min(derived) FILTER (WHERE own) OVER (PARTITION BY source, series) AS only_derived,
           row_number() OVER (own_x ORDER BY measured DESC, merit DESC, id) = 1 OR
           row_number() OVER (own_x ORDER BY is_default DESC, simulated_per_s DESC, id) = 1
               AS is_taken
    FROM offer JOIN rated ON id = design WINDOW own_x AS (PARTITION BY source, series, x)),
placed AS (
    SELECT design, coalesce(stands_at, x) AS x, min(x) OVER place AS given, own, series, label,
           style, derived, source, measured, only_derived, max(is_default) OVER place AS is_chosen,
           row_number() OVER (place ORDER BY measured DESC, merit DESC, design) AS rank
    FROM ranked WHERE is_taken WINDOW place AS (PARTITION BY source, series, coalesce(stands_at, x)))
SELECT * FROM placed WHERE rank = 1;

CREATE TABLE raw_point AS
WITH wanting AS (SELECT source, series FROM best WHERE NOT measured),
unmeasured AS (
    SELECT source FROM best GROUP BY source, given HAVING max(own) AND NOT max(measured)
    UNION SELECT source FROM best GROUP BY source
          HAVING count(DISTINCT x) FILTER (WHERE measured) < 2)
SELECT source, series AS name, prefix || label AS label, style, only_derived AS derived, x,
       given, is_chosen, outcome.evidence, design, cores, nodes, batch, micro_batches,
       batch / step_s AS samples_per_s, batch / iif(runs, slow_s, predicted_high_s) AS low,
       batch / iif(runs, fast_s, predicted_low_s) AS high, step_s,
       runs, disturbed, run_ids, outcome.hpf_version
FROM best JOIN outcome USING (design) JOIN prefix USING (source), option
JOIN (SELECT id, used_cores AS cores, used_nodes AS nodes, batch, micro_batches, predicted_low_s,
             predicted_high_s FROM design) ON id = design
WHERE outcome.evidence = 'measured' OR iif(option.evidence IS NULL,
    (source, series) IN wanting AND (NOT only_derived OR source IN unmeasured),
    option.evidence != 'measured');

-- A series is not measured just because the plan on one core is, from which all of them start.
DELETE FROM raw_point
WHERE (source, name, evidence) IN (
    SELECT source, name, evidence FROM raw_point JOIN best USING (source, design, x)
    WHERE series = name
    GROUP BY 1, 2, 3 HAVING count(*) = 1 AND best.derived AND x = 1 AND evidence = 'measured');

-- A by-product with one point says nothing of a trend, but a search's choice must show somewhere.
DELETE FROM raw_point
WHERE (source, name, evidence) IN (SELECT source, name, evidence FROM raw_point
                                   GROUP BY 1, 2, 3 HAVING count(*) = 1 AND min(derived)
                                                       AND evidence = 'simulated')
  AND (NOT is_chosen OR design IN (SELECT design FROM raw_point WHERE NOT derived))
  AND (SELECT strategies FROM option) IS NULL;

INSERT INTO raw_point
SELECT NULL, name, name, 5 + (SELECT count(DISTINCT other.name) FROM peer_file AS other
                              WHERE other.rowid <= (SELECT min(rowid) FROM peer_file
                                                    WHERE peer_file.name = peer_offer.name)),
       0, x, x, 1, 'measured', NULL, cores, nodes, batch, micro_batches, quantile(samples_per_s, 0.5),
       min(samples_per_s), max(samples_per_s), batch / quantile(samples_per_s, 0.5), count(*),
       NULL, NULL, NULL
FROM peer_offer GROUP BY name, x;

-- One x is no curve.
DELETE FROM raw_point
WHERE NOT EXISTS (SELECT 1 FROM best) OR (SELECT count(DISTINCT x) FROM raw_point) < 2
  AND (SELECT count(DISTINCT x) FROM offer JOIN design ON id = design WHERE is_default) < 2;

CREATE TABLE point AS
SELECT dense_rank() OVER (ORDER BY raw.source IS NULL, raw.source, style, name, evidence) AS series,
       iif((SELECT count(*) FROM source) = 1, style,
           dense_rank() OVER (ORDER BY raw.source IS NULL, raw.source, style, name)) AS _style,
       x AS _x, given AS _given, derived AS _derived, is_chosen AS _chosen, raw.source AS _source,
       design AS _design, name AS _name, evidence, raw.cores, raw.nodes,
       raw.batch, raw.micro_batches, samples_per_s, low AS samples_per_s_low,
       high AS samples_per_s_high, step_s, partitions, replicas, threads, schedule, plan_id, runs,
       disturbed AS disturbed_runs, run_ids, raw.hpf_version, label,
       design.cores AS allowed_cores, design.nodes AS allowed_nodes, splits
FROM raw_point AS raw LEFT JOIN design ON id = design
ORDER BY series, x;

INSERT INTO citation SELECT DISTINCT _design, evidence FROM point;

INSERT INTO legend
SELECT DISTINCT series,
       label || iif(EXISTS (SELECT 1 FROM point WHERE evidence = 'simulated'),
                    ' (' || evidence || ')', ''),
       colour, shape, iif(evidence = 'measured', 'solid', 'dashed'),
       iif(evidence = 'measured', 'filled', 'open')
FROM point JOIN palette ON style = _style;

INSERT INTO warning (text)
SELECT printf('The database %s has nothing for it.', path) FROM source
WHERE id NOT IN (SELECT _source FROM point WHERE _source NOTNULL);

-- Bands would hide each other, so by-products have none, unless the choices are only among them.
CREATE TABLE interval AS
SELECT series, CASE WHEN evidence = 'measured' THEN 'bars'
                    WHEN max(_derived) AND (NOT max(_chosen) OR
                        EXISTS (SELECT 1 FROM point WHERE _name = 'auto' AND _source)) THEN ''
                    WHEN count(*) = 1 THEN 'bars' ELSE 'band' END AS look
FROM point GROUP BY series;
INSERT INTO caption SELECT DISTINCT 'note', 'Shaded: the prediction''s interval.' FROM interval
WHERE look = 'band';
INSERT INTO caption
SELECT 'note', printf('Up to %d splits share a sample.', max(splits)) FROM point
GROUP BY NULL HAVING max(splits) > 1;

SELECT (SELECT count(*) FROM legend) AS curves;
SELECT look AS "interval[]" FROM interval ORDER BY series;
SELECT _x AS "x_ticks[]" FROM point
WHERE _x IN (SELECT x FROM offer UNION SELECT min(_x) FROM point UNION SELECT max(_x) FROM point)
   OR _source IS NULL
GROUP BY 1 ORDER BY 1;
