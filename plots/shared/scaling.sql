-- Points against the cores or nodes that their plans use.
.read counts.sql
.read strategies.sql

-- On one core all strategies are the same plan, so every series starts from it.
CREATE TABLE begun AS
SELECT DISTINCT source, series, label, style FROM offer JOIN design ON id = design
WHERE design NOT IN (SELECT design FROM start);
DELETE FROM offer
WHERE design IN (SELECT design FROM start) AND design >> 32 IN (SELECT source FROM begun);
INSERT INTO offer
SELECT design, x, 1, slice, own, series, label, style, 1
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
INSERT INTO warning (text)
SELECT DISTINCT printf('The series %s has no row for this study (%s).', name,
                       (SELECT workload FROM setting ORDER BY source))
FROM peer WHERE coalesce(cores, nodes) IS NOT NULL AND name NOT IN (SELECT name FROM peer_offer);
.read points.sql

INSERT INTO caption SELECT * FROM workloads UNION ALL SELECT * FROM unused_note;

SELECT axis AS x_column, axis AS x_label FROM axis;
