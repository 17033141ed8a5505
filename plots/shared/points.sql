-- From the offers and the peers' to the table `point`, and its legend. A series has the best plan
-- at each x, measured, simulated or both.
CREATE TABLE best AS
SELECT * FROM (
    SELECT offer.*, source, measured,
           min(derived) FILTER (WHERE own) OVER (PARTITION BY source, series) AS only_derived,
           row_number() OVER (PARTITION BY source, series, x
                              ORDER BY measured DESC, merit DESC, id) AS rank
    FROM offer JOIN rated ON id = design)
WHERE rank = 1;

CREATE TABLE raw_point AS
WITH wanting AS (SELECT source, series FROM best WHERE NOT measured),
unmeasured AS (
    SELECT source FROM best GROUP BY source, x HAVING max(own) AND NOT max(measured)
    UNION SELECT source FROM best GROUP BY source
          HAVING count(DISTINCT x) FILTER (WHERE measured) < 2)
SELECT source, series AS name, prefix || label AS label, style, only_derived AS derived, x,
       outcome.evidence, design, cores, nodes, batch, micro_batches,
       batch / step_s AS samples_per_s, batch / slow_s AS low, batch / fast_s AS high, step_s,
       runs, disturbed, run_ids, outcome.hpf_version
FROM best JOIN outcome USING (design) JOIN prefix USING (source), option
JOIN (SELECT id, cores, nodes, batch, micro_batches FROM design) ON id = design
WHERE outcome.evidence = 'measured' OR iif(option.evidence IS NULL,
    (source, series) IN wanting AND (NOT only_derived OR source IN unmeasured),
    option.evidence != 'measured');

-- A series is not measured just because the plan on one core is, from which all of them start.
DELETE FROM raw_point
WHERE (source, name, evidence) IN (
    SELECT source, name, evidence FROM raw_point JOIN best USING (source, design, x)
    WHERE series = name
    GROUP BY 1, 2, 3 HAVING count(*) = 1 AND best.derived AND x = 1 AND evidence = 'measured');

-- A by-product with one point says nothing of a trend.
DELETE FROM raw_point
WHERE (source, name, evidence) IN (SELECT source, name, evidence FROM raw_point
                                   GROUP BY 1, 2, 3 HAVING count(*) = 1 AND min(derived)
                                                       AND evidence = 'simulated')
  AND (SELECT strategies FROM option) IS NULL;

INSERT INTO raw_point
SELECT NULL, name, name, 5 + (SELECT count(DISTINCT other.name) FROM peer_file AS other
                              WHERE other.rowid <= (SELECT min(rowid) FROM peer_file
                                                    WHERE peer_file.name = peer_offer.name)),
       0, x, 'measured', NULL, cores, nodes, batch, micro_batches, quantile(samples_per_s, 0.5),
       min(samples_per_s), max(samples_per_s), batch / quantile(samples_per_s, 0.5), count(*),
       NULL, NULL, NULL
FROM peer_offer GROUP BY name, x;

-- One x is no curve.
DELETE FROM raw_point
WHERE (SELECT count(DISTINCT x) FROM raw_point) < 2 OR NOT EXISTS (SELECT 1 FROM best);

CREATE TABLE point AS
SELECT dense_rank() OVER (ORDER BY raw.source IS NULL, raw.source, style, name, evidence) AS series,
       iif((SELECT count(*) FROM source) = 1, style,
           dense_rank() OVER (ORDER BY raw.source IS NULL, raw.source, style, name)) AS _style,
       x AS _x, raw.source AS _source, design AS _design, name AS _name, evidence,
       iif(used_cores = 1 AND x = 1, 1, raw.cores) AS cores,
       iif(used_cores = 1 AND x = 1, 1, raw.nodes) AS nodes,
       raw.batch, raw.micro_batches, samples_per_s, low AS samples_per_s_low,
       high AS samples_per_s_high, step_s, partitions, replicas, threads, schedule, plan_id, runs,
       disturbed AS disturbed_runs, run_ids, raw.hpf_version, label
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

INSERT INTO warning
SELECT printf('The database %s has nothing for it.', path) FROM source
WHERE id NOT IN (SELECT _source FROM point WHERE _source NOTNULL);

SELECT (SELECT count(*) FROM legend) AS curves;
SELECT DISTINCT _x AS "x_ticks[]" FROM point ORDER BY 1;
