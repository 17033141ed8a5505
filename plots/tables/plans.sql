CREATE TABLE shown AS
SELECT plan_id AS plan, strategy, layout AS "P×R×T", splits, used_nodes AS nodes,
       micro_batches AS depth, schedule, recompute,
       iif(oversubscribed, NULL, 1e3 * predicted_step_s) AS "simulated (ms)",
       iif(oversubscribed, NULL, 1e3 * step_s) AS "measured (ms)",
       predicted_peak_bytes / 1048576.0 AS "simulated (MiB)",
       trim(printf('%s%s%s%s', iif(is_default, 'chosen, ', ''), roles || ', ',
                   iif(sharded, 'sharded, ', ''),
                   iif(oversubscribed, 'oversubscribed', '')), ', ') AS note,
       id AS _design
FROM design LEFT JOIN timing USING (twin)
WHERE source = 1 AND search_id = (SELECT search_id FROM focus) ORDER BY plan_id;

INSERT INTO citation SELECT design, evidence FROM shown JOIN outcome ON design = _design;
INSERT INTO cited SELECT id, 0 FROM focus;
INSERT INTO caption
SELECT 'setting', printf('Step time and the largest rank''s memory at batch %d, given %s. P×R×T is '
                         || 'partitions × replicas × threads.', batch, allocation)
FROM focus;
.read split_column.sql
