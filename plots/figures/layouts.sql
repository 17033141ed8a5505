-- The best plan for each number of partitions, splits and replicas, at one batch.
INSERT INTO offer (design, x, slice)
SELECT id, printf('%d %d %d', partitions, splits, replicas), subject || batch FROM design
WHERE source = 1;
.read slice.sql

CREATE TABLE cell AS
SELECT * FROM (
    SELECT rated.*, iif(measured, 'measured', 'simulated') AS evidence,
           max(is_default) OVER (PARTITION BY x) AS has_choice,
           row_number() OVER (PARTITION BY x ORDER BY measured DESC, merit DESC, id) AS rank
    FROM offer JOIN rated ON id = design, option
    WHERE measured OR option.evidence IS NOT 'measured')
WHERE rank = 1;

-- Each cell must have room for its number, so the slowest columns and rows may have to go. Those
-- of the searches' choices go last.
CREATE TABLE shown AS
WITH wide AS (SELECT partitions, splits FROM cell GROUP BY 1, 2
              ORDER BY max(has_choice) DESC, max(merit) DESC
              LIMIT (SELECT CAST((width - 40) / iif(max(splits) < 1000, 22, 27) AS INTEGER)
                     FROM option, cell)),
tall AS (SELECT replicas FROM cell WHERE (partitions, splits) IN wide GROUP BY 1
         ORDER BY max(has_choice) DESC, max(merit) DESC
         LIMIT (SELECT iif(max(used_nodes) > 1, 10, 16) FROM cell))
SELECT dense_rank() OVER (ORDER BY splits, partitions) AS "column",
       dense_rank() OVER (ORDER BY replicas) AS row,
       partitions, replicas, batch / step_s AS samples_per_s, evidence, threads, micro_batches,
       schedule, batch, plan_id, runs, run_ids, outcome.hpf_version, used_nodes AS nodes,
       splits, id AS _design
FROM cell JOIN (SELECT design AS id, * FROM outcome) AS outcome USING (id, evidence)
WHERE (partitions, splits) IN wide AND replicas IN tall AND (SELECT count(*) FROM cell) > 1
ORDER BY 1, 2;

INSERT INTO citation SELECT _design, evidence FROM shown;
INSERT INTO caption
SELECT 'setting', printf('Throughput (samples/s) of each layout''s best stored plan%s. '
                         || 'Batch %d%s, up to %d cores.',
                         iif((SELECT max(nodes) FROM shown) > 1, ', and the nodes that it is on', ''),
                         batch, norm_groups,
                         (SELECT max(used_cores) FROM cell))
FROM setting, norm_groups;
INSERT INTO caption
SELECT 'note', CASE WHEN max(evidence) = 'measured' THEN 'Measured.'
                    WHEN min(evidence) = 'measured'
                        THEN 'Framed: measured. In parentheses: simulated.'
                    ELSE 'In parentheses: simulated.' END ||
               iif(count(*) < (SELECT count(*) FROM cell),
                   printf(' The %d layouts of slower rows and columns are left out.',
                          (SELECT count(*) FROM cell) - count(*)), '')
FROM shown;

SELECT partitions || iif((SELECT max(splits) FROM shown) > 1, '×' || splits, '') AS "partitions[]"
FROM shown GROUP BY "column";
SELECT DISTINCT replicas AS "replicas[]" FROM shown ORDER BY 1;
SELECT max(nodes) > 1 AS names_nodes,
       iif(max(splits) > 1, 'partitions × splits', 'partitions') AS x_label
FROM shown;
