-- The curves behind the plan: a described machine's where it has them, and else the profile's.
CREATE TABLE shown AS
WITH own AS (SELECT search.*, profile.machine_id AS measured_id FROM focus
             JOIN search ON search.id = search_id JOIN profile ON profile.id = profile_id),
described AS (SELECT link_cost.* FROM own JOIN link_cost USING (machine_id)),
costs AS (
    SELECT *, 'described' AS evidence FROM described
    UNION ALL
    SELECT link_cost.*, 'measured' FROM own JOIN link_cost ON link_cost.machine_id = measured_id
    WHERE tier NOT IN (SELECT tier FROM described)),
tiers(tier, place, words) AS (VALUES ('cache', 0, 'shared cache'), ('socket', 1, 'across caches'),
                                     ('network', 2, 'network')),
styled AS (SELECT *, 2 * place + 1 + (operation = 'allreduce') AS style
           FROM costs JOIN tiers USING (tier) WHERE operation IN ('transfer', 'allreduce'))
SELECT dense_rank() OVER (ORDER BY style) AS series, style AS _style, bytes, seconds,
       fixed_s + per_byte_s * bytes AS fitted_s, fixed_s, per_byte_s, tier, operation, ranks,
       evidence,
       printf('%s, %s', words, iif(operation = 'transfer', 'message', 'allreduce of ' || ranks))
           AS _label
FROM styled JOIN link_fits USING (tier, operation)
WHERE search_id = (SELECT search_id FROM focus) AND bytes > 0 AND seconds > 0
ORDER BY series, bytes;

INSERT INTO cited SELECT id, 0 FROM focus;
INSERT INTO legend
SELECT DISTINCT series, _label, colour, shape, iif(evidence = 'measured', 'solid', 'dashed'),
       iif(evidence = 'measured', 'filled', 'open')
FROM shown JOIN palette ON style = _style;
SELECT count(*) AS curves FROM legend;

INSERT INTO legend (label, line) VALUES ('fit', 'dotted');

INSERT INTO caption
VALUES ('setting', 'Plans interpolate between the points, and extend them at the fit''s slope.');
INSERT INTO caption
SELECT 'note', CASE WHEN min(evidence) = 'measured' THEN 'Measured' || elsewhere || '.'
                    ELSE 'Open marks are from the machine''s description, not measured' ||
                         iif(max(evidence) = 'measured',
                             '; filled ones were measured' || elsewhere, '') || '.' END
FROM shown,
     (SELECT iif(extrapolated, ' where the costs were profiled', '') AS elsewhere FROM focus);

SELECT max(fixed_s) AS "fixed_s[]", max(per_byte_s) AS "per_byte_s[]" FROM shown GROUP BY series;
