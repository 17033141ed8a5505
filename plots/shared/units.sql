-- The table `unit_time`: each of the plan's units, with the profiled time of its kernels on the
-- plan's largest micro-batch. Between profiled sizes it is interpolated, and beyond them scaled.
-- If the plan's threads were not timed, it is that of the most below them that were.
-- Where a split plan's own units were not timed, each has the cost of the whole unit that it is a
-- share of, and those that stand for none have no cost.
.read plan.sql
CREATE TABLE usage AS
WITH grouped AS (SELECT *, coalesce(norm_group, 1) AS group_size,
                        replicas / max(norm_replicas, 1) * micro_batches AS pools FROM focus)
SELECT plan_id, grouped.search_id, profile_id, graph_id, timed_graph_id,
       (SELECT max(threads) FROM unit_costs JOIN signature ON text = signature
        WHERE profile_id = search.profile_id AND threads <= grouped.threads) AS threads,
       (min(((grouped.batch + group_size - 1) / group_size + pools - 1) / pools * group_size,
            grouped.batch) - 1) / max(norm_replicas, 1) + 1 AS size
FROM grouped JOIN search ON search.id = search_id;

CREATE TABLE kernel_time AS
WITH curve AS (
    SELECT kind, phase, kernel, size, samples, seconds,
           lead(samples) OVER sizes AS next_samples, lead(seconds) OVER sizes AS next_seconds,
           lag(samples) OVER sizes IS NULL AS is_first
    FROM unit_costs JOIN usage USING (profile_id, threads) JOIN signature ON text = signature
    WINDOW sizes AS (PARTITION BY kind, phase, kernel ORDER BY samples))
SELECT kind, phase, kernel,
       iif(size < samples OR next_samples IS NULL, seconds * size / samples,
           seconds + (next_seconds - seconds) * (size - samples) / (next_samples - samples))
               AS seconds
FROM curve WHERE (size >= samples OR is_first) AND (size < next_samples OR next_samples IS NULL);
CREATE INDEX kernel_time_by_kind ON kernel_time (kind, phase, kernel);

CREATE TABLE timed_unit AS
WITH own AS (
    SELECT unit.*, row_number() OVER alike AS turn FROM unit, usage WHERE model_id = graph_id
    WINDOW alike AS (PARTITION BY stream, op ORDER BY position)),
timed AS (
    SELECT unit.*, row_number() OVER alike AS turn FROM unit, usage WHERE model_id = timed_graph_id
    WINDOW alike AS (PARTITION BY stream, op ORDER BY position))
SELECT own.position, timed.kind FROM own LEFT JOIN timed USING (stream, op, turn);

CREATE TABLE unit_time AS
SELECT own.*,
       (SELECT total(seconds) FROM kernel_time WHERE kind = unit.kind AND phase = 'forward'
        AND kernel = forward_kernel) AS forward_s,
       (SELECT total(seconds) FROM kernel_time WHERE kind = unit.kind AND phase = 'input_gradient'
        AND kernel = input_gradient_kernel) AS input_gradient_s,
       (SELECT total(seconds) FROM kernel_time WHERE kind = unit.kind AND phase = 'weight_gradient'
        AND kernel = weight_gradient_kernel) AS weight_gradient_s
FROM plan_units AS own JOIN timed_unit AS unit ON position = own.unit
WHERE plan_id = (SELECT plan_id FROM usage) ORDER BY own.unit;

INSERT INTO cited SELECT id, 0 FROM focus;
INSERT INTO caption
SELECT 'note',
       printf('Profiled costs%s, for a micro-batch of %d%s. A unit is a layer with those fused '
              || 'into it.', iif(extrapolated, ', measured on another machine', ''), size,
              iif(usage.threads < focus.threads,
                  printf(' on %d thread%s', usage.threads, iif(usage.threads = 1, '', 's')), ''))
FROM usage, focus;
INSERT INTO caption
SELECT 'note', iif(timed_graph_id = graph_id,
                   'Costs are of one split, without the time of its exchanges.',
                   printf('Costs are of whole layers, before %d splits share them. Units that '
                          || 'splitting adds were not timed, and show none.', splits))
FROM focus WHERE splits > 1;
