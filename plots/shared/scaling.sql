-- Points against cores or nodes, for one model, machine and kind of scaling from each database.
INSERT INTO offer (design, x, slice)
SELECT id, cores, subject || workload FROM design
WHERE place IS NOT NULL OR (searched = 'auto' AND roles IS NOT NULL AND used_cores = cores);
INSERT INTO offer (design, x, slice, own)
SELECT id, 1, subject || workload, 0 FROM design WHERE roles GLOB '*one core*';
.read slice.sql

-- Nodes, if that is all that varies.
CREATE TABLE axis AS
WITH sizes AS (SELECT DISTINCT source, nodes, cores FROM offer JOIN design ON id = design WHERE own)
SELECT coalesce(axis, iif(count(DISTINCT nodes) > 1 AND
                          count(DISTINCT source || ' ' || nodes) = count(*),
                          'nodes', 'cores')) AS axis,
       (SELECT max(1.0 * cores / nodes) FROM sizes WHERE source = (SELECT min(source) FROM sizes))
           AS node_cores
FROM option, sizes;

-- One core is a point of a strong-scaling series alone, since it keeps the study's batch.
CREATE TABLE study_plan AS SELECT DISTINCT design FROM offer;
DELETE FROM offer
WHERE NOT own AND ((SELECT axis FROM axis) = 'nodes' OR
                   (SELECT scaling FROM design WHERE id = design) != 'strong');
UPDATE offer SET x = (SELECT nodes FROM design WHERE id = design)
WHERE (SELECT axis FROM axis) = 'nodes';
.read strategies.sql

-- On one core all strategies are the same plan, so every series starts from it.
CREATE TABLE begun AS
SELECT DISTINCT source, series, label, style FROM offer JOIN design ON id = design
WHERE design NOT IN (SELECT design FROM start);
DELETE FROM offer
WHERE design IN (SELECT design FROM start) AND design >> 32 IN (SELECT source FROM begun);
INSERT INTO offer
SELECT design, x, slice, own, series, label, style, 1
FROM start JOIN design ON id = design JOIN begun USING (source);

-- A peer's rows count if they have the study's batch, or do not say.
INSERT INTO peer_offer
WITH placed AS (
    SELECT name, coalesce(cores, nodes * node_cores) AS cores,
           coalesce(nodes, cores / node_cores) AS nodes, batch, samples_per_s FROM peer, axis),
first AS (SELECT * FROM setting ORDER BY source LIMIT 1)
SELECT name, iif(axis = 'nodes', placed.nodes, placed.cores), placed.cores,
       iif(placed.nodes < 1, 1, placed.nodes), placed.batch, NULL, samples_per_s
FROM placed, axis, first
WHERE placed.cores IS NOT NULL AND (axis = 'cores' OR placed.nodes >= 1)
  AND coalesce(placed.batch = round(first.batch * CASE scaling
          WHEN 'per node' THEN 1.0 * max(placed.nodes, 1) / first.nodes
          WHEN 'per core' THEN 1.0 * placed.cores / first.cores ELSE 1 END), 1);
INSERT INTO warning
SELECT DISTINCT printf('The series %s has no row for this study (%s).', name,
                       (SELECT workload FROM setting ORDER BY source))
FROM peer WHERE coalesce(cores, nodes) IS NOT NULL AND name NOT IN (SELECT name FROM peer_offer);
.read points.sql

INSERT INTO caption
SELECT 'setting', iif(count(DISTINCT workload) = 1, upper(substr(workload, 1, 1)) ||
                      substr(workload, 2), group_concat(prefix || workload, '; ')) ||
                  norm_groups || '.'
FROM setting JOIN prefix USING (source), norm_groups;

SELECT axis AS x_column, axis AS x_label FROM axis;
