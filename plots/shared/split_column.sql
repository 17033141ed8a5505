-- A table has the column `splits` only if one of its plans has any.
INSERT INTO omitted SELECT 'splits' FROM shown GROUP BY NULL HAVING max(splits) = 1;
INSERT INTO caption
SELECT DISTINCT 'setting', 'Splits are ranks that share each sample; cores are P×R×T times splits.'
FROM shown WHERE splits > 1;
