.read trace.sql
CREATE TABLE part AS SELECT * FROM step_part;

-- A trace cannot tell a message under way from a bubble, so all its waits count as idle.
CREATE TABLE share AS
WITH sums AS (
    SELECT 'simulated' AS evidence, NULL AS run_id, partition, compute_s, transfer_s, allreduce_s,
           update_s, bubble_s
    FROM partitions WHERE plan_id = (SELECT plan_id FROM focus)
    UNION ALL
    SELECT evidence, run_id, partition,
           total(end_s - start_s) FILTER (WHERE action GLOB '*ward' OR action GLOB '*gradient'),
           total(end_s - start_s) FILTER (WHERE action IN ('send', 'post_receive')),
           total(end_s - start_s) FILTER (WHERE action IN ('reduce', 'gather') AND members > 1),
           total(end_s - start_s)
               FILTER (WHERE action IN ('update', 'start_collective')
                          OR action = 'reduce' AND members = 1),
           step_s - total(end_s - start_s) FILTER (WHERE action NOT GLOB 'wait_*')
    FROM event JOIN panel USING (evidence, run_id), (SELECT replicas * splits AS members FROM focus)
    GROUP BY partition)
SELECT evidence, run_id, partition, name AS part, part.rowid AS place,
       CASE name WHEN 'compute' THEN compute_s WHEN 'transfer' THEN transfer_s
                 WHEN 'allreduce' THEN allreduce_s WHEN 'update' THEN update_s ELSE bubble_s END
           AS seconds
FROM sums, part;

CREATE VIEW box AS
SELECT evidence, partition, part, seconds, total(seconds) OVER stack - seconds AS start,
       total(seconds) OVER stack AS "end", (SELECT plan_id FROM focus) AS plan_id, run_id
FROM share WHERE seconds > 0 WINDOW stack AS (PARTITION BY evidence, partition ORDER BY place);
.read lanes.sql
INSERT INTO caption
SELECT 'note', 'Measured idle time includes waits for messages that are under way.'
FROM traced, focus WHERE partitions > 1;
INSERT INTO caption
SELECT 'note', 'Exchanges among splits count as allreduce' ||
               iif(EXISTS (SELECT 1 FROM traced), ' if simulated, and as compute if measured.', '.')
FROM focus WHERE splits > 1;
