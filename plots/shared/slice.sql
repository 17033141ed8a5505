-- A database may hold several studies, and the offers of one are kept: that of the plan which the
-- user named, or else the latest that has something to compare.
DELETE FROM offer WHERE design NOT IN (SELECT id FROM rated);

CREATE TABLE study AS
WITH found AS (
    SELECT source, slice, count(DISTINCT x) FILTER (WHERE own) > 1 AS varies,
           count(DISTINCT x) > 1 AS drawable,
           max(search_id) AS latest, max(plan_id) FILTER (WHERE is_default) AS plan_id,
           max(search_id IN (SELECT search_id FROM chosen WHERE source = design.source))
               AS has_focus
    FROM offer JOIN design ON id = design GROUP BY source, slice)
SELECT found.*,
       row_number() OVER (PARTITION BY source ORDER BY has_focus AND plan_was_named DESC,
                          varies DESC, has_focus DESC, latest DESC) = 1 AS kept
FROM found JOIN source ON source.id = source;

DELETE FROM offer WHERE NOT (SELECT kept FROM study JOIN design USING (source)
                             WHERE design.id = offer.design AND study.slice = offer.slice);

INSERT INTO warning
SELECT printf('%s%d other stud%s not shown, such as that of plan %d (%s, batch %d, %s of %s)',
              prefix, count(*), iif(count(*) = 1, 'y is', 'ies are'),
              max(plan_id), model, batch, allocation, machine),
       'other_studies'
FROM study JOIN design USING (source, plan_id) JOIN prefix USING (source)
WHERE drawable AND NOT kept GROUP BY source;

-- A plan that stands for each database's study.
CREATE TABLE setting AS
SELECT * FROM design WHERE id IN (SELECT max(id) FROM offer JOIN design ON id = design WHERE own
                                  GROUP BY source);

CREATE VIEW norm_groups AS
SELECT CASE WHEN count(norm_group) = 0 THEN ''
            WHEN min(norm_group) = max(norm_group) THEN ', norm group ' || min(norm_group)
            ELSE printf(', norm groups %d to %d', min(norm_group), max(norm_group)) END
                AS norm_groups
FROM cited JOIN design ON id = design;
