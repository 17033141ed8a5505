-- The fastest choice at each count that is used.
.read answer.sql
CREATE TABLE shown AS
WITH fastest AS (
    SELECT *, row_number() OVER (PARTITION BY amount
                                 ORDER BY recommended DESC, predicted_training_s) AS rank
    FROM answer WHERE samples AND (SELECT count(DISTINCT allowed_cores) FROM answer) > 1)
SELECT 1 AS series, hosts AS nodes, cores, node_hours,
       predicted_training_s * cores / 3600 AS core_hours, predicted_training_s AS training_s,
       predicted_training_s * predicted_low_s / predicted_step_s AS training_s_low,
       predicted_training_s * predicted_high_s / predicted_step_s AS training_s_high,
       100 * efficiency AS efficiency_percent, recommended, limited_by, 'simulated' AS evidence,
       plan_id, splits
FROM fastest WHERE rank = 1 ORDER BY amount;

INSERT INTO legend VALUES (1, 'best plan (simulated)', '#0072b2', 7, 'dashed', 'open'),
                          (2, 'recommended', '#d55e00', 5, '', 'open');
INSERT INTO caption
SELECT 'note', printf('Numbers: the %s that a plan uses. Shaded: the prediction''s interval. '
                      || 'Recommended: the fastest with an efficiency of at least %.0f%%.',
                      counted_in, 100 * least_efficiency)
FROM answer LIMIT 1;

SELECT 1 AS curves, counted_in, rtrim(counted_in, 's') || '_hours' AS x_column,
       rtrim(counted_in, 's') || '-hours' AS x_label, max(predicted_training_s) AS longest_s
FROM answer;
SELECT 'band' AS "interval[]";
