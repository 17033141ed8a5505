-- For the figures and tables of one plan.
INSERT INTO caption
SELECT 'setting',
       printf('%d partition%s × %d replica%s%s × %d thread%s%s, %d micro-batch%s%s, batch %d.',
              partitions, iif(partitions = 1, '', 's'),
              replicas, iif(replicas = 1, '', 's'),
              iif(splits > 1, printf(' × %d splits', splits), ''),
              threads, iif(threads = 1, '', 's'),
              iif(used_nodes > 1, printf(' on %d nodes', used_nodes), ''),
              micro_batches, iif(micro_batches = 1, '', 'es'),
              iif(partitions > 1, ', ' || schedule, ''), batch)
FROM focus;
