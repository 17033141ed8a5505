-- Runs. schema.sql has the rest, and the conventions.

CREATE TABLE run (
    id INTEGER PRIMARY KEY,
    token INTEGER NOT NULL UNIQUE, -- the same in every database that has the run
    created TEXT NOT NULL,
    plan_id INTEGER NOT NULL REFERENCES plan,
    plan_token INTEGER NOT NULL, -- for a file of results, which has no plans
    kind TEXT NOT NULL, status TEXT NOT NULL, error TEXT NOT NULL,
    benchmark INTEGER AS (kind = 'benchmark'),
    oversubscribed INTEGER NOT NULL, synchronous_sends INTEGER NOT NULL,
    hpf_version TEXT NOT NULL, onednn_version TEXT NOT NULL, mpi_version TEXT NOT NULL,
    simd TEXT NOT NULL, cpu_model TEXT NOT NULL, command TEXT NOT NULL, data TEXT NOT NULL,
    output TEXT NOT NULL, checkpoint TEXT NOT NULL,
    seed INTEGER NOT NULL, steps INTEGER NOT NULL, resumed_at INTEGER NOT NULL,
    loss REAL, tested INTEGER NOT NULL, test_loss REAL, test_accuracy REAL,
    step_s REAL NOT NULL, step_spread REAL NOT NULL, images_per_s REAL NOT NULL,
    peak_bytes INTEGER NOT NULL, disturbed INTEGER NOT NULL, adjusted_step_s REAL NOT NULL,
    first_step_s REAL NOT NULL, reading_s REAL NOT NULL DEFAULT 0
);

CREATE INDEX run_by_plan ON run (plan_id);

CREATE TABLE run_step (
    run_id INTEGER NOT NULL REFERENCES run, position INTEGER NOT NULL, seconds REAL NOT NULL,
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

CREATE TABLE run_rank (
    run_id INTEGER NOT NULL REFERENCES run, rank INTEGER NOT NULL,
    partition INTEGER NOT NULL, replica INTEGER NOT NULL, host TEXT NOT NULL, cpus TEXT NOT NULL,
    peak_bytes INTEGER NOT NULL, probe_s REAL NOT NULL,
    PRIMARY KEY (run_id, rank)
) WITHOUT ROWID;

-- The measured times of the plan's actions.
CREATE TABLE run_action (
    run_id INTEGER NOT NULL REFERENCES run, partition INTEGER NOT NULL, position INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL,
    PRIMARY KEY (run_id, partition, position)
) WITHOUT ROWID;

CREATE TABLE comparison (
    run_id INTEGER NOT NULL REFERENCES run, baseline TEXT NOT NULL,
    baseline_run_id INTEGER NOT NULL REFERENCES run,
    PRIMARY KEY (run_id, baseline)
) WITHOUT ROWID;

CREATE TABLE run_epoch (
    run_id INTEGER NOT NULL REFERENCES run, epoch INTEGER NOT NULL, -- from 1
    steps INTEGER NOT NULL, seconds REAL NOT NULL,
    loss REAL, accuracy REAL, validation_loss REAL, validation_accuracy REAL,
    test_loss REAL, test_accuracy REAL,
    PRIMARY KEY (run_id, epoch)
) WITHOUT ROWID;

CREATE TABLE run_metric (
    run_id INTEGER NOT NULL REFERENCES run, position INTEGER NOT NULL,
    epoch INTEGER NOT NULL, -- 0 in an evaluation
    split TEXT NOT NULL, name TEXT NOT NULL, value REAL,
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

CREATE VIEW runs AS
SELECT run.id AS run_id, plan_id, run.created, kind, status, nullif(error, '') AS error,
       run.id IN (SELECT id FROM timed_run) AS timed,
       steps, resumed_at, CASE WHEN steps THEN run.loss END AS loss,
       CASE WHEN tested THEN test_loss END AS test_loss,
       CASE WHEN tested THEN test_accuracy END AS test_accuracy,
       nullif(step_s, 0) AS step_s, step_spread, nullif(images_per_s, 0) AS images_per_s,
       nullif(first_step_s, 0) AS first_step_s,
       predicted_step_s + reading_s AS predicted_step_s,
       nullif(adjusted_step_s, 0) AS adjusted_step_s, disturbed, run.oversubscribed,
       synchronous_sends, nullif(peak_bytes, 0) AS peak_bytes, predicted_peak_bytes,
       nullif(data, '') AS data, nullif(output, '') AS output,
       nullif(checkpoint, '') AS checkpoint, seed,
       cpu_model, simd, hpf_version, onednn_version, mpi_version, command, reading_s
FROM run JOIN plan ON plan.id = plan_id;

CREATE VIEW speedups AS
SELECT run_id, own.plan_id, baseline, baseline_run_id, other.plan_id AS baseline_plan_id,
       own.step_s, other.step_s AS baseline_step_s, other.step_s / own.step_s AS speedup,
       other_plan.predicted_step_s / own_plan.predicted_step_s AS predicted_speedup
FROM comparison
JOIN run AS own ON own.id = run_id
JOIN run AS other ON other.id = baseline_run_id
JOIN plan AS own_plan ON own_plan.id = own.plan_id
JOIN plan AS other_plan ON other_plan.id = other.plan_id;

-- Splits are numbered in the order of their ranks.
CREATE VIEW ranks AS
SELECT run_id, rank, partition, replica, host, cpus, peak_bytes, nullif(probe_s, 0) AS probe_s,
       row_number() OVER (PARTITION BY run_id, partition, replica ORDER BY rank) - 1 AS split
FROM run_rank;

CREATE VIEW steps AS SELECT run_id, position AS step, seconds FROM run_step;

CREATE VIEW epochs AS
SELECT run_id, epoch, steps, seconds, loss, accuracy, validation_loss, validation_accuracy,
       test_loss, test_accuracy
FROM run_epoch;

-- Runs from before run_metric have their losses and accuracies in run_epoch alone.
CREATE VIEW metrics AS
SELECT run_id, nullif(epoch, 0) AS epoch, split, name, value FROM run_metric
UNION ALL
SELECT * FROM (
    SELECT run_id, epoch, 'train', 'loss', loss AS value FROM run_epoch
    UNION ALL SELECT run_id, epoch, 'train', 'accuracy', accuracy FROM run_epoch
    UNION ALL SELECT run_id, epoch, 'validation', 'loss', validation_loss FROM run_epoch
    UNION ALL SELECT run_id, epoch, 'validation', 'accuracy', validation_accuracy FROM run_epoch
    UNION ALL SELECT run_id, epoch, 'test', 'loss', test_loss FROM run_epoch
    UNION ALL SELECT run_id, epoch, 'test', 'accuracy', test_accuracy FROM run_epoch)
WHERE value IS NOT NULL AND (run_id, epoch) NOT IN (SELECT run_id, epoch FROM run_metric);

-- For the other views: the runs whose times count as speed.
CREATE VIEW timed_run AS
SELECT * FROM run
WHERE benchmark AND status = 'done' AND NOT oversubscribed AND NOT synchronous_sends;

-- Pairs of plans, perhaps of different searches, that do the same work in the same way. That is
-- the only case in which one profile predicts the same time.
CREATE VIEW equal_plan AS
WITH known AS (
    SELECT plan.id, graph_id, profile_id, batch, norm_group, optimizer, partitions, replicas,
           micro_batches, threads, plan.hosts, schedule, recompute, sharded, precision,
           predicted_step_s
    FROM plan JOIN search ON search.id = search_id)
SELECT own.id AS plan_id, other.id AS other_id
FROM known AS own
JOIN known AS other USING (graph_id, profile_id, batch, norm_group, optimizer, partitions, replicas,
                           micro_batches, threads, hosts, schedule, recompute, sharded,
                           precision, predicted_step_s);
