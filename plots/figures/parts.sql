-- The first database's fastest choice at each count that is used, as the mean over its partitions.
.read counts.sql
DELETE FROM offer WHERE design NOT IN (SELECT id FROM design WHERE source = 1 AND is_default);
DELETE FROM setting WHERE source != 1;

CREATE TABLE bar AS
WITH given AS (SELECT design, stands_at, max(simulated_per_s) AS per_s
               FROM offer JOIN rated ON id = design GROUP BY x),
used AS (SELECT design, stands_at, max(per_s) FROM given GROUP BY stands_at)
SELECT dense_rank() OVER (ORDER BY stands_at) AS position, stands_at, design.*,
       avg(compute_s) AS compute_s, avg(transfer_s) AS transfer_s, avg(allreduce_s) AS allreduce_s,
       avg(update_s) AS update_s, avg(bubble_s) AS bubble_s
FROM used JOIN design ON id = design JOIN partitions USING (plan_id)
WHERE (SELECT count(*) FROM given) > 1 GROUP BY id;

CREATE TABLE shown AS
WITH share AS (
    SELECT bar.*, name AS part, step_part.rowid AS series,
           CASE name WHEN 'compute' THEN compute_s WHEN 'transfer' THEN transfer_s
                     WHEN 'allreduce' THEN allreduce_s WHEN 'update' THEN update_s ELSE bubble_s END
               AS seconds
    FROM bar, step_part)
SELECT series, position, used_nodes AS nodes, used_cores AS cores, part, seconds,
       100 * seconds / predicted_step_s AS percent,
       100 * total(seconds) OVER (PARTITION BY position ORDER BY series) / predicted_step_s
           AS end_percent,
       predicted_step_s AS step_s, partitions, replicas, threads, 'simulated' AS evidence, plan_id,
       splits
FROM share ORDER BY position, series;

INSERT INTO citation SELECT id, 'simulated' FROM bar;
INSERT INTO legend (series, label, colour, mark) SELECT rowid, label, colour, 'box' FROM step_part;
INSERT INTO caption SELECT * FROM workloads
UNION ALL SELECT 'note', 'Bars are means over the best plan''s partitions, under its step time.'
UNION ALL SELECT DISTINCT 'note', 'Allreduce includes the exchanges among splits.' FROM bar
          WHERE splits > 1
UNION ALL SELECT * FROM unused_note;

SELECT axis AS x_label FROM axis;
SELECT stands_at AS "bar_amount[]", predicted_step_s AS "bar_step_s[]" FROM bar ORDER BY position;
