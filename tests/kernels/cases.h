/* The cases that the kernel tests run. A case draws random units of one op. */
#pragma once

#include "tests/kernels/reference.h"

/* A graph under construction. Sizes are drawn so that they often fill `lanes`. */
struct draft {
    struct graph *graph;
    struct dice *dice;
    int lanes;
    const char *op;
};

struct op_case {
    const char *name, *op;
    void (*draw)(const struct draft *draft);
    reference_op *reference;
    int trials;
    const char *reaches[2]; /* kernels that decline some units, and must take some of these */
};

/* Each list ends with a row of zeros. */
extern const struct op_case spatial_cases[], element_cases[], sequence_cases[], loss_cases[];

int roll(const struct draft *d, int least, int most);
int draw_channels(const struct draft *d);
struct shape draw_image(const struct draft *d, int side);
struct shape draw_tensor(const struct draft *d);

/* An operand. Give it a `vocabulary`, and it holds whole numbers below that, with no gradient. */
int add_source(const struct draft *d, struct shape shape);

/* A unit of the case's op with one input, and now and then a residual or a ReLU. */
struct unit *add_unit(const struct draft *d, struct shape in, struct shape out);

/* The same, on a random tensor whose shape it keeps. */
struct unit *add_elementwise(const struct draft *d);

/* A finished graph whose last unit is the one to test. The units before it are its operands. */
struct graph case_draw(const struct op_case *op_case, struct dice *dice, int lanes);

/* Runs `test` as one cmocka test for each case, which it gets as its state. A pattern in the
 * environment variable CASES, such as "conv*", picks some. */
int cases_run(const char *group, CMUnitTestFunction test);
