/* The one list of cases that the kernel tests run. A case draws random units of one op. */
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

/* A finished graph whose last unit is the one to test. The units before it are its operands. */
struct graph case_draw(const struct op_case *op_case, struct dice *dice, int lanes);

/* Runs `test` as one cmocka test for each case, which it gets as its state. */
int cases_run(const char *group, CMUnitTestFunction test);
