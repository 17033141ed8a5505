-- A series is one pipeline and schedule. Each database shows its four fastest that vary in depth.
INSERT INTO offer (design, x, slice, series, label)
WITH pipelines AS (
    SELECT *, printf('%s %d %s', subject, batch, allocation) AS slice,
           layout || ' ' || schedule || split_words AS series
    FROM rated WHERE partitions > 1),
varied AS (
    SELECT source, slice, series,
           row_number() OVER (PARTITION BY source, slice
                              ORDER BY max(measured) DESC, max(merit) DESC) AS rank
    FROM pipelines GROUP BY 1, 2, 3 HAVING count(DISTINCT micro_batches) > 1)
SELECT id, micro_batches, slice, series, series
FROM pipelines JOIN varied USING (source, slice, series) WHERE rank <= 4;
.read slice.sql
UPDATE offer
SET style = (SELECT count(DISTINCT series) FROM offer AS other WHERE other.series <= offer.series);

INSERT INTO peer_offer
SELECT name, peer.micro_batches, peer.cores, peer.nodes, peer.batch, peer.micro_batches,
       samples_per_s
FROM peer, (SELECT * FROM setting ORDER BY source LIMIT 1) AS first
WHERE peer.micro_batches IS NOT NULL AND coalesce(peer.batch = first.batch, 1)
  AND coalesce(peer.cores = first.cores, 1) AND coalesce(peer.nodes = first.nodes, 1);
.read points.sql

CREATE TABLE shown AS SELECT * FROM point;
INSERT INTO caption
WITH texts AS (SELECT prefix, printf('Up to %s, batch %d', allocation, batch) AS text
               FROM setting JOIN prefix USING (source))
SELECT 'setting', iif(count(DISTINCT text) = 1, text, group_concat(prefix || text, '; ')) ||
                  norm_groups || '. Series are partitions × replicas × threads.'
FROM texts, norm_groups;
INSERT INTO caption SELECT * FROM bars_note;
