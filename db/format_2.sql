-- From format 1 to format 2.

ALTER TABLE model_file ADD COLUMN class_names TEXT NOT NULL DEFAULT '';
ALTER TABLE model_file ADD COLUMN optimizer TEXT NOT NULL DEFAULT '';
ALTER TABLE model_file ADD COLUMN steps INTEGER NOT NULL DEFAULT 0;
CREATE TABLE model_file_sum (
    file_id INTEGER NOT NULL REFERENCES model_file, weight INTEGER NOT NULL, crc INTEGER NOT NULL,
    PRIMARY KEY (file_id, weight)
) WITHOUT ROWID;

ALTER TABLE plan ADD COLUMN sharded INTEGER NOT NULL DEFAULT 0;
ALTER TABLE plan_chunk ADD COLUMN rounds INTEGER NOT NULL DEFAULT 0;
ALTER TABLE plan_chunk ADD COLUMN narrows INTEGER NOT NULL DEFAULT 0;

CREATE TABLE run_metric (
    run_id INTEGER NOT NULL REFERENCES run, position INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    split TEXT NOT NULL, name TEXT NOT NULL, value REAL,
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

CREATE TABLE goal (
    study_id INTEGER PRIMARY KEY REFERENCES search, samples INTEGER NOT NULL,
    epochs INTEGER NOT NULL, least_efficiency REAL NOT NULL
);

-- Each replica had whole norm groups.
ALTER TABLE plan ADD COLUMN norm_replicas INTEGER NOT NULL DEFAULT 1;

ALTER TABLE plan ADD COLUMN extrapolations TEXT NOT NULL DEFAULT '';
ALTER TABLE machine ADD COLUMN peak_flops REAL NOT NULL DEFAULT 0;
ALTER TABLE machine ADD COLUMN node_spread REAL NOT NULL DEFAULT 0;
ALTER TABLE machine ADD COLUMN hosts_per_leaf INTEGER NOT NULL DEFAULT 0;
ALTER TABLE search ADD COLUMN calibration_runs INTEGER NOT NULL DEFAULT 0;
ALTER TABLE search ADD COLUMN calibration_speed REAL NOT NULL DEFAULT 0;
ALTER TABLE search ADD COLUMN calibration_residual REAL NOT NULL DEFAULT 0;
ALTER TABLE search ADD COLUMN precision TEXT NOT NULL DEFAULT 'float32';
ALTER TABLE profile ADD COLUMN spoiled_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE profile ADD COLUMN haste INTEGER NOT NULL DEFAULT 0;
ALTER TABLE profile ADD COLUMN conversion_s REAL NOT NULL DEFAULT 0;
ALTER TABLE run ADD COLUMN reading_s REAL NOT NULL DEFAULT 0;

CREATE TABLE old_cost AS SELECT * FROM unit_cost;
DROP TABLE unit_cost;
CREATE TABLE unit_cost (
    profile_id INTEGER NOT NULL REFERENCES profile, signature TEXT NOT NULL,
    phase TEXT NOT NULL, kernel TEXT NOT NULL, threads INTEGER NOT NULL, samples INTEGER NOT NULL,
    seconds REAL NOT NULL, split_s REAL NOT NULL, accumulate_s REAL NOT NULL,
    each_step_s REAL NOT NULL, spread REAL NOT NULL,
    saved_bytes INTEGER NOT NULL, cache_bytes INTEGER NOT NULL, scratch_bytes INTEGER NOT NULL,
    implementation TEXT NOT NULL,
    PRIMARY KEY (profile_id, samples, threads, signature, phase, kernel)
) WITHOUT ROWID;
INSERT INTO unit_cost SELECT * FROM old_cost;
DROP TABLE old_cost;

CREATE TABLE allreduce_cost (
    profile_id INTEGER NOT NULL REFERENCES profile, algorithm TEXT NOT NULL,
    hosts INTEGER NOT NULL, ranks INTEGER NOT NULL, bytes INTEGER NOT NULL, seconds REAL NOT NULL,
    PRIMARY KEY (profile_id, hosts, ranks, algorithm, bytes)
) WITHOUT ROWID;
-- A plan with no rows here sums its gradients in the ring.
CREATE TABLE plan_algorithm (
    plan_id INTEGER NOT NULL REFERENCES plan, kind TEXT NOT NULL,
    partitions INTEGER NOT NULL, ranks INTEGER NOT NULL, urgent INTEGER NOT NULL,
    most_bytes INTEGER NOT NULL, algorithm TEXT NOT NULL,
    PRIMARY KEY (plan_id, kind, partitions, ranks, urgent, most_bytes)
) WITHOUT ROWID;

-- Graphs were stored fused, and stay so, since their plans count on that. Where Keras's files have
-- the weights goes into the notes, as keras/places.h describes them. Without json(), newer versions
-- of SQLite take a subquery's array for a string.
ALTER TABLE model ADD COLUMN notes TEXT;
ALTER TABLE model ADD COLUMN source_id INTEGER REFERENCES model;
ALTER TABLE model ADD COLUMN rewrites TEXT;
UPDATE model SET notes = json_object('keras', json_object(
    'layers', json((SELECT json_group_array(store_key) FROM (
        SELECT store_key FROM layer WHERE model_id = model.id ORDER BY position))),
    'weights', json((SELECT json_group_array(json_array(store_key, fixed, 0)) FROM (
        SELECT store_key, is_statistic OR rules = 'constraint=frozen' OR position IN (
            SELECT first_weight + value FROM unit, json_each('[0, 1, 2, 3]')
            WHERE model_id = model.id AND value < weight_count AND settings LIKE '%frozen=1%'
        ) AS fixed
        FROM weight WHERE model_id = model.id ORDER BY position)))));

CREATE TEMP TABLE old_layer AS SELECT model_id, position, name, class, shape, unit FROM layer;
DROP TABLE layer;
CREATE TABLE layer (
    model_id INTEGER NOT NULL REFERENCES model, position INTEGER NOT NULL,
    name TEXT NOT NULL, class TEXT NOT NULL, shape TEXT NOT NULL, unit INTEGER NOT NULL,
    PRIMARY KEY (model_id, position)
) WITHOUT ROWID;
INSERT INTO layer SELECT * FROM old_layer;
DROP TABLE old_layer;

CREATE TEMP TABLE old_weight AS
SELECT model_id, position, shape, replace(rules, 'constraint=frozen', ''), name, layer, original,
       is_statistic, distribution, a, b FROM weight;
DROP TABLE weight;
CREATE TABLE weight (
    model_id INTEGER NOT NULL REFERENCES model, position INTEGER NOT NULL,
    shape TEXT NOT NULL, rules TEXT NOT NULL, name TEXT NOT NULL,
    layer INTEGER NOT NULL, original INTEGER NOT NULL, is_statistic INTEGER NOT NULL,
    distribution TEXT NOT NULL, a, b,
    frozen INTEGER NOT NULL DEFAULT 0, no_decay INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (model_id, position)
) WITHOUT ROWID;
INSERT INTO weight SELECT *, 0, 0 FROM old_weight;
DROP TABLE old_weight;

-- Each op has settings of its own, from which its output's shape follows.
ALTER TABLE unit ADD COLUMN frozen INTEGER NOT NULL DEFAULT 0;
ALTER TABLE unit ADD COLUMN stream INTEGER NOT NULL DEFAULT 0;
ALTER TABLE unit ADD COLUMN activation TEXT NOT NULL DEFAULT '';
ALTER TABLE unit ADD COLUMN measured_as TEXT;
UPDATE unit SET measured_as = settings, stream = position, frozen = settings LIKE '%frozen=1%',
                settings = replace(' ' || settings, ' frozen=1', '');

CREATE TEMP TABLE renaming (ops, old, new);
INSERT INTO renaming VALUES
    ('activation affine batch_norm', 'a=', 'parameters0='),
    ('activation affine batch_norm', 'b=', 'parameters1='),
    ('activation affine batch_norm', 'c=', 'parameters2='),
    ('activation affine batch_norm', 'd=', 'parameters3='),
    ('sequence_batch_norm', 'a=', 'momentum='), ('sum', 'a=', 'scale='),
    ('activity_penalty', 'a=', 'l1='), ('activity_penalty', 'b=', 'l2='),
    ('activity_penalty', 'whole_batch=', 'sums='),
    ('dropout alpha_dropout', 'whole_batch=', 'shared_batch='),
    ('dropout alpha_dropout', 'axes=', 'shared_axes='),
    (NULL, 'loss_', ''), (NULL, 'slice_', ''), (NULL, 'constant_at=', 'first='),
    (NULL, 'channel_groups=', 'groups='), (NULL, 'score_gain=', 'gain='),
    (NULL, 'cell_activation=', 'activation='), (NULL, 'masks_steps=', 'masked='),
    (NULL, 'flips_steps=', 'flips='), (NULL, 'pixel_low=', 'least='), (NULL, 'pixel_high=', 'most='),
    (NULL, 'draw0_low=', 'low0='), (NULL, 'draw0_high=', 'high0='),
    (NULL, 'draw1_low=', 'low1='), (NULL, 'draw1_high=', 'high1=');
UPDATE unit SET settings = (
    WITH RECURSIVE renamed(done, text) AS (
        SELECT 0, unit.settings
        UNION ALL
        SELECT done + 1, iif(ops IS NULL OR instr(' ' || ops || ' ', ' ' || unit.op || ' '),
                             replace(text, ' ' || old, ' ' || new), text)
        FROM renamed JOIN renaming ON renaming.rowid = done + 1)
    SELECT text FROM renamed ORDER BY done DESC LIMIT 1);
DROP TABLE renaming;
UPDATE unit SET activation = substr(settings, instr(settings, ' function=')),
                settings = substr(settings, 1, instr(settings, ' function=') - 1)
WHERE op = 'batch_norm' AND instr(settings, ' function=');

CREATE TEMP TABLE form AS
WITH listed AS (
    SELECT own.*, '[' || replace(own.shape, 'x', ',') || ']' AS dims,
           '[' || replace(input.shape, 'x', ',') || ']' AS input_dims
    FROM unit AS own
    LEFT JOIN unit_input AS first
           ON (first.model_id, first.unit, first.position) = (own.model_id, own.position, 0)
    LEFT JOIN unit AS input ON (input.model_id, input.position) = (own.model_id, first.source))
SELECT *, json_array_length(dims) AS rank, json_array_length(input_dims) AS input_rank,
       json_extract(dims, '$[#-1]') AS channels,
       json_array_length(dims) - 1 - (settings LIKE '% size0=%') - (settings LIKE '% size1=%')
           - (settings LIKE '% size2=%') AS first_side,
       iif(instr(settings, ' axis='), 0 + substr(settings, instr(settings, ' axis=') + 6, 1), 0) AS axis
FROM listed;
UPDATE unit SET settings = trim(unit.settings || coalesce(CASE
    WHEN form.op IN ('input', 'reshape', 'broadcast', 'constant', 'parameter')
        THEN (SELECT group_concat(printf(' shape%d=%d', key, value), '') FROM json_each(dims))
    WHEN form.op IN ('transposed_conv', 'resize', 'random_crop') OR form.op LIKE 'adaptive%'
        THEN (SELECT group_concat(printf(' sides%d=%d', key - first_side, value), '')
              FROM json_each(dims) WHERE key BETWEEN first_side AND rank - 2) END, '') || CASE
    WHEN form.op IN ('conv', 'grouped_conv', 'transposed_conv') THEN ' filters=' || channels
    WHEN form.op = 'dense' THEN ' units=' || channels
    WHEN form.op = 'repeat_channels' THEN ' times=' || (channels / json_extract(input_dims, '$[#-1]'))
    WHEN form.op IN ('max_pool', 'average_pool') THEN ' drops_axes=' || (rank < input_rank)
    WHEN form.op IN ('sum', 'extreme')
        THEN ' keeps_axes=' || (rank = input_rank AND form.settings LIKE '% axes=%')
    WHEN form.op = 'slice' THEN ' count=' || json_extract(dims, printf('$[%d]', axis))
    WHEN form.op = 'parameter' THEN ' has_count=' || (form.weight_count > 1)
    WHEN form.op = 'mask' THEN ' rank=' || rank
    WHEN form.op = 'masked_average' THEN ' keeps_axis=' || (rank = input_rank)
    WHEN form.op = 'attention_scores' THEN ' drops_heads=' || (rank = 2 * input_rank - 2 - axis)
    WHEN form.op = 'gate_inputs'
        THEN ' units=' || (channels / substr(form.settings, instr(form.settings, ' gates=') + 7, 1))
    WHEN form.op = 'embedding'
        THEN (SELECT ' vocabulary=' || replace(weight.shape, 'x', ' width=') FROM weight
              WHERE (weight.model_id, weight.position) = (form.model_id, form.first_weight))
    ELSE '' END)
FROM form WHERE (form.model_id, form.position) = (unit.model_id, unit.position);

-- An image has its channels first if a permute moves them last before any window sees it.
WITH RECURSIVE path(model_id, input, position, shape, side) AS (
    SELECT model_id, position, position, shape, NULL FROM form WHERE op = 'input' AND rank = 3
    UNION ALL
    SELECT path.model_id, input, unit.position, iif(unit.shape = path.shape, path.shape, NULL),
           CASE WHEN op = 'permute' THEN iif(measured_as = 'order0=1 order1=2', 'first', 'last')
                WHEN settings LIKE '%size0=%' THEN 'last' END
    FROM path JOIN unit ON unit.model_id = path.model_id AND unit.position = (
        SELECT min(unit_input.unit) FROM unit_input
        WHERE unit_input.model_id = path.model_id AND source = path.position)
    WHERE side IS NULL AND path.shape IS NOT NULL)
UPDATE unit SET settings = settings || ' channels=' || side
FROM path WHERE side IS NOT NULL AND (path.model_id, input) = (unit.model_id, unit.position);
DROP TABLE form;

ALTER TABLE model ADD COLUMN splits INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weight ADD COLUMN slab_axis INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weight ADD COLUMN slab_length INTEGER NOT NULL DEFAULT 0;
ALTER TABLE plan ADD COLUMN splits INTEGER NOT NULL DEFAULT 1;
ALTER TABLE plan ADD COLUMN graph_id INTEGER REFERENCES model;
UPDATE plan SET graph_id = (SELECT model_id FROM search WHERE id = search_id);
