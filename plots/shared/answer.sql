-- The answers of one study of the first database: the plan's own, unless that has one count and
-- the user did not name the plan. Then it is the latest study with several.
CREATE TABLE every_answer AS SELECT * FROM answers;
CREATE TABLE answer AS
WITH asked AS (
    SELECT study_id, given_batch FROM every_answer, focus, source WHERE source.id = 1
    GROUP BY 1, 2
    ORDER BY max(every_answer.search_id = focus.search_id) AND plan_was_named DESC,
             count(DISTINCT allowed_cores) > 1 DESC, max(every_answer.search_id) DESC
    LIMIT 1)
SELECT every_answer.*, id AS design, layout, splits, workload, predicted_low_s, predicted_high_s,
       iif(counted_in = 'nodes', hosts, used_cores) AS amount
FROM every_answer JOIN asked USING (study_id, given_batch) JOIN rated USING (plan_id)
WHERE source = 1 ORDER BY allowed_cores, plan_id;

INSERT INTO citation SELECT design, 'simulated' FROM answer;
INSERT INTO caption
SELECT 'setting', upper(substr(workload, 1, 1)) || substr(workload, 2) ||
                  coalesce(', norm group ' || norm_group, '') ||
                  iif(samples, printf('. %d epoch%s of %,d samples', epochs,
                                      iif(epochs = 1, '', 's'), samples), '') || '.'
FROM (SELECT design AS id, samples, epochs FROM answer LIMIT 1) JOIN design USING (id);
