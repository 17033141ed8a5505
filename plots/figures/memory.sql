.read plan.sql
CREATE TABLE part (name, label, colour);
INSERT INTO part VALUES
    ('process', 'process', '#dddddd'), ('weights', 'weights', '#0072b2'),
    ('optimizer', 'optimizer', '#1fa885'), ('buffers', 'buffers', '#661100'),
    ('activations', 'activations', '#e69f00'), ('peak', 'resident peak', '#bbbbbb');

-- Training also holds its data, so a benchmark is the fair comparison. Shared cores do not matter.
CREATE TABLE weighed AS
SELECT trial.* FROM trial JOIN focus USING (twin)
WHERE kind = 'benchmark' AND peak_bytes IS NOT NULL ORDER BY run_id DESC LIMIT 1;
INSERT INTO cited SELECT id, NULL FROM focus UNION ALL SELECT design, id FROM weighed;

CREATE TABLE share AS
SELECT 'simulated' AS evidence, NULL AS run_id, partition, name AS part, part.rowid AS place,
       CASE name WHEN 'process' THEN process_bytes WHEN 'weights' THEN weight_bytes
                 WHEN 'optimizer' THEN optimizer_bytes WHEN 'buffers' THEN buffer_bytes
                 WHEN 'activations' THEN activation_bytes END AS bytes
FROM partitions, part WHERE plan_id = (SELECT plan_id FROM focus)
UNION ALL
SELECT 'measured', run_id, partition, 'peak', 1, max(peak_bytes)
FROM ranks WHERE run_id = (SELECT run_id FROM weighed) GROUP BY partition;

CREATE TABLE box AS
SELECT evidence, partition, part, bytes, sum(bytes) OVER stack - bytes AS start,
       sum(bytes) OVER stack AS "end", (SELECT plan_id FROM focus) AS plan_id, run_id
FROM share WHERE bytes > 0 WINDOW stack AS (PARTITION BY evidence, partition ORDER BY place);

CREATE TABLE panel AS
SELECT evidence, iif(evidence = 'measured', 'Measured', 'Simulated') || ': at most ' ||
                 iif(max("end") < 1 << 30, digits(max("end") / 1048576.0) || ' MiB',
                     digits(max("end") / 1073741824.0) || ' GiB') AS title
FROM box GROUP BY evidence;
.read lanes.sql
INSERT INTO caption
SELECT 'note', printf('A bar is one rank, of its partition''s %d splits.', splits) FROM focus
WHERE splits > 1;
