.read units.sql
-- Where bars would be too thin to print, each is the mean of a run of units within a chunk.
CREATE TABLE shown AS
WITH sized AS (
    SELECT *, row_number() OVER (PARTITION BY chunk ORDER BY unit) - 1 AS offset_,
           count(*) OVER (PARTITION BY chunk) AS length_,
           1 + CAST(count(*) OVER () * 1.5 / (SELECT width - 40 FROM option) AS INTEGER) AS most
    FROM unit_time),
runs AS (
    SELECT min(unit) AS first_unit, count(*) AS units, avg(forward_s) AS forward_s,
           avg(input_gradient_s) AS input_gradient_s, avg(weight_gradient_s) AS weight_gradient_s,
           chunk, partition, plan_id, layer AS first_layer,
           iif(op = 'loss' OR op GLOB 'slab_*', '(' || replace(op, '_', ' ') || ')', layer) AS _name
    FROM sized GROUP BY chunk, offset_ * ((length_ + most - 1) / most) / length_)
SELECT * FROM runs ORDER BY first_unit;

INSERT INTO legend (label, colour, mark)
VALUES ('forward', '#0072b2', 'box'), ('input gradient', '#e69f00', 'box'),
       ('weight gradient', '#f0e442', 'box');
INSERT INTO legend (label, colour, line)
SELECT 'cut', iif(max(chunk) < 16, '#000000', '#888888'), 'solid' FROM shown
GROUP BY NULL HAVING max(chunk) > 0;
INSERT INTO caption
SELECT 'note', printf('A bar is the mean of up to %d units.', max(units)) FROM shown
GROUP BY NULL HAVING max(units) > 1;

SELECT sum(units) AS units, max(forward_s + input_gradient_s + weight_gradient_s) AS most_s
FROM shown;
SELECT min(first_unit) AS "chunk_start[]", sum(units) AS "chunk_units[]",
       partition AS "chunk_partition[]"
FROM shown GROUP BY chunk;
SELECT iif(length(_name) > 18, substr(_name, 1, 7) || '…' || substr(_name, -10), _name)
           AS "layer[]"
FROM shown WHERE (SELECT sum(units) FROM shown) * 7.5 <= (SELECT width - 42 FROM option);
