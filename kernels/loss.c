/* Cross-entropy fused with softmax. The forward pass saves the gradient of the logits. */
#include "kernels/kernel.h"
#include "kernels/softmax.h"

static bool create(const struct kernel_spec *spec, struct kernel_traits *traits, void **state)
{
    (void)state;
    size_t bytes = (size_t)spec->samples * shape_elements(&spec->unit->shape) * sizeof(float);
    traits->plain = true;
    traits->needs = (struct kernel_needs){.saved_bytes = bytes, .scratch_bytes = bytes};
    return true;
}

static size_t largest_at(const float *values, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

/* Each turns a row of probabilities into its gradient, and returns the row's loss. */
static double against_class(const float *logits, double log_sum, size_t label, float *row)
{
    row[label] -= 1;
    return log_sum - logits[label];
}

static double against_distribution(const float *logits, double log_sum, const float *target,
                                   size_t classes, float *row)
{
    double loss = 0;
    float mass = 0;
    for (size_t i = 0; i < classes; i++) {
        loss += target[i] * (log_sum - logits[i]);
        mass += target[i];
    }
    for (size_t i = 0; i < classes; i++)
        row[i] = row[i] * mass - target[i];
    return loss;
}

static void forward(void *state, const struct kernel_call *call)
{
    (void)state;
    const struct batch *batch = call->batch;
    bool one_hot = !call->unit->settings.loss.takes_classes;
    size_t classes = (size_t)shape_channels(&call->unit->shape);
    size_t pixels = shape_pixels(&call->unit->shape);
    float scale = 1 / ((float)batch->global_samples * (float)pixels);
    float *targets = call->scratch;
    batch->exchange.fetch(batch, call->unit, targets);

    struct totals sums = {0};
    for (size_t r = 0; r < (size_t)call->samples * pixels; r++) {
        const float *logits = call->in[0].x + r * classes;
        float *row = (float *)call->saved + r * classes;
        size_t label = one_hot ? largest_at(targets + r * classes, classes) : (size_t)targets[r];
        double log_sum = softmax_row(logits, classes, row);
        sums.loss +=
            one_hot ? against_distribution(logits, log_sum, targets + r * classes, classes, row)
                    : against_class(logits, log_sum, label, row);
        sums.correct += largest_at(logits, classes) == label;
        for (size_t i = 0; i < classes; i++)
            row[i] *= scale;
    }
    if (!call->replay) {
        batch->totals->loss += sums.loss / (double)pixels;
        batch->totals->judged += call->samples;
        batch->totals->correct += sums.correct / (double)pixels;
    }
}

static void backward(void *state, const struct kernel_call *call)
{
    (void)state;
    simd_deposit(call->simd, call->in[0].dx, call->saved, false, kernel_floats(call));
}

const struct kernel loss_kernel = {"loss", "hpf", create, .run = {forward, backward}};
