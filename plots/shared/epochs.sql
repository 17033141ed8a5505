-- Training curves, from the view `measure`(trial, epoch, training, validation, test). A resumed run
-- continues the curve of the run before it.
CREATE TABLE course AS
WITH trainings AS (SELECT * FROM trial WHERE id IN (SELECT trial FROM lesson))
SELECT id AS trial, coalesce(
    (SELECT max(id) FROM trainings AS first
     WHERE own.resumed_at > 0 AND first.resumed_at = 0 AND first.id < own.id
       AND first.source = own.source AND first.checkpoint = own.checkpoint), id) AS first
FROM trainings AS own;

CREATE TABLE progress AS
WITH latest AS (SELECT first, epoch, max(trial) AS trial, training, validation, test
                FROM measure JOIN course USING (trial) GROUP BY first, epoch)
SELECT * FROM (
    SELECT first, trial, epoch, 1 AS part, 'training' AS split, training AS value FROM latest
    UNION ALL SELECT first, trial, epoch, 2, 'validation', validation FROM latest
    UNION ALL SELECT first, trial, epoch, 3, 'test', test FROM latest)
WHERE abs(value) < 1e30;

-- The latest six of each database, of its plan's model if that was trained.
CREATE TABLE curve AS
SELECT first, trial.run_id, trial.seed, design.*,
       rank() OVER (PARTITION BY design.source
                    ORDER BY digest = (SELECT digest FROM chosen WHERE source = design.source) DESC)
           = 1 AS fitting
FROM (SELECT DISTINCT first FROM progress) JOIN trial ON trial.id = first
JOIN design ON design.id = design;
DELETE FROM curve WHERE NOT fitting;
DELETE FROM curve WHERE first NOT IN (SELECT first FROM curve AS other WHERE source = curve.source
                                      ORDER BY first DESC LIMIT 6);
INSERT INTO warning (text)
SELECT 'Only the latest six trainings of the plan''s model are shown; the view "epochs" has all.'
WHERE EXISTS (SELECT 1 FROM progress WHERE first NOT IN (SELECT first FROM curve));

CREATE TABLE named_curve AS
WITH variety AS (
    SELECT count(*) AS curves, count(DISTINCT batch) > 1 AS batches,
           count(DISTINCT seed) > 1 AS seeds,
           count(DISTINCT printf('%d %s %d %d %d', source, layout, splits, batch, seed))
               < count(*) AS alike
    FROM curve)
SELECT curve.*, curves, row_number() OVER (ORDER BY first) AS style,
       prefix || layout || split_words || iif(batches, ', batch ' || batch, '') ||
       iif(seeds, ', seed ' || seed, '') || iif(alike, ', run ' || run_id, '') AS label
FROM curve JOIN prefix USING (source), variety;

CREATE TABLE shown AS
SELECT dense_rank() OVER (ORDER BY first, part) AS series, epoch, value, split, trial.run_id,
       trial.plan_id, batch, partitions, replicas, threads, trial.hpf_version, label, splits,
       trial AS _trial, trial.design AS _design, part AS _part, curves AS _curves,
       iif(curves = 1, part, style) AS _style
FROM progress JOIN named_curve USING (first) JOIN trial ON trial.id = trial
ORDER BY series, epoch;

INSERT INTO cited SELECT DISTINCT _design, _trial FROM shown;
INSERT INTO legend
SELECT DISTINCT series, iif(_curves = 1, '', label || ', ') || split, colour, shape,
       CASE _part WHEN 1 THEN 'solid' WHEN 2 THEN 'dash-dotted' ELSE 'dotted' END, 'filled'
FROM shown JOIN palette ON style = _style;

INSERT INTO caption
SELECT 'setting', printf('Measured at batch %s. %s partitions × replicas × threads%s.',
                         replace(group_concat(DISTINCT batch), ',', ', '),
                         iif(count(*) = 1, layout, 'Series are'),
                         iif(count(*) = 1, split_words, ''))
FROM curve;

SELECT count(*) AS curves FROM legend;
