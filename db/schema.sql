-- Tables are singular and may change with user_version. Views are plural, and docs/database.md
-- documents them. Names stand in for enums, so that rows outlive any library's numbering.
-- Once a format is released, every change here or in runs.sql needs a script in migrations.c.

-- A graph as it was built, or what rewrites made of one. Plans run the latter.
CREATE TABLE model (
    id INTEGER PRIMARY KEY,
    digest INTEGER NOT NULL UNIQUE,
    name TEXT NOT NULL,
    parameters INTEGER NOT NULL,
    notes TEXT, source_id INTEGER REFERENCES model, rewrites TEXT,
    splits INTEGER NOT NULL DEFAULT 0
);

-- What a model's file had besides the graph. One graph may come from several files.
CREATE TABLE model_file (
    id INTEGER PRIMARY KEY,
    digest INTEGER NOT NULL UNIQUE,
    config BLOB NOT NULL,
    class_names TEXT NOT NULL DEFAULT '', -- a line each
    -- The optimizer whose state came with the weights, and the steps that it had taken.
    optimizer TEXT NOT NULL DEFAULT '', steps INTEGER NOT NULL DEFAULT 0
);

-- Little-endian float32 in Keras's order, in parts of a fixed size. The optimizer's arrays follow
-- the values: of N weights, array A of weight W is number A * N + W. Number -2 is a table of rates.
CREATE TABLE model_file_weight (
    file_id INTEGER NOT NULL REFERENCES model_file, weight INTEGER NOT NULL, part INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (file_id, weight, part)
);

-- The CRC-32 of each weight's values, and under weight -1 of the config. Format 1 had none.
CREATE TABLE model_file_sum (
    file_id INTEGER NOT NULL REFERENCES model_file, weight INTEGER NOT NULL, crc INTEGER NOT NULL,
    PRIMARY KEY (file_id, weight)
) WITHOUT ROWID;

CREATE TABLE layer (
    model_id INTEGER NOT NULL REFERENCES model, position INTEGER NOT NULL,
    name TEXT NOT NULL, class TEXT NOT NULL, shape TEXT NOT NULL, unit INTEGER NOT NULL,
    PRIMARY KEY (model_id, position)
) WITHOUT ROWID;

CREATE TABLE weight (
    model_id INTEGER NOT NULL REFERENCES model, position INTEGER NOT NULL,
    shape TEXT NOT NULL, rules TEXT NOT NULL, name TEXT NOT NULL,
    layer INTEGER NOT NULL, original INTEGER NOT NULL, is_statistic INTEGER NOT NULL,
    distribution TEXT NOT NULL, a, b, -- of no type, as in `constant`
    frozen INTEGER NOT NULL DEFAULT 0, no_decay INTEGER NOT NULL DEFAULT 0,
    slab_axis INTEGER NOT NULL DEFAULT 0, slab_length INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (model_id, position)
) WITHOUT ROWID;

CREATE TABLE unit (
    model_id INTEGER NOT NULL REFERENCES model, position INTEGER NOT NULL,
    op TEXT NOT NULL, shape TEXT NOT NULL, settings TEXT NOT NULL,
    layer INTEGER NOT NULL, residual INTEGER NOT NULL, relu INTEGER NOT NULL,
    first_weight INTEGER NOT NULL, weight_count INTEGER NOT NULL, kind INTEGER NOT NULL,
    frozen INTEGER NOT NULL DEFAULT 0, stream INTEGER NOT NULL DEFAULT 0,
    activation TEXT NOT NULL DEFAULT '', measured_as TEXT,
    PRIMARY KEY (model_id, position)
) WITHOUT ROWID;

CREATE TABLE unit_input (
    model_id INTEGER NOT NULL REFERENCES model, unit INTEGER NOT NULL, position INTEGER NOT NULL,
    source INTEGER NOT NULL, -- a tensor
    PRIMARY KEY (model_id, unit, position)
) WITHOUT ROWID;

-- Arrays that the model's file spells out, end to end. A unit's settings say where its own begins.
-- The value has no type, since a REAL column turns -0.0 into 0.0. NULL is NaN.
CREATE TABLE constant (
    model_id INTEGER NOT NULL REFERENCES model, position INTEGER NOT NULL, value,
    PRIMARY KEY (model_id, position)
) WITHOUT ROWID;

CREATE TABLE machine (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL, cpu_model TEXT NOT NULL,
    cores INTEGER NOT NULL, cores_per_cache INTEGER NOT NULL, cores_per_socket INTEGER NOT NULL,
    l2_bytes INTEGER NOT NULL, l3_bytes INTEGER NOT NULL, memory_bytes INTEGER NOT NULL,
    network TEXT NOT NULL, network_bytes_per_s REAL NOT NULL,
    speed REAL NOT NULL, socket_bytes_per_s REAL NOT NULL, oversubscription REAL NOT NULL,
    peak_flops REAL NOT NULL DEFAULT 0, node_spread REAL NOT NULL DEFAULT 0,
    hosts_per_leaf INTEGER NOT NULL DEFAULT 0
);

-- Measured for a profile's machine, and described for a search's.
CREATE TABLE link_cost (
    machine_id INTEGER NOT NULL REFERENCES machine,
    tier TEXT NOT NULL, operation TEXT NOT NULL, ranks INTEGER NOT NULL, bytes INTEGER NOT NULL,
    seconds REAL NOT NULL, cpu_s REAL NOT NULL,
    PRIMARY KEY (machine_id, tier, operation, bytes)
) WITHOUT ROWID;

CREATE TABLE profile (
    id INTEGER PRIMARY KEY,
    machine_id INTEGER NOT NULL REFERENCES machine,
    hpf_version TEXT NOT NULL, onednn_version TEXT NOT NULL, mpi_version TEXT NOT NULL,
    simd TEXT NOT NULL,
    probe_s REAL NOT NULL, round_spread REAL NOT NULL, rank_spread REAL NOT NULL,
    process_bytes INTEGER NOT NULL, spoiled_at INTEGER NOT NULL DEFAULT 0,
    haste INTEGER NOT NULL DEFAULT 0, conversion_s REAL NOT NULL DEFAULT 0
);

CREATE TABLE allreduce_cost (
    profile_id INTEGER NOT NULL REFERENCES profile, algorithm TEXT NOT NULL,
    hosts INTEGER NOT NULL, ranks INTEGER NOT NULL, bytes INTEGER NOT NULL, seconds REAL NOT NULL,
    PRIMARY KEY (profile_id, hosts, ranks, algorithm, bytes)
) WITHOUT ROWID;

CREATE TABLE unit_cost (
    profile_id INTEGER NOT NULL REFERENCES profile, signature TEXT NOT NULL,
    phase TEXT NOT NULL, kernel TEXT NOT NULL, threads INTEGER NOT NULL, samples INTEGER NOT NULL,
    seconds REAL NOT NULL, split_s REAL NOT NULL, accumulate_s REAL NOT NULL,
    each_step_s REAL NOT NULL, spread REAL NOT NULL,
    saved_bytes INTEGER NOT NULL, cache_bytes INTEGER NOT NULL, scratch_bytes INTEGER NOT NULL,
    implementation TEXT NOT NULL,
    -- In this order a job's new rows lie together, and a commit moves few old ones.
    PRIMARY KEY (profile_id, samples, threads, signature, phase, kernel)
) WITHOUT ROWID;

CREATE TABLE search (
    id INTEGER PRIMARY KEY,
    created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    token INTEGER NOT NULL UNIQUE DEFAULT (random()), -- the same in every copy of the database
    study_id INTEGER REFERENCES search, -- the first search of the same command
    hpf_version TEXT NOT NULL, strategy TEXT NOT NULL, scaling TEXT NOT NULL,
    machine_id INTEGER NOT NULL REFERENCES machine,
    model_id INTEGER NOT NULL REFERENCES model,
    file_id INTEGER NOT NULL REFERENCES model_file,
    profile_id INTEGER NOT NULL REFERENCES profile,
    default_plan_id INTEGER REFERENCES plan,
    hosts INTEGER NOT NULL, cores INTEGER NOT NULL, extrapolated INTEGER NOT NULL,
    batch INTEGER NOT NULL, norm_group INTEGER NOT NULL, -- 0 for the whole batch
    loss TEXT NOT NULL,
    optimizer TEXT NOT NULL, -- with its settings, as name=value
    profile_s REAL NOT NULL, search_s REAL NOT NULL, hostfile TEXT NOT NULL, command TEXT NOT NULL,
    calibration_runs INTEGER NOT NULL DEFAULT 0, calibration_speed REAL NOT NULL DEFAULT 0,
    calibration_residual REAL NOT NULL DEFAULT 0,
    precision TEXT NOT NULL DEFAULT 'float32'
);

CREATE TABLE unit_fit (
    search_id INTEGER NOT NULL REFERENCES search, signature TEXT NOT NULL,
    phase TEXT NOT NULL, kernel TEXT NOT NULL, threads INTEGER NOT NULL,
    fixed_s REAL NOT NULL, each_s REAL NOT NULL, residual REAL NOT NULL,
    PRIMARY KEY (search_id, signature, phase, kernel, threads)
) WITHOUT ROWID;

CREATE TABLE link_fit (
    search_id INTEGER NOT NULL REFERENCES search, tier TEXT NOT NULL, operation TEXT NOT NULL,
    fixed_s REAL NOT NULL, each_s REAL NOT NULL, residual REAL NOT NULL,
    PRIMARY KEY (search_id, tier, operation)
) WITHOUT ROWID;

CREATE TABLE plan (
    id INTEGER PRIMARY KEY,
    token INTEGER NOT NULL UNIQUE DEFAULT (random()),
    search_id INTEGER NOT NULL REFERENCES search,
    place INTEGER, -- among the candidates, from 1; NULL for a plan that is only a baseline
    strategy TEXT NOT NULL, recompute TEXT NOT NULL,
    partitions INTEGER NOT NULL, replicas INTEGER NOT NULL, micro_batches INTEGER NOT NULL,
    threads INTEGER NOT NULL, hosts INTEGER NOT NULL, schedule TEXT NOT NULL,
    replicas_together INTEGER NOT NULL, oversubscribed INTEGER NOT NULL,
    predicted_step_s REAL NOT NULL, predicted_low_s REAL NOT NULL, predicted_high_s REAL NOT NULL,
    predicted_peak_bytes INTEGER NOT NULL, predicted_host_bytes INTEGER NOT NULL,
    -- Columns that a migration adds come last.
    sharded INTEGER NOT NULL DEFAULT 0,
    norm_replicas INTEGER NOT NULL DEFAULT 1, -- that share norm groups
    extrapolations TEXT NOT NULL DEFAULT '',
    splits INTEGER NOT NULL DEFAULT 1,
    graph_id INTEGER REFERENCES model -- the search's model, or with splits a graph made from it
);

CREATE TABLE baseline (
    search_id INTEGER NOT NULL REFERENCES search, name TEXT NOT NULL,
    plan_id INTEGER NOT NULL REFERENCES plan,
    PRIMARY KEY (search_id, name)
) WITHOUT ROWID;

CREATE TABLE plan_chunk (
    plan_id INTEGER NOT NULL REFERENCES plan, chunk INTEGER NOT NULL, partition INTEGER NOT NULL,
    first_unit INTEGER NOT NULL, unit_count INTEGER NOT NULL, segments INTEGER NOT NULL,
    rounds INTEGER NOT NULL DEFAULT 0, narrows INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (plan_id, chunk)
) WITHOUT ROWID;

CREATE TABLE plan_partition (
    plan_id INTEGER NOT NULL REFERENCES plan, partition INTEGER NOT NULL,
    compute_s REAL NOT NULL, transfer_s REAL NOT NULL, bubble_s REAL NOT NULL,
    allreduce_s REAL NOT NULL, update_s REAL NOT NULL,
    weight_bytes INTEGER NOT NULL, optimizer_bytes INTEGER NOT NULL,
    activation_bytes INTEGER NOT NULL, buffer_bytes INTEGER NOT NULL, process_bytes INTEGER NOT NULL,
    PRIMARY KEY (plan_id, partition)
) WITHOUT ROWID;

CREATE TABLE plan_kernel (
    plan_id INTEGER NOT NULL REFERENCES plan, partition INTEGER NOT NULL, kind INTEGER NOT NULL,
    forward TEXT NOT NULL, input_gradient TEXT NOT NULL, weight_gradient TEXT NOT NULL,
    PRIMARY KEY (plan_id, partition, kind)
) WITHOUT ROWID;

CREATE TABLE plan_algorithm (
    plan_id INTEGER NOT NULL REFERENCES plan, kind TEXT NOT NULL,
    partitions INTEGER NOT NULL, ranks INTEGER NOT NULL, urgent INTEGER NOT NULL,
    most_bytes INTEGER NOT NULL, algorithm TEXT NOT NULL,
    PRIMARY KEY (plan_id, kind, partitions, ranks, urgent, most_bytes)
) WITHOUT ROWID;

-- The action lists that the executor runs, with their simulated times. These rows are most of a
-- large file, so a letter stands for the action, and the half that take no time have no end.
-- For the start or wait of a collective, `channel` is the collective's number.
CREATE TABLE plan_action (
    plan_id INTEGER NOT NULL REFERENCES plan, partition INTEGER NOT NULL, position INTEGER NOT NULL,
    letter TEXT NOT NULL, chunk INTEGER NOT NULL, micro INTEGER NOT NULL, channel INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL,
    PRIMARY KEY (plan_id, partition, position)
) WITHOUT ROWID;

-- For the other views.
CREATE VIEW named_action AS
SELECT plan_id, partition, position,
       CASE letter WHEN 'F' THEN 'forward' WHEN 'B' THEN 'backward'
                   WHEN 'I' THEN 'input_gradient' WHEN 'W' THEN 'weight_gradient'
                   WHEN 'R' THEN 'post_receive' WHEN 'r' THEN 'wait_receive'
                   WHEN 'S' THEN 'send' WHEN 's' THEN 'wait_send'
                   WHEN 'C' THEN 'start_collective' WHEN 'c' THEN 'wait_collective'
                   WHEN 'A' THEN 'reduce' WHEN 'U' THEN 'update'
                   WHEN 'G' THEN 'gather' END AS action,
       nullif(chunk, -1) AS chunk, nullif(micro, -1) AS micro_batch,
       start_s, coalesce(end_s, start_s) AS end_s
FROM plan_action;

CREATE VIEW plans AS
SELECT plan.id AS plan_id, search_id, study_id, profile_id,
       model.name AS model, batch, iif(norm_group, norm_group, batch) AS norm_group, scaling,
       search.strategy AS searched_strategy, search.cores AS allowed_cores,
       search.hosts AS allowed_hosts,
       coalesce(nullif(machine.name, ''), machine.cpu_model) AS machine, extrapolated,
       place, plan.id = default_plan_id AS is_default,
       plan.strategy, partitions, replicas, micro_batches, threads, schedule, recompute,
       partitions * replicas * plan.splits * threads AS cores, plan.hosts, plan.oversubscribed,
       predicted_step_s, predicted_low_s, predicted_high_s,
       predicted_peak_bytes, predicted_host_bytes,
       run.id AS run_id, run.step_s AS measured_step_s,
       CASE WHEN run.id IS NULL THEN 'simulated' ELSE 'measured' END AS evidence,
       sharded, norm_replicas, extrapolations, node_spread,
       calibration_runs, iif(calibration_runs, calibration_speed, NULL) AS calibration_speed,
       precision, plan.splits
FROM plan
JOIN search ON search.id = search_id
JOIN model ON model.id = model_id
JOIN machine ON machine.id = machine_id
LEFT JOIN (SELECT equal_plan.plan_id AS measured_id, max(id) AS equal_run_id,
                  max(id) FILTER (WHERE other_id = equal_plan.plan_id) AS own_run_id
           FROM equal_plan JOIN timed_run ON timed_run.plan_id = other_id
           GROUP BY measured_id) ON measured_id = plan.id
LEFT JOIN run ON run.id = coalesce(own_run_id, equal_run_id);

CREATE VIEW baselines AS SELECT search_id, name AS baseline, plan_id FROM baseline;

CREATE VIEW partitions AS
SELECT plan_id, partition, compute_s, transfer_s, bubble_s, allreduce_s, update_s,
       weight_bytes, optimizer_bytes, activation_bytes, buffer_bytes, process_bytes
FROM plan_partition;

CREATE VIEW plan_units AS
SELECT plan_id, unit.position AS unit, layer.name AS layer, op, unit.shape, chunk, partition,
       segments > 0 AS recomputed, forward AS forward_kernel,
       input_gradient AS input_gradient_kernel, weight_gradient AS weight_gradient_kernel,
       rounds AS sends_bf16, narrows AS keeps_bf16
FROM plan_chunk
JOIN plan ON plan.id = plan_id
JOIN unit ON unit.model_id = graph_id
         AND unit.position BETWEEN first_unit AND first_unit + unit_count - 1
JOIN layer ON layer.model_id = graph_id AND layer.position = unit.layer
JOIN plan_kernel USING (plan_id, partition, kind);

CREATE VIEW traces AS
SELECT plan_id, NULL AS run_id, 'simulated' AS evidence, partition, position, action, chunk,
       micro_batch, start_s, end_s
FROM named_action
UNION ALL
SELECT run.plan_id, run_id, 'measured', partition, position, action, chunk, micro_batch,
       run_action.start_s, run_action.end_s
FROM run_action
JOIN run ON run.id = run_id
JOIN named_action USING (plan_id, partition, position);

CREATE VIEW unit_costs AS
SELECT profile_id, signature, phase, kernel, implementation, threads, samples,
       seconds, split_s, accumulate_s, each_step_s, spread, cache_bytes, scratch_bytes
FROM unit_cost;

CREATE VIEW link_costs AS
SELECT profile.id AS profile_id, tier, operation, ranks, bytes, seconds, cpu_s
FROM link_cost JOIN profile USING (machine_id);

CREATE VIEW allreduce_costs AS
SELECT profile_id, algorithm, hosts, ranks, bytes, seconds FROM allreduce_cost;

CREATE VIEW plan_algorithms AS
SELECT plan_id, kind, partitions, ranks, urgent, most_bytes, algorithm FROM plan_algorithm;

CREATE VIEW unit_fits AS
SELECT search_id, signature, phase, kernel, threads, fixed_s, each_s AS per_sample_s, residual
FROM unit_fit;

CREATE VIEW link_fits AS
SELECT search_id, tier, operation, fixed_s, each_s AS per_byte_s, residual FROM link_fit;
