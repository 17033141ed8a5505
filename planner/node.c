#include "planner/node.h"

#include "base/numbers.h"
#include "graph/ops/attention.h"

#include <gsl/gsl_cdf.h>

/* Of kernels/engine/probe.c: 4 images of 16 x 16, with 3 x 3 taps from 32 channels to 32. */
static const double probe_flops = 2.0 * 4 * 16 * 16 * 3 * 3 * 32 * 32;

/* These are assumed typical figures. A cache line passes to another core of its L3, of its socket,
 * or of another socket. */
static const double line_in_cache_s = 25e-9, line_in_socket_s = 100e-9, line_in_host_s = 200e-9;
/* What a socket can read from the others, as a share of its memory's bandwidth. */
static const double between_sockets = 1.0 / 3;
/* Relative standard deviations on a quiet node: of threads in a pass, and of cores in a step. */
static const double thread_spread = 0.03, quiet_core_spread = 0.01;

struct node node_create(const struct graph *graph, const struct search *search,
                        const struct profile *profile)
{
    struct node node = {.target = &search->machine,
                        .profiled = &profile->machine,
                        .peak_ratio = 1,
                        .profiled_flops = probe_flops / profile->probe_s,
                        .calibrated_speed =
                            search->calibration.runs ? search->calibration.speed : 1};
    if (search->machine.peak_flops > 0)
        node.peak_ratio = search->machine.peak_flops / node.profiled_flops;
    double copies = 1 + optimizer_state_count(&search->recipe.optimizer);
    for (int u = 0; u < graph->unit_count; u++) {
        node.step.fixed += sizeof(float) * ((double)graph_unit_weight_floats(graph, u) +
                                            copies * (double)graph_unit_gradient_floats(graph, u));
        node.step.each_sample += (double)(sizeof(float) * unit_output_elements(&graph->units[u]));
    }
    return node;
}

/* The multiplications and additions of one pass over one sample, where those set the pace. */
static double product_flops(const struct graph *graph, int u)
{
    const struct unit *unit = &graph->units[u];
    if (!unit->input_count)
        return 0;
    const struct shape *in = graph_shape(graph, unit->inputs[0]);
    const char *op = unit->op->name;
    double weights = (double)graph_unit_weight_floats(graph, u);
    if (text_has_word("dense conv grouped_conv depthwise_conv", op))
        return 2 * weights * (double)shape_pixels(unit_shape(unit));
    if (text_has_word("transposed_conv gate_inputs simple_rnn gru lstm", op))
        return 2 * weights * (double)shape_pixels(in);
    if (text_equal(op, "matmul"))
        return 2.0 * shape_channels(in) * (double)unit_output_elements(unit);
    if (!text_has_word("attention attention_scores", op))
        return 0;
    const struct attention_settings *settings = unit->settings;
    const struct shape *keys = graph_shape(graph, unit->inputs[1]);
    struct shape own = shape_pick(keys, shape_axes(settings->axis, keys->rank - 1), false);
    return (text_equal(op, "attention") ? 4 : 2) * (double)shape_elements(in) *
           (double)shape_elements(&own);
}

struct node_work node_work_of(const struct graph *graph, int u, int phase,
                              const struct optimizer *optimizer)
{
    const struct unit *unit = &graph->units[u];
    double gradients = (double)(sizeof(float) * graph_unit_gradient_floats(graph, u));
    if (phase == PHASE_UPDATE) /* reads and writes each weight, its gradient and its state */
        return (struct node_work){.cold.fixed =
                                      2 * (2 + optimizer_state_count(optimizer)) * gradients};
    double out = (double)(sizeof(float) * unit_output_elements(unit));
    double in = 0;
    for (int i = 0; i < unit_operand_count(unit); i++)
        in += (double)tensor_bytes(graph->tensors[unit_operand(unit, i)], 1);
    /* A lookup touches only the rows that it names, which are as large as its output. */
    bool looks_up = unit_is(unit, "embedding");
    double weights = looks_up ? 0 : (double)(sizeof(float) * graph_unit_weight_floats(graph, u));
    double kept = unit->op->keeps_inputs * in + (unit->op->keeps_output || looks_up) * out;
    struct node_work work = {.warm.each_sample = in, .cold = {weights, out}};
    if (phase == PASS_BACKWARD)
        work = (struct node_work){.warm.each_sample = in + out,
                                  .cold = {weights, unit->op->has_weight_pass ? 0 : kept}};
    if (phase == PASS_WEIGHT)
        work = (struct node_work){
            .warm.each_sample = out, .cold = {2 * weights, in}, .sums_gradients = true};
    work.sample_flops = product_flops(graph, u);
    return work;
}

static double bytes_at(struct footprint footprint, double samples)
{
    return footprint.fixed + footprint.each_sample * samples;
}

static double cache_bytes(const struct machine *machine, const struct node_team *team)
{
    double sharers = MIN(MAX(team->busy_cores, team->threads), machine->cores_per_cache);
    return team->threads * ((double)machine->l2_bytes + (double)machine->l3_bytes / sharers);
}

/* Of a pass's operands, the share that was written in another of the team's L3 caches or sockets.
 * Neighbouring passes agree on where a sample lies, but each divides a sample in its own way. */
static double crossing(const struct node_call *call, int domains)
{
    const struct parallelism *parallelism = call->parallelism;
    double pieces =
        parallelism->divides_weights ? 1 : ceil(call->team.samples / parallelism->samples);
    return 1 - fmin(pieces / domains, 1);
}

/* Bytes that come from memory, or from another L3, which is no nearer. */
struct traffic {
    double divided; /* among the threads */
    double copies;  /* of what several threads need whole */
};

/* Of the call's bytes, with the caches that `team` has. */
static struct traffic traffic_of(const struct node *node, const struct node_call *call,
                                 const struct machine *machine, const struct node_team *team)
{
    const struct node_work *work = call->work;
    int caches = divide_up(team->threads, machine->cores_per_cache);
    double cache = cache_bytes(machine, team);
    double own = bytes_at(work->warm, team->samples) + bytes_at(work->cold, team->samples);
    double step = bytes_at(node->step, team->samples) + (caches - 1) * node->step.fixed;
    double warm_misses = fmax(1 - cache / fmax(own, cache + 1), crossing(call, caches));
    double cold_misses = 1 - cache / fmax(step, cache + 1);
    struct traffic traffic = {bytes_at(work->warm, call->team.samples) * warm_misses +
                              bytes_at(work->cold, call->team.samples) * cold_misses};
    /* Threads that divide the weights all read one of the two tensors, and others the weights. */
    double tensor = (work->warm.each_sample + work->cold.each_sample) * call->team.samples / 2;
    int copies = MIN(work->sums_gradients ? team->threads : caches, (int)ceil(1 / call->share));
    traffic.copies = call->parallelism->divides_weights
                         ? (caches - 1) * tensor
                         : (copies - 1) * work->cold.fixed * cold_misses;
    return traffic;
}

/* The least time in which memory, and the links between sockets, can carry that. */
static double carrying_s(const struct machine *target, const struct node_call *call,
                         struct traffic traffic)
{
    const struct node_team *team = &call->team;
    int sockets = divide_up(team->threads, target->cores_per_socket);
    double sharers = MIN(MAX(team->busy_cores, team->threads), target->cores_per_socket);
    double remote =
        traffic.divided * crossing(call, sockets) + traffic.copies * (1 - 1.0 / sockets);
    return fmax(traffic.divided + traffic.copies, remote / between_sockets) * sharers /
           (target->socket_bytes_per_s * team->threads);
}

static double described_seconds(const struct node *node, const struct node_call *call)
{
    const struct machine *target = node->target;
    const struct node_team *team = &call->team;
    double flops = call->share * call->work->sample_flops * team->samples;
    double products_s = fmin(call->seconds, flops / node->profiled_flops);
    double rest_s = call->seconds - products_s;

    struct traffic timed = traffic_of(node, call, node->profiled, &call->timed);
    bool has_caches = target->l2_bytes || target->l3_bytes;
    struct traffic traffic = has_caches ? traffic_of(node, call, target, team) : timed;
    /* A larger cache still has to be read, so it saves at most half. */
    rest_s +=
        fmax(call->share * (traffic.divided - timed.divided) / NODE_CORE_BYTES_PER_S, -rest_s / 2);
    return fmax((products_s / node->peak_ratio + rest_s) / target->speed,
                carrying_s(target, call, traffic));
}

/* A pass begins and ends with a barrier. GNU OpenMP's is one counter, whose cache line visits each
 * thread in turn. */
static double barriers_s(const struct machine *machine, int threads)
{
    double in_cache = MIN(threads, machine->cores_per_cache) - 1;
    double in_socket = MIN(threads, machine->cores_per_socket) - 1;
    return 2 * (in_cache * line_in_cache_s + (in_socket - in_cache) * line_in_socket_s +
                (threads - 1 - in_socket) * line_in_host_s);
}

double node_slowest_in_pass(double cores)
{
    return 1 + thread_spread * node_expected_largest(cores);
}

double node_seconds(const struct node *node, const struct node_call *call)
{
    if (call->seconds == 0)
        return 0;
    double seconds = node->target->socket_bytes_per_s > 0 ? described_seconds(node, call)
                                                          : call->seconds / node->target->speed;
    if (call->share < 1 && call->team.threads > call->timed.threads) {
        double working = fmin(call->team.threads, 1 / call->share);
        seconds *=
            fmax(node_slowest_in_pass(working) / node_slowest_in_pass(call->timed.threads), 1);
        seconds += barriers_s(node->target, call->team.threads) -
                   barriers_s(node->target, call->timed.threads);
    }
    return seconds / node->calibrated_speed;
}

/* The noise of the host that plans says nothing of another processor's. */
double node_core_spread(const struct machine *target, const struct profile *profile)
{
    bool is_other = *target->name && !text_equal(target->cpu_model, profile->machine.cpu_model);
    return is_other ? quiet_core_spread : profile->rank_spread;
}

/* Blom's approximation. */
double node_expected_largest(double count)
{
    return gsl_cdf_ugaussian_Pinv((count - 0.375) / (count + 0.25));
}
