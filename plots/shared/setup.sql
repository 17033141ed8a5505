-- The worksheet. hpf-plot fills in the inputs, gather.sql and pool.sql add what the databases hold,
-- and then each figure's query runs in a transaction that is rolled back.

-- Inputs.
CREATE TABLE option (axis, baseline, evidence, strategies, version, title, command, width REAL);
CREATE TABLE source (id INTEGER PRIMARY KEY, path, label, stem, long_stem, plan_id INTEGER,
                     plan_was_named INTEGER);
CREATE TABLE peer (name, cores INTEGER, nodes INTEGER, batch INTEGER, micro_batches INTEGER,
                   samples_per_s REAL);
CREATE TABLE peer_file (name, path);
CREATE TABLE signature (kind INTEGER PRIMARY KEY, text); -- of the first plan's timed graph

-- A query makes the table `shown`, which becomes the CSV file, less the columns that begin with
-- '_'. It has no rows if the figure cannot be drawn. Each SELECT gives variables to the drawing:
-- one for a column NAME, and an array for a column "NAME[]". The query also adds to these tables.
CREATE TABLE caption (role, text); -- 'setting' above the plot, or 'note' below it
CREATE TABLE legend (
    series INTEGER PRIMARY KEY, label, colour DEFAULT '#555555', shape DEFAULT 7,
    line DEFAULT '', -- solid, dashed, dotted or dash-dotted
    mark DEFAULT ''  -- filled, open, box or open box
);
-- The plans that the numbers come from, with a run, NULL for the plan's simulation, or 0 for
-- neither.
CREATE TABLE cited (design, trial);
CREATE TABLE omitted (name); -- columns of `shown` that this time say nothing
-- Advice follows a text that has a code, as in base/error.h.
CREATE TABLE warning (text, code DEFAULT '');
CREATE TABLE mistake (text, code); -- in the request

-- Plans that may stand in a figure. slice.sql and points.sql choose among them.
CREATE TABLE offer (
    design, x,
    stands_at,        -- its place on the axis, if it leaves some of x unused
    slice,            -- what must be equal for plans to share the figure
    own DEFAULT 1,    -- whether this x was asked for, and is not only a baseline's
    series, label, style,
    derived DEFAULT 0 -- whether the series is only a by-product of wider searches
);
CREATE TABLE peer_offer (name, x, cores, nodes, batch, micro_batches, samples_per_s);

-- Okabe and Ito's colours. Each series also has a shape of its own, which is what tells it apart in
-- grey. The shapes are gnuplot's filled ones, and the open one is one less.
CREATE TABLE palette AS
WITH RECURSIVE counter(style) AS (SELECT 1 UNION ALL SELECT style + 1 FROM counter LIMIT 2048)
SELECT style,
       '#' || substr('0072b2 d55e00 009e73 cc79a7 000000 e69f00 56b4e9', (style - 1) % 7 * 7 + 1, 6)
           AS colour,
       0 + substr('07 05 09 13 11 15', (style - 1) % 6 * 3 + 1, 2) AS shape
FROM counter;

-- What a step's time is spent on.
CREATE TABLE step_part (name, label, colour);
INSERT INTO step_part VALUES
    ('compute', 'compute', '#0072b2'), ('transfer', 'transfers', '#e69f00'),
    ('allreduce', 'allreduce', '#661100'), ('update', 'update', '#1fa885'),
    ('idle', 'idle', '#dddddd');

CREATE TABLE strategy (name, label, style);
INSERT INTO strategy VALUES ('data', 'data parallel', 1), ('model', 'model parallel', 2),
                            ('hybrid', 'hybrid', 3), ('sequential', 'one process', 4),
                            ('auto', 'best plan', 5);

-- The attached database's plans and runs, with ids that are unique among all the databases.
CREATE TEMP VIEW attached AS SELECT min(id) AS source, min(id) << 32 AS base FROM source;

CREATE TEMP VIEW attached_design AS
SELECT base + plan.id AS id, source, plan.id AS plan_id, plan.search_id, base + twins.first AS twin,
       study_id AS first_search_id, graph_id, norm_replicas,
       iif(instr(' ' || extrapolations || ' ', ' splits '), model_id, graph_id) AS timed_graph_id,
       model.name AS model, model.digest,
       coalesce(nullif(machine.name, ''),
                trim(replace(replace(replace(replace(
                    substr(machine.cpu_model, 1, instr(machine.cpu_model || ' @ ', ' @ ')),
                    '(R)', ''), '(TM)', ''), ' CPU ', ' '), ' Processor ', ' '))) AS machine,
       printf('%d %s %s %s%s', model.digest, coalesce(nullif(machine.name, ''), machine.cpu_model),
              search.loss, substr(optimizer, 1, instr(optimizer || ' ', ' ')), precision)
           AS subject, precision,
       extrapolated, extrapolations, batch,
       iif(EXISTS (SELECT 1 FROM unit_fit WHERE search_id = search.id
                                            AND signature GLOB '* group=[0-9]*'),
           iif(norm_group, norm_group, batch), NULL) AS norm_group,
       CASE scaling
           WHEN 'per node' THEN printf('weak scaling, batch %d per node', batch / search.hosts)
           WHEN 'per core' THEN printf('weak scaling, batch %d per core', batch / search.cores)
           ELSE printf('strong scaling, batch %d', batch) END AS workload,
       scaling, search.strategy AS searched, search.cores, search.hosts AS nodes,
       printf('%d core%s', search.cores, iif(search.cores = 1, '', 's')) ||
           iif(search.hosts > 1, printf(' on %d nodes', search.hosts), '') AS allocation,
       printf('%d core%s', partitions * replicas * plan.splits * threads,
              iif(partitions * replicas * plan.splits * threads = 1, '', 's')) ||
           iif(plan.hosts > 1, printf(' on %d nodes', plan.hosts), '') AS occupation,
       place, plan.id IS default_plan_id AS is_default,
       (SELECT group_concat(name, ', ') FROM baseline WHERE plan_id = plan.id) AS roles,
       plan.strategy, partitions, replicas, threads, micro_batches, schedule, recompute, sharded,
       partitions || '×' || replicas || '×' || threads AS layout, plan.splits,
       iif(plan.splits > 1, printf(', %d splits', plan.splits), '') AS split_words,
       partitions * replicas * plan.splits * threads AS used_cores, plan.hosts AS used_nodes,
       oversubscribed, predicted_step_s, predicted_low_s, predicted_high_s, predicted_peak_bytes,
       profile.hpf_version, search.command
FROM attached, plan
JOIN (SELECT plan_id, min(other_id) AS first FROM equal_plan GROUP BY plan_id) AS twins
    ON twins.plan_id = plan.id
JOIN search ON search.id = plan.search_id
JOIN model ON model.id = model_id
JOIN machine ON machine.id = search.machine_id
JOIN profile ON profile.id = profile_id;

CREATE TEMP VIEW attached_trial AS
SELECT base + run_id AS id, source, base + plan_id AS design, runs.*,
       (SELECT twin FROM design WHERE id = base + runs.plan_id) AS twin,
       (SELECT quantile(seconds, 0.25) FROM steps WHERE run_id = runs.run_id) AS quartile_1_s,
       (SELECT quantile(seconds, 0.75) FROM steps WHERE run_id = runs.run_id) AS quartile_3_s,
       EXISTS (SELECT 1 FROM run_action WHERE run_id = runs.run_id) AS traced,
       printf('oneDNN %s, %s, %s on %s', onednn_version, mpi_version, simd, cpu_model) AS platform
FROM attached, runs;
