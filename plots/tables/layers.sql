.read units.sql
CREATE TABLE shown AS
SELECT unit, layer, op, shape, partition, 1e6 * forward_s AS "forward (µs)",
       1e6 * input_gradient_s AS "input gradient (µs)",
       1e6 * weight_gradient_s AS "weight gradient (µs)", forward_kernel AS "forward kernel"
FROM unit_time;
