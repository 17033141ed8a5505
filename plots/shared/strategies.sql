-- Sorts the offers into a series for each strategy. A search that was free to choose has kept the
-- best plan of each, and so serves them all, besides the series of its choices.
CREATE TABLE offered AS
SELECT offer.design, x, stands_at, slice, own, source, searched, strategy, cores, is_default,
       measured, merit
FROM offer JOIN rated ON id = design;
DELETE FROM offer;

INSERT INTO offer (design, x, stands_at, slice, own, series, derived)
SELECT design, x, stands_at, slice, own,
       iif(searched = 'auto' OR cores = 1 OR NOT own, strategy, searched),
       searched = 'auto' OR NOT own
FROM offered;

INSERT INTO offer (design, x, stands_at, slice, own, series)
SELECT design, x, stands_at, slice, own, 'auto' FROM offered WHERE searched = 'auto' AND own;

-- A plan that was measured on fewer cores does not stand in for a better one that was not measured.
CREATE TABLE entrant AS
SELECT offer.rowid AS offer, series, source, search_id, stands_at, place, used_cores, measured
FROM offer JOIN rated ON id = design;
DELETE FROM offer WHERE rowid IN (
    SELECT worse.offer FROM entrant AS worse
    JOIN entrant AS better USING (series, source, search_id)
    WHERE better.place < worse.place AND better.used_cores > worse.used_cores
        AND better.stands_at IS worse.stands_at AND NOT better.measured);

UPDATE offer SET (label, style) = (SELECT label, style FROM strategy WHERE name = series);
.read splits.sql

-- In an overlay each database shows only what it was asked for. Alone, the choices are the upper
-- edge of the other series, and are drawn only if they change strategy.
CREATE TABLE unwanted AS
WITH winners AS (
    SELECT strategy FROM (SELECT *, row_number() OVER (PARTITION BY x ORDER BY measured DESC,
                                                       merit DESC) AS rank
                          FROM offered WHERE own AND cores > 1)
    WHERE rank = 1),
needless AS (
    SELECT offer.rowid FROM offer
    WHERE iif((SELECT count(*) FROM source) > 1, derived,
              series = 'auto' AND (SELECT count(DISTINCT strategy) FROM winners) < 2
                  AND NOT EXISTS (SELECT 1 FROM offered WHERE searched != 'auto' AND own)
                  AND NOT EXISTS (SELECT 1 FROM contrast)))
SELECT offer.rowid AS offer FROM offer, option
WHERE iif(strategies IS NULL, offer.rowid IN needless,
          NOT instr(',' || strategies || ',', ',' || replace(series, 'unsplit', 'auto') || ','));

CREATE TABLE start AS
SELECT DISTINCT design, x, slice, own FROM offered JOIN design ON id = design WHERE used_cores = 1
AND (design.cores = 1 OR NOT own);
DELETE FROM offer WHERE rowid IN unwanted;
