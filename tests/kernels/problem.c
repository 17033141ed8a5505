#include "tests/kernels/problem.h"

#include "graph/ops/end.h"
#include "graph/ops/norm_stages.h"
#include "tests/kernels/element_reference.h"
#include "tests/kernels/stage_reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct array draw_array(struct dice *dice, size_t count)
{
    struct array array = {NEW(double, count), NEW(double, count), count};
    for (size_t i = 0; i < count; i++)
        array.values[i] = (float)dice_real(dice);
    return array;
}

static void free_array(const struct array *array)
{
    free(array->values);
    free(array->gradient);
}

static void fetch(const struct batch *batch, const struct unit *unit, float *values)
{
    const struct problem *problem = batch->exchange.context;
    assert_ptr_equal(unit, problem->unit);
    for (size_t i = 0; i < problem->data.count; i++)
        values[i] = (float)problem->data.values[i];
}

static size_t weigh(const struct batch *batch, const struct unit *loss, float *weights)
{
    const struct problem *problem = batch->exchange.context;
    assert_ptr_equal(loss, problem->unit);
    for (size_t i = 0; i < problem->sample_weights.count; i++)
        weights[i] = (float)problem->sample_weights.values[i];
    return problem->sample_weights.count / (size_t)batch->samples;
}

static void draw_data(struct problem *p, struct dice *dice)
{
    size_t classes = (size_t)shape_channels(unit_shape(p->unit));
    bool labels = p->unit->op->is_loss && unit_loss(p->unit)->takes_classes;
    p->data = draw_array(dice, labels ? p->out.count / classes : p->out.count);
    for (size_t i = 0; i < p->data.count; i++)
        p->data.values[i] = labels ? dice_roll(dice, 0, (int)classes - 1) : fabs(p->data.values[i]);
    if (p->unit->op->is_loss) {
        const size_t counts[] = {0, 1, unit_loss_rows(p->unit)};
        p->sample_weights =
            draw_array(dice, (size_t)p->batch.samples * counts[dice_roll(dice, 0, 2)]);
    }
}

static void set_output_gradients(struct problem *p)
{
    for (int o = 0; !p->unit->op->is_loss && o < p->unit->output_count; o++)
        for (size_t i = output_start(p, o); i < output_start(p, o + 1); i++)
            p->out.gradient[i] = output_has_gradient(p->unit, o) ? p->out.values[i] : 0;
}

struct problem *problem_create(const struct graph *graph, struct dice *dice, int samples, int step)
{
    struct problem *p = NEW(struct problem, 1);
    p->graph = graph;
    p->unit = &graph->units[graph->unit_count - 1];
    int first = dice_roll(dice, 0, 9);
    p->batch = (struct batch){.first = first,
                              .samples = samples,
                              .global_samples = first + samples,
                              .training = true,
                              .seed = dice->seed,
                              .step = step,
                              .exchange = {.fetch = fetch, .weigh = weigh, .context = p}};
    for (int i = 0; i < unit_operand_count(p->unit); i++) {
        const struct unit *source = graph_writer(graph, unit_operand(p->unit, i));
        p->in[i] = draw_array(dice, (size_t)samples * shape_elements(unit_shape(source)));
        for (size_t j = 0; unit_input(source)->vocabulary && j < p->in[i].count; j++)
            p->in[i].values[j] = dice_roll(dice, 0, unit_input(source)->vocabulary - 1);
    }
    bool takes_probabilities = p->unit->op->is_loss && !unit_loss(p->unit)->from_logits;
    bool takes_variances = unit_is(p->unit, "norm_coefficients");
    for (size_t i = 0; (takes_probabilities || takes_variances) && i < p->in[0].count; i++)
        p->in[0].values[i] = fabs(p->in[0].values[i]);
    p->out = draw_array(dice, (size_t)samples * unit_output_elements(p->unit));
    set_output_gradients(p);
    draw_data(p, dice);

    struct dice weight_dice = {dice->seed + 1 + (uint64_t)step};
    for (int w = 0; w < p->unit->weight_count; w++) {
        p->weights[w] = draw_array(&weight_dice, shape_elements(&graph->weights[w].shape));
        for (size_t i = 0; graph->weights[w].is_statistic && i < p->weights[w].count; i++)
            p->weights[w].values[i] = fabs(p->weights[w].values[i]);
    }
    /* Each step would multiply the rounding errors of a wide recurrent layer, whose weights are
     * smaller in use. */
    bool is_wide = text_has_word("simple_rnn gru lstm", p->unit->op->name) &&
                   graph->weights->shape.dims[0] >= 64;
    for (size_t i = 0; is_wide && i < p->weights->count; i++)
        p->weights->values[i] /= 8;
    return p;
}

double rounded_to_bf16(double value)
{
    int exponent = 0;
    double fraction = frexp(value, &exponent);
    return ldexp(nearbyint(256 * fraction) / 256, exponent);
}

static void round_all(double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = rounded_to_bf16(values[i]);
}

void problem_round_to_bf16(struct problem *p)
{
    for (int i = 0; i < MAX_OPERANDS; i++)
        round_all(p->in[i].values, p->in[i].count);
    for (int w = 0; w < OP_MAX_WEIGHTS; w++)
        round_all(p->weights[w].values, p->weights[w].count);
    round_all(p->out.gradient, p->out.count);
}

void problem_destroy(struct problem *p)
{
    for (int i = 0; i < MAX_OPERANDS; i++)
        free_array(&p->in[i]);
    for (int w = 0; w < OP_MAX_WEIGHTS; w++)
        free_array(&p->weights[w]);
    free_array(&p->out);
    free_array(&p->data);
    free_array(&p->sample_weights);
    free(p);
}

static void clear(double *values, size_t count)
{
    if (count)
        memset(values, 0, count * sizeof *values);
}

/* The op and the residual, without the ReLU. */
static void run_linear_part(struct problem *p, reference_op *op)
{
    for (int i = 0; i < MAX_OPERANDS; i++)
        clear(p->in[i].gradient, p->in[i].count);
    for (int w = 0; w < OP_MAX_WEIGHTS; w++)
        clear(p->weights[w].gradient, p->weights[w].count);
    clear(p->out.values, p->out.count);
    p->totals = (struct totals){0};
    op(p);
    struct array *residual = &p->in[p->unit->input_count];
    for (size_t i = 0; i < residual->count; i++) {
        p->out.values[i] += residual->values[i];
        residual->gradient[i] = p->out.gradient[i];
    }
}

/* Near the ReLU's kink, rounding decides whether a gradient passes, so none is sent there. */
static void run_relu(struct problem *p, reference_op *op)
{
    double *dy = p->out.gradient;
    double *masked = NEW(double, p->out.count);
    for (size_t i = 0; i < p->out.count; i++) {
        dy[i] = fabs(p->out.values[i]) < 1e-2 ? 0 : dy[i];
        masked[i] = p->out.values[i] > 0 ? dy[i] : 0;
    }
    p->out.gradient = masked;
    run_linear_part(p, op);
    p->out.gradient = dy;
    free(masked);
    for (size_t i = 0; i < p->out.count; i++)
        p->out.values[i] = fmax(p->out.values[i], 0);
}

static void run_activation(struct problem *p, reference_op *op)
{
    const struct activation_settings *settings = &p->unit->epilogue.activation;
    double *dy = p->out.gradient;
    p->out.gradient = NEW(double, p->out.count);
    for (size_t i = 0; i < p->out.count; i++)
        p->out.gradient[i] = dy[i] * reference_slope(settings, p->out.values[i]);
    run_linear_part(p, op);
    free(p->out.gradient);
    p->out.gradient = dy;
    for (size_t i = 0; i < p->out.count; i++)
        p->out.values[i] = reference_function(settings, p->out.values[i]);
}

static void run_with_epilogue(struct problem *p, reference_op *op)
{
    run_linear_part(p, op);
    if (p->unit->epilogue.relu)
        run_relu(p, op);
    if (unit_is(p->unit, "dense") && *p->unit->epilogue.activation.function)
        run_activation(p, op);
}

double problem_solve(struct problem *p, reference_op *op)
{
    if (unit_has_stage(p->unit) && p->unit->op->has_weight_pass)
        stages_solve(p, op, run_with_epilogue);
    else
        run_with_epilogue(p, op);
    double objective = p->totals.loss / p->batch.global_samples;
    for (size_t i = 0; i < p->out.count; i++)
        objective += p->out.values[i] * p->out.gradient[i];
    return objective;
}
