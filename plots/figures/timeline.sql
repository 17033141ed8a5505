.read trace.sql
-- The colours also differ in lightness.
CREATE TABLE part (name, label, colour);
INSERT INTO part VALUES
    ('forward', 'forward', '#0072b2'), ('backward', 'backward', '#e69f00'),
    ('input_gradient', 'input gradient', '#e69f00'),
    ('weight_gradient', 'weight gradient', '#f0e442'),
    ('send', 'send', '#000000'), ('reduce', 'allreduce', '#661100'),
    ('update', 'update', '#1fa885');

-- Viewers widen a hairline to a pixel, and thousands of instant sends would blacken the figure.
CREATE VIEW box AS
SELECT evidence, partition, replace(action, 'gather', 'reduce') AS part, start_s AS start,
       end_s AS "end", chunk, micro_batch, plan_id, run_id
FROM event
WHERE action NOT IN ('send', 'reduce') AND end_s > start_s
   OR end_s - start_s > (SELECT max(step_s) FROM panel) / 2000;
.read lanes.sql
ALTER TABLE shown RENAME start TO start_s;
ALTER TABLE shown RENAME "end" TO end_s;
INSERT INTO caption
SELECT 'note', iif(splits > 1, 'One split of one replica. Its passes include its exchanges.',
                   'One replica.') || ' Gaps are waits.'
FROM focus;
