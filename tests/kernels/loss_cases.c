#include "graph/ops/batch.h"
#include "graph/ops/end.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/element_reference.h"
#include "tests/kernels/loss_reference.h"

#include <string.h>

static void draw_loss(const struct draft *d)
{
    struct shape shape = {roll(d, 1, 3), {roll(d, 2, 5), roll(d, 2, 3), roll(d, 1, 2) * d->lanes}};
    struct shape rows = {shape.rank - 1, {shape.dims[0]}};
    rows.dims[1] = rows.rank > 1 ? shape.dims[1] : 0;
    add_source(d, shape);
    if (rows.rank > 0 && roll(d, 0, 2) == 0)
        add_ids(d, rows, 2);
    struct loss_settings loss = {.delta = 0.5, .alpha = 0.25};
    loss.from_logits = roll(d, 0, 1);
    loss.sums = roll(d, 0, 3) == 0;
    loss.weight = roll(d, 1, 4) / 2.0;
    loss.gamma = roll(d, 0, 2);
    TEXT_SET(loss.function, loss_reference_name(roll(d, 0, LOSS_REFERENCE_COUNT - 1)));
    loss.from_logits &= !text_equal(loss.function, "poisson");
    loss.takes_classes = text_starts_with(loss.function, "sparse");
    loss.classifies = text_ends_with(loss.function, "crossentropy");
    loss.ignores = loss.takes_classes && roll(d, 0, 1);
    loss.smoothing = loss.classifies && !loss.takes_classes ? roll(d, 0, 1) * 0.2 : 0;
    add_reader(d, shape, &loss);
}

static void draw_given(const struct draft *d)
{
    struct shape shape = {roll(d, 1, 3), {roll(d, 2, 5), roll(d, 2, 3), roll(d, 1, 2) * d->lanes}};
    add_source(d, shape);
    if (roll(d, 0, 1))
        add_ids(d, (struct shape){1, {shape.dims[0]}}, 2);
    struct loss_settings loss = {.function = "given", .port = roll(d, NO_PORT, 0), .weight = 1.5};
    loss.sums = roll(d, 0, 3) == 0;
    add_reader(d, shape, &loss);
}

static void draw_target(const struct draft *d)
{
    struct shape shape = draw_tensor(d);
    struct target_settings target = {0};
    memcpy(target.shape, shape.dims, (size_t)shape.rank * sizeof(int));
    add_reader(d, shape, &target);
}

static void draw_batch_size(const struct draft *d)
{
    int length = roll(d, 0, 2);
    add_reader(d, (struct shape){length > 0, {length}}, &(struct batch_size_settings){{length}});
}

static void draw_batch_sum(const struct draft *d)
{
    add_elementwise(d, NULL);
}

static void reference_batch_size(struct problem *p)
{
    for (size_t i = 0; i < p->out.count; i++)
        p->out.values[i] = p->batch.global_samples;
}

static void reference_batch_sum(struct problem *p)
{
    size_t count = shape_elements(unit_shape(p->unit));
    for (size_t to = 0; to < p->out.count; to++)
        for (size_t at = to % count; at < p->out.count; at += count)
            add_term(p, to, p->in, at, 1);
}

const struct op_case loss_cases[] = {
    {"loss", "loss", draw_loss, reference_loss, 120},
    {"given loss", "loss", draw_given, reference_given_loss, 16},
    {"target", "target", draw_target, reference_input, 4},
    {"batch size", "batch_size", draw_batch_size, reference_batch_size, 3},
    {"batch sum", "batch_sum", draw_batch_sum, reference_batch_sum, 8},
    {0},
};
