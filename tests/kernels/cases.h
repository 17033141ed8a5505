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

/* A Keras layer, and what its reader must make of it. */
struct layer_case {
    const char *input, *layer; /* INPUT and LAYER of tests/keras/model_files.h */
    const char *shape;         /* of the output, as in "4x4x8" */
    const char *op;            /* of the last unit, where that is not the case's */
};

/* A file of cases ends with a table of these, which cases.c lists. */
struct op_case {
    const char *name, *op;
    void (*draw)(const struct draft *draft);
    reference_op *reference;
    int trials;
    const char *reaches[3]; /* kernels that decline some units, and must take some of these */
    const struct layer_case *layers; /* up to a row of zeros, or NULL */
};

int roll(const struct draft *d, int least, int most);
int draw_channels(const struct draft *d);
struct shape draw_image(const struct draft *d, int side);
struct shape draw_tensor(const struct draft *d);

/* An operand. One of ids holds whole numbers below `vocabulary`. */
int add_source(const struct draft *d, struct shape shape);
int add_ids(const struct draft *d, struct shape shape, int vocabulary);

/* A unit of the case's op that reads every operand so far. The op's rule must accept it, and find
 * `out` as the shape of its first output. */
struct unit *add_reader(const struct draft *d, struct shape out, const void *settings);

/* The same with one new input, and now and then a residual or a ReLU. */
struct unit *add_unit(const struct draft *d, struct shape in, struct shape out,
                      const void *settings);

/* The same, on a random tensor whose shape it keeps. */
struct unit *add_elementwise(const struct draft *d, const void *settings);

/* Of the first weight that the rule found. */
void assert_weight_shape(const struct draft *d, struct shape shape);

/* A finished graph whose last unit is the one to test. The units before it are its operands. */
struct graph case_draw(const struct op_case *op_case, struct dice *dice, int lanes);

/* Every case in turn, and then NULL. */
const struct op_case *case_at(int index);

/* Runs `test` as one cmocka test for each case, which it gets as its state. `wanted` may
 * be NULL for all. A pattern in the environment variable CASES, such as "conv*", picks some. */
int cases_run(const char *group, CMUnitTestFunction test, bool (*wanted)(const struct op_case *));
