.read plan.sql
CREATE TABLE shown AS
WITH ends AS (
    SELECT partition, chunk,
           first_value(layer) OVER own || iif(count(*) OVER own > 1,
                                              ' to ' || last_value(layer) OVER own, '') AS layers
    FROM plan_units WHERE plan_id = (SELECT plan_id FROM focus)
    WINDOW own AS (PARTITION BY chunk ORDER BY unit
                   ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)),
spans AS (SELECT partition, group_concat(layers, ', ') AS layers
          FROM (SELECT DISTINCT * FROM ends ORDER BY chunk) GROUP BY partition)
SELECT partition, 1e3 * compute_s AS compute, 1e3 * transfer_s AS transfers, 1e3 * bubble_s AS idle,
       1e3 * allreduce_s AS allreduce, 1e3 * update_s AS "update",
       (weight_bytes + optimizer_bytes + activation_bytes + buffer_bytes + process_bytes)
           / 1048576.0 AS "memory (MiB)",
       layers
FROM partitions JOIN spans USING (partition) WHERE plan_id = (SELECT plan_id FROM focus)
ORDER BY partition;

INSERT INTO cited SELECT id, NULL FROM focus;
INSERT INTO caption
SELECT 'setting', 'Simulated; times are milliseconds of one step.' ||
                  iif(splits > 1, ' A row is one split, whose exchanges count as allreduce.', '') ||
                  iif(oversubscribed, ' The plan is oversubscribed, so they are not its speed.', '')
FROM focus;
