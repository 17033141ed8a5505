-- After each query: the heading, what must be announced, and the record for the script.
CREATE TABLE cited_design AS SELECT * FROM design WHERE id IN (SELECT design FROM cited)
ORDER BY id;
CREATE TABLE cited_trial AS SELECT * FROM trial WHERE id IN (SELECT trial FROM cited) ORDER BY id;

CREATE TABLE mixture AS
WITH versions AS (
    SELECT hpf_version FROM cited_trial
    UNION SELECT hpf_version FROM cited JOIN design ON id = design WHERE trial IS NULL)
SELECT printf('Mixes versions of hpf: %s.', group_concat(hpf_version, ', ')) AS text,
       'The script says which runs have which' AS remark, 'mixed_versions' AS code
FROM versions GROUP BY NULL HAVING count(*) > 1
UNION ALL
SELECT DISTINCT 'Mixes runs with different libraries or processors.', 'The script lists them.', ''
FROM cited_trial GROUP BY source HAVING count(DISTINCT platform) > 1;

INSERT INTO caption SELECT 'note', text FROM mixture;
INSERT INTO warning SELECT text || ' ' || remark, code FROM mixture;

INSERT INTO caption
SELECT DISTINCT 'note', 'Simulated from costs that were profiled elsewhere.'
FROM cited JOIN design ON id = design WHERE extrapolated AND trial IS NULL;

INSERT INTO caption
WITH RECURSIVE word(name, rest) AS (
    SELECT '', extrapolations || ' ' FROM cited JOIN design ON id = design WHERE trial IS NULL
    UNION SELECT substr(rest, 1, instr(rest, ' ') - 1), substr(rest, instr(rest, ' ') + 1)
          FROM word WHERE rest != '')
SELECT 'note', printf('Extrapolated: %s.', group_concat(name, ', '))
FROM (SELECT DISTINCT name FROM word WHERE name != '' ORDER BY name) GROUP BY NULL;

INSERT INTO warning (text)
SELECT printf('%sRuns %s are left out, since their plans have later runs of another version or '
              || 'platform.', prefix, group_concat(run_id, ', '))
FROM trial JOIN prefix USING (source)
WHERE timed AND id NOT IN (SELECT id FROM counted)
  AND twin IN (SELECT twin FROM cited_trial WHERE id IN (SELECT id FROM counted))
GROUP BY source;

INSERT INTO warning (text)
SELECT 'Some runs found the machine disturbed; the table "runs" and the scripts say which.'
WHERE EXISTS (SELECT 1 FROM cited_trial WHERE disturbed);

CREATE TABLE whole_caption AS
WITH machines AS (
    SELECT machine, group_concat(model, ' and ') AS models, min(first) AS first
    FROM (SELECT machine, model || iif(precision = 'float32', '', ' in ' || precision) AS model,
                 min(id) AS first
          FROM cited_design GROUP BY 1, 2 ORDER BY first)
    GROUP BY machine ORDER BY first),
subjects AS (SELECT models || ' on ' || group_concat(machine, ' and ') AS text
             FROM machines GROUP BY models ORDER BY min(first))
SELECT 'heading' AS role, coalesce(title, (SELECT group_concat(text, '; ') FROM subjects)) AS text
FROM option WHERE title IS NOT ''
UNION ALL
SELECT role, text FROM caption WHERE role = 'setting' AND text IS NOT NULL
UNION ALL
SELECT role, group_concat(text, ' ') FROM caption WHERE role = 'note' GROUP BY role;

CREATE TABLE record AS
SELECT 'Command: ' || command AS text FROM option
UNION ALL
SELECT * FROM (
    SELECT text FROM (
        SELECT id AS source, 0 AS part, 0 AS place, printf('Database %s: %s', label, path) AS text
        FROM source WHERE id IN (SELECT source FROM cited_design)
        UNION ALL
        SELECT source, 1, min(plan_id),
               printf('  plans %s, from costs of hpf %s: %s', group_concat(plan_id, ' '),
                      hpf_version, command)
        FROM cited_design GROUP BY source, hpf_version, command
        UNION ALL
        SELECT source, 2, min(run_id),
               printf('  runs %s%s, by hpf %s with %s: %s', group_concat(run_id, ' '),
                      iif(disturbed, ' (disturbed)', ''), hpf_version, platform, command)
        FROM cited_trial GROUP BY source, disturbed, hpf_version, platform, command)
    ORDER BY source, part, place)
UNION ALL
SELECT printf('Series %s: %s', name, path) FROM peer_file
WHERE name IN (SELECT name FROM peer_offer);
