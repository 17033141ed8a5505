.read speedups.sql
CREATE TABLE shown AS
SELECT label AS series, evidence, nodes, cores, batch,
       partitions || '×' || replicas || '×' || threads AS "P×R×T", splits, micro_batches AS depth,
       samples_per_s AS "samples/s", _speedup AS speedup,
       100 * _speedup / _ideal AS "efficiency (%)"
FROM scaled;
DELETE FROM caption WHERE role = 'note';
INSERT INTO caption VALUES ('setting', 'P×R×T is partitions × replicas × threads.');
.read split_column.sql
