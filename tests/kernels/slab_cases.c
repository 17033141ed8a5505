/* The slab ops on the first rank, with no other. tests/executor/test_splits.c has them on several.
 */
#include "base/numbers.h"
#include "graph/ops/slab.h"
#include "tests/kernels/cases.h"

static void draw(const struct draft *d)
{
    struct shape in = draw_image(d, roll(d, 2, 6));
    struct slab_settings slab = {.splits = roll(d, 2, 4), .axis = roll(d, 0, 1) * (in.rank - 1)};
    int rows = in.dims[slab.axis];
    int unit = rows % d->lanes == 0 && roll(d, 0, 1) ? d->lanes : 1;
    slab.length =
        text_equal(d->op, "slab_take") ? rows : unit * roll(d, 1, rows * slab.splits / unit);
    struct shape out = in;
    if (text_equal(d->op, "slab_gather"))
        out.dims[slab.axis] = slab.length;
    if (text_has_word("slab_take slab_halo", d->op)) {
        slab.offset = unit * roll(d, -2, 2);
        slab.step = slab.count = out.dims[slab.axis] = unit * roll(d, 1, rows / unit + 3);
        slab.fill = roll(d, 0, 1);
        slab.clamps = !slab.axis && roll(d, 0, 1);
    }
    add_source(d, in);
    add_reader(d, out, &slab);
}

static void move_rows(struct problem *p)
{
    const struct slab_settings *slab = p->unit->settings;
    int from = input_shape(p, 0)->dims[slab->axis];
    size_t to = (size_t)unit_shape(p->unit)->dims[slab->axis];
    size_t inner = slab->axis ? 1 : shape_elements(unit_shape(p->unit)) / to;
    for (size_t at = 0; at < p->out.count; at++) {
        int row = (int)(at / inner % to) + slab->offset;
        if (slab->clamps && (row == -1 || row == slab->length))
            row += row < 0 ? 1 : -1;
        if (row >= 0 && row < MIN(from, slab->length))
            add_term(p, at, p->in,
                     (at / inner / to * (size_t)from + (size_t)row) * inner + at % inner, 1);
        else
            p->out.values[at] += slab->fill;
    }
}

static void pass_on(struct problem *p)
{
    for (size_t at = 0; at < p->out.count; at++)
        add_term(p, at, p->in, at, 1);
}

const struct op_case slab_cases[] = {
    {"slab take", "slab_take", draw, move_rows, 8},
    {"slab halo", "slab_halo", draw, move_rows, 8},
    {"slab gather", "slab_gather", draw, move_rows, 8},
    {"slab sum", "slab_sum", draw, pass_on, 3},
    {0},
};
