CREATE TABLE shown AS
WITH speed AS (
    SELECT id FROM trial
    WHERE timed OR NOT (kind = 'benchmark' OR status = 'failed' OR oversubscribed
                        OR synchronous_sends))
SELECT prefix || run_id AS run, trial.plan_id AS plan, kind, batch, layout AS "P×R×T", splits,
       micro_batches AS depth, steps, iif(trial.id IN speed, 1e3 * step_s, NULL) AS "step (ms)",
       iif(trial.id IN speed, images_per_s, NULL) AS "samples/s",
       peak_bytes / 1048576.0 AS "peak (MiB)", 100 * test_accuracy AS "test (%)",
       trial.hpf_version AS hpf,
       trim(printf('%s%s%s%s', nullif(status, 'done') || ', ',
                   iif(trial.oversubscribed, 'oversubscribed, ', ''),
                   iif(synchronous_sends, 'synchronous sends, ', ''),
                   iif(disturbed, 'disturbed', '')),
            ', ') AS note,
       design AS _design
FROM trial JOIN design ON design.id = design JOIN prefix ON prefix.source = trial.source
ORDER BY trial.id;

INSERT INTO cited SELECT _design, 0 FROM shown;
INSERT INTO caption
VALUES ('setting', 'Measured. P×R×T is partitions × replicas × threads.'),
       ('setting', 'A run whose ranks shared cores has no speed.');
.read split_column.sql
