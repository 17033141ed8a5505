#include "base/numbers.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/loss_reference.h"

static void draw_loss(const struct draft *d)
{
    struct unit *unit = add_elementwise(d);
    unit->settings.loss.takes_classes = roll(d, 0, 1);
}

const struct op_case loss_cases[] = {
    {"cross entropy", "loss", draw_loss, reference_cross_entropy, 8},
    {0},
};
