-- Every plan that was timed, in every database.
CREATE TABLE shown AS
WITH timed AS (
    SELECT design.*, step_s, fast_s, slow_s, runs, run_ids, outcome.hpf_version AS version,
           iif((SELECT count(*) FROM source) > 1, source, style) AS style,
           iif((SELECT count(*) FROM source) > 1, source.label, strategy.label) AS label
    FROM design JOIN outcome ON design = design.id JOIN strategy ON name = strategy
    JOIN source ON source.id = source
    WHERE evidence = 'measured' AND design.id = twin)
SELECT dense_rank() OVER (ORDER BY style) AS series, style AS _style, id AS _design,
       predicted_step_s, step_s AS measured_step_s, fast_s AS measured_step_s_low,
       slow_s AS measured_step_s_high, 100 * (predicted_step_s / step_s - 1) AS error_percent,
       cores, nodes, batch, partitions, replicas, threads, micro_batches, schedule, plan_id, runs,
       run_ids, version AS hpf_version, label, model, splits
FROM timed ORDER BY series, predicted_step_s;

INSERT INTO citation
SELECT _design, 'measured' FROM shown UNION ALL SELECT _design, 'simulated' FROM shown;
INSERT INTO legend
SELECT DISTINCT series, label, colour, shape, '', 'filled' FROM shown
JOIN palette ON style = _style;
SELECT count(*) AS curves FROM legend;
INSERT INTO legend (label, colour, line, mark)
VALUES ('exact', '#555555', 'solid', ''), ('within 10%', '#e4e4e4', '', 'box');

INSERT INTO caption
SELECT 'setting',
       printf('%d plan%s at batch %s. Error of the prediction: median %.1f%%, worst %.1f%%.',
              count(*), iif(count(*) = 1, '', 's'),
              min(batch) || iif(max(batch) > min(batch), ' to ' || max(batch), ''),
              quantile(abs(error_percent), 0.5), max(abs(error_percent)))
FROM shown;
INSERT INTO caption SELECT * FROM bars_note;

SELECT min(min(predicted_step_s, measured_step_s_low)) AS least_s,
       max(max(predicted_step_s, measured_step_s_high)) AS most_s
FROM shown;
