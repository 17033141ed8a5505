-- Where free searches were made both with and without splits, their choices become two series. A
-- search that chose none counts as without. It also counts as with, if others of its command chose
-- splits and none did so at its own x.
CREATE TABLE choice AS
SELECT source, search_id, x, splits > 1 AS is_split,
       max(splits > 1) OVER (PARTITION BY source, first_search_id) AS study_splits,
       max(splits > 1) OVER (PARTITION BY source, x) AS x_splits
FROM offer JOIN design ON id = design WHERE series = 'auto' AND is_default;

-- The databases that have both at some x, and NULL if all of them together do.
CREATE TABLE contrast AS
SELECT scope
FROM (SELECT source AS scope, * FROM choice UNION ALL SELECT NULL, * FROM choice)
GROUP BY scope, x HAVING max(is_split + study_splits) > min(is_split + study_splits);

CREATE TABLE side AS
SELECT design, offer.x, stands_at, slice, own,
       iif(x_splits, is_split AND splits > 1, study_splits) AS with_splits,
       splits = 1 AND NOT is_split
           AND (NOT study_splits OR source IN (SELECT scope FROM contrast)) AS without_splits
FROM offer JOIN design ON id = design JOIN choice USING (source, search_id)
WHERE series = 'auto' AND EXISTS (SELECT 1 FROM contrast);

DELETE FROM offer
WHERE EXISTS (SELECT 1 FROM side)
  AND (series = 'auto' OR derived AND (SELECT strategies FROM option) IS NULL);
INSERT INTO offer (design, x, stands_at, slice, own, series, label, style)
SELECT design, x, stands_at, slice, own, 'auto', 'with splits', 5 FROM side WHERE with_splits
UNION ALL
SELECT design, x, stands_at, slice, own, 'unsplit', 'without splits', 14 FROM side
WHERE without_splits;
