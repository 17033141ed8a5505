#include "base/numbers.h"
#include "tests/kernels/cases.h"

const struct op_case sequence_cases[] = {
    {0},
};
