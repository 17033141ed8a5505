.read speedups.sql
CREATE TABLE shown AS
SELECT 100 * _speedup / _ideal AS efficiency_percent, 100 * _low / _ideal AS efficiency_percent_low,
       100 * _high / _ideal AS efficiency_percent_high, *
FROM scaled;
