-- Names the databases, and pools the repeats of each plan.
UPDATE source
SET label = iif((SELECT count(*) FROM source AS other WHERE other.stem = source.stem) = 1,
                stem, long_stem)
WHERE label IS NULL;
UPDATE source SET label = printf('%s (%d)', label, id)
WHERE label IN (SELECT label FROM source GROUP BY label HAVING count(*) > 1);

-- What a series' label starts with.
CREATE VIEW prefix AS
SELECT id AS source, iif((SELECT count(*) FROM source) > 1, label || ': ', '') AS prefix
FROM source;

-- Each database's plan, and the first one's.
CREATE TABLE chosen AS
SELECT design.* FROM design JOIN source ON source.id = source AND source.plan_id = design.plan_id;
CREATE TABLE focus AS SELECT * FROM chosen WHERE source = 1;

INSERT INTO mistake
SELECT printf('no run is of %s; %s', version,
              coalesce('there are runs of ' ||
                           (SELECT group_concat(DISTINCT hpf_version) FROM trial),
                       'there are no runs')), 'unknown_version'
FROM option WHERE version NOT IN (SELECT hpf_version FROM trial) AND version IS NOT NULL;
DELETE FROM trial
WHERE hpf_version != (SELECT version FROM option) OR (SELECT evidence FROM option) = 'simulated';

-- A point never pools versions or platforms. It has the runs that are like its latest.
CREATE TABLE counted AS
WITH eligible AS (SELECT * FROM trial WHERE timed AND step_s > 0),
latest AS (SELECT twin, hpf_version, platform, max(run_id) FROM eligible GROUP BY twin)
SELECT eligible.* FROM eligible JOIN latest USING (twin, hpf_version, platform) ORDER BY id;

CREATE TABLE timing AS
SELECT twin, quantile(step_s, 0.5) AS step_s,
       iif(count(*) > 1, min(step_s), coalesce(quartile_1_s, step_s)) AS fast_s,
       iif(count(*) > 1, max(step_s), coalesce(quartile_3_s, step_s)) AS slow_s,
       count(*) AS runs, sum(disturbed) AS disturbed, group_concat(run_id, ' ') AS run_ids,
       hpf_version
FROM counted GROUP BY twin;

-- Every figure of speed starts here, so none can show ranks that shared cores.
CREATE TABLE outcome AS
SELECT id AS design, 'measured' AS evidence, step_s, fast_s, slow_s, runs, disturbed, run_ids,
       timing.hpf_version
FROM design JOIN timing USING (twin) WHERE NOT oversubscribed
UNION ALL
SELECT id, 'simulated', predicted_step_s, predicted_step_s, predicted_step_s, NULL, NULL, NULL,
       hpf_version
FROM design WHERE NOT oversubscribed;
CREATE INDEX outcome_by_design ON outcome (design, evidence);

-- A plan's throughput, and its merit: measured plans come before the rest, and a search's own
-- choice before plans that it found equal.
CREATE VIEW rated AS
SELECT design.*, batch / step_s AS measured_per_s, batch / predicted_step_s AS simulated_per_s,
       step_s IS NOT NULL AS measured,
       coalesce(batch / step_s, batch / predicted_step_s * iif(is_default, 1.03, 1)) AS merit
FROM design LEFT JOIN timing USING (twin) WHERE NOT oversubscribed;

-- INSERT INTO citation VALUES (design, evidence) cites the plan, or the runs that timed it.
CREATE VIEW citation AS SELECT NULL AS design, NULL AS evidence;
CREATE TRIGGER cite INSTEAD OF INSERT ON citation BEGIN
    INSERT INTO cited SELECT new.design, NULL WHERE new.evidence = 'simulated';
    INSERT INTO cited SELECT new.design, counted.id FROM design JOIN counted USING (twin)
    WHERE design.id = new.design AND new.evidence = 'measured';
END;

-- What to say of the error bars of the cited timings and peers.
CREATE VIEW bars_note AS
WITH repeats(runs, own) AS (
    SELECT runs, 1 FROM timing WHERE twin IN (SELECT twin FROM cited JOIN trial ON id = trial)
    UNION ALL
    SELECT count(*), 0 FROM peer_offer GROUP BY name, x),
summary AS (
    SELECT min(runs) FILTER (WHERE runs > 1) AS least, max(runs) AS most,
           max(runs = 1 AND own) AS single FROM repeats)
SELECT 'note', CASE
    WHEN most > 1 THEN printf('Measured: median and range of %s runs%s.',
                              iif(least < most, least || ' to ' || most, most),
                              iif(single, ', or quartiles of a single run''s steps', ''))
    ELSE 'Measured: median and quartiles of one run''s steps.' END
FROM summary WHERE most > 1 OR single;
