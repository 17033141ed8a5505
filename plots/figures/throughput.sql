.read scaling.sql
CREATE TABLE shown AS SELECT * FROM point;
INSERT INTO caption SELECT * FROM bars_note;
