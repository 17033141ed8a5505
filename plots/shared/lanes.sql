-- Boxes in a lane for each partition. It takes the tables `part`(name, label, colour) and
-- `panel`(evidence, title), and `box`(evidence, partition, part, start, end, ...).
CREATE TABLE shown AS
SELECT dense_rank() OVER (ORDER BY part.rowid) AS series,
       dense_rank() OVER (ORDER BY evidence DESC) AS panel, box.*
FROM box JOIN part ON name = part
ORDER BY panel, partition, start;

INSERT INTO legend (series, label, colour, mark)
SELECT DISTINCT series, label, colour, 'box' FROM shown JOIN part ON name = part;

SELECT partitions AS lanes FROM focus;
SELECT title AS "panel_title[]", evidence AS "panel_evidence[]" FROM panel ORDER BY evidence DESC;
