-- What a study answers: how long training takes, what limits it, and how much to ask for.
-- schema.sql has the conventions.

-- Studies of format 1 have none.
CREATE TABLE goal (
    study_id INTEGER PRIMARY KEY REFERENCES search,
    samples INTEGER NOT NULL, -- in an epoch; 0 if nobody said
    epochs INTEGER NOT NULL, least_efficiency REAL NOT NULL
);

-- A loss is time beyond the plan's share of what one core would take. Cores that stay idle are the
-- batch's loss if no micro-batch can be halved. Where every loss is under a twentieth of the step,
-- the limit is the computation itself. The exchanges among splits count as allreduce.
CREATE VIEW limits AS
WITH mean AS (
    SELECT plan_id, avg(compute_s) AS compute_s, avg(transfer_s) AS transfer_s,
           avg(bubble_s) AS bubble_s, avg(allreduce_s) AS allreduce_s, avg(update_s) AS update_s
    FROM plan_partition GROUP BY plan_id),
cause(name, remedy, split_remedy) AS (VALUES
    ('compute', 'more or faster cores', NULL),
    ('kernels', 'more samples for each core, or faster memory',
     'a larger batch with fewer splits, or faster memory'),
    ('recomputation', 'more memory', NULL),
    ('allreduce', 'a larger batch, or faster links',
     'a larger batch with fewer splits, or faster links'),
    ('transfers', 'faster links', NULL),
    ('bubble', 'more micro-batches, or layers of more even cost', NULL),
    ('update', 'a larger batch', NULL),
    ('batch', 'a larger batch, or splits of large samples',
     'a larger batch, or more splits of large samples')),
sized AS (SELECT *, partitions * replicas * splits * threads AS used_cores FROM plan),
loss AS (
    SELECT plan.id AS plan_id, cause.name,
        iif(cause.name = 'bubble' AND norm_group = 0 AND EXISTS (
                SELECT 1 FROM unit WHERE unit.model_id = search.model_id AND NOT frozen
                    AND op IN ('batch_norm', 'sequence_batch_norm', 'norm_coefficients')),
            'norm groups, which allow micro-batches and change what is learned',
            coalesce(iif(splits > 1, split_remedy, NULL), remedy)) AS remedy,
        CASE cause.name
        WHEN 'compute' THEN predicted_step_s / 20
        WHEN iif(recompute = 'none', 'kernels', 'recomputation')
            THEN own.compute_s - one.compute_s / used_cores
        WHEN 'allreduce' THEN own.allreduce_s
        WHEN 'transfers' THEN own.transfer_s
        WHEN 'bubble' THEN own.bubble_s
        WHEN 'update' THEN own.update_s - coalesce(one.update_s, 0) / used_cores
        WHEN 'batch' THEN (2 * replicas * micro_batches > batch) * predicted_step_s *
                          (1.0 * cores / used_cores - 1) END AS seconds
    FROM sized AS plan JOIN search ON search.id = plan.search_id
    JOIN mean AS own ON own.plan_id = plan.id
    LEFT JOIN baseline ON baseline.search_id = search.id AND baseline.name = 'one core'
    LEFT JOIN plan_partition AS one ON one.plan_id = baseline.plan_id, cause)
SELECT plan_id, name AS limited_by, remedy
FROM (SELECT plan_id, name, remedy, max(seconds) FROM loss GROUP BY plan_id);

-- Plans are compared within a study and a batch, as that was given. They are counted in the nodes
-- that they use if the study varies nothing else of the machine, and otherwise in cores.
CREATE VIEW answers AS
WITH study AS (
    SELECT study_id, count(DISTINCT hosts) > 1 AND count(DISTINCT hosts) = count(DISTINCT cores)
               AS by_nodes
    FROM search GROUP BY study_id),
chosen AS (
    SELECT plan.id AS plan_id, search_id, study_id, batch, search.hosts AS allowed_hosts,
           search.cores AS allowed_cores, plan.hosts,
           partitions * replicas * splits * threads AS cores,
           iif(by_nodes, 'nodes', 'cores') AS counted_in,
           iif(by_nodes, plan.hosts, partitions * replicas * splits * threads) AS amount,
           batch / CASE scaling WHEN 'per node' THEN search.hosts WHEN 'per core' THEN search.cores
                                ELSE 1 END AS given_batch,
           iif(oversubscribed, NULL, batch / predicted_step_s) AS per_s, predicted_step_s,
           nullif(samples, 0) AS samples, epochs, coalesce(least_efficiency, 0.7) AS least_efficiency,
           (nullif(samples, 0) + batch - 1) / batch * predicted_step_s * epochs AS predicted_training_s
    FROM search JOIN plan ON plan.id = default_plan_id JOIN study USING (study_id)
    LEFT JOIN goal USING (study_id)),
rated AS (
    SELECT *, per_s / amount / first_value(per_s / amount) OVER (
                  PARTITION BY study_id, given_batch ORDER BY per_s IS NULL, amount, per_s DESC)
                  AS efficiency
    FROM chosen)
SELECT plan_id, search_id, study_id, given_batch, batch, allowed_hosts, allowed_cores, hosts, cores,
       counted_in, predicted_step_s, samples, epochs, predicted_training_s,
       predicted_training_s * hosts / 3600 AS node_hours, efficiency, least_efficiency,
       efficiency IS NOT NULL AND row_number() OVER (
           PARTITION BY study_id, given_batch
           ORDER BY efficiency >= least_efficiency DESC, per_s DESC, amount, allowed_cores) = 1
           AS recommended,
       limited_by, remedy
FROM rated JOIN limits USING (plan_id);
