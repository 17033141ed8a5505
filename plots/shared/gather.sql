-- Copies the attached database's plans, runs and epochs into the worksheet.
CREATE TABLE IF NOT EXISTS design AS SELECT * FROM attached_design LIMIT 0;
CREATE UNIQUE INDEX IF NOT EXISTS design_by_id ON design (id);
INSERT INTO design SELECT * FROM attached_design;

CREATE TABLE IF NOT EXISTS trial AS SELECT * FROM attached_trial LIMIT 0;
CREATE UNIQUE INDEX IF NOT EXISTS trial_by_id ON trial (id);
INSERT INTO trial SELECT * FROM attached_trial;

CREATE TABLE IF NOT EXISTS lesson AS SELECT 0 AS trial, * FROM epochs LIMIT 0;
INSERT INTO lesson SELECT base + run_id, epochs.* FROM attached, epochs;
