CREATE TABLE shown (item, value);
INSERT INTO shown
WITH own AS (SELECT focus.*, step_s, runs, parameters, loss,
                    replace(substr(optimizer, 1, instr(optimizer || ' ', ' ') - 1), 'name=', '')
                        AS optimizer
             FROM focus
             LEFT JOIN timing USING (twin) JOIN search ON search.id = search_id
             JOIN model ON model.id = model_id),
items(item, value) AS (
    SELECT 'plan', plan_id || iif(is_default, ', its search''s choice', '') FROM own
    UNION ALL SELECT 'model', printf('%s, %,d parameters', model, parameters) FROM own
    UNION ALL SELECT 'machine', printf('%s, %s%s', machine, occupation,
                                       iif(extrapolated, ' (simulated)', '')) FROM own
    UNION ALL SELECT 'training', printf('batch %d%s%s, %s, %s', batch,
                                        coalesce(', norm group ' || norm_group, ''),
                                        iif(precision = 'float32', '', ', ' || precision), loss,
                                        optimizer)
              FROM own
    UNION ALL SELECT 'layout', printf('%s: %s partitions × replicas × threads%s%s%s', strategy,
                                      layout, split_words, iif(sharded, ', sharded', ''),
                                      iif(oversubscribed, ', oversubscribed', '')) FROM own
    UNION ALL SELECT 'schedule', printf('%s, depth %d, recomputing %s', schedule, micro_batches,
                                        recompute) FROM own
    UNION ALL SELECT 'simulated step', printf('%s ms (%s to %s), %s samples/s',
                                              digits(1e3 * predicted_step_s),
                                              digits(1e3 * predicted_low_s),
                                              digits(1e3 * predicted_high_s),
                                              digits(batch / predicted_step_s))
              FROM own WHERE NOT oversubscribed
    UNION ALL SELECT 'measured step', printf('%s ms, %s samples/s, over %d run%s',
                                             digits(1e3 * step_s), digits(batch / step_s), runs,
                                             iif(runs = 1, '', 's'))
              FROM own WHERE step_s IS NOT NULL AND NOT oversubscribed
    UNION ALL SELECT 'simulated memory', digits(predicted_peak_bytes / 1048576.0) ||
                                         ' MiB in the largest rank' FROM own
    UNION ALL SELECT 'command', command FROM own)
SELECT * FROM items;

INSERT INTO citation SELECT id, evidence FROM focus JOIN outcome ON design = id;
INSERT INTO cited SELECT id, 0 FROM focus;
