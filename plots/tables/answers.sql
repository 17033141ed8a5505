.read answer.sql
CREATE TABLE shown AS
SELECT plan_id AS plan, allowed_hosts AS "nodes given", hosts AS "nodes used", cores AS "cores used",
       layout AS "P×R×T", splits, 1e3 * predicted_step_s AS "step (ms)",
       100 * efficiency AS "efficiency (%)",
       predicted_training_s / 3600 AS "training (h)", node_hours AS "node-hours",
       limited_by AS "limited by", remedy AS "lifted by", iif(recommended, 'recommended', '') AS note
FROM answer;
INSERT INTO caption
VALUES ('setting', 'All times are simulated. P×R×T is partitions × replicas × threads.');
.read split_column.sql
