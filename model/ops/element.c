#include "model/op.h"

const struct op element_ops[] = {
    {"batch_norm", .keeps_inputs = true, .takes_epilogue = true, .uses_groups = true},
    /* A lone add or ReLU is an identity with an epilogue. */
    {"identity", .takes_epilogue = true},
    {"general_relu", .keeps_inputs = true},
    {.name = "softmax", .keeps_output = true},
    {.name = "concatenate"},
    {.name = "reshape"},
    {.name = "dropout"},
    {0},
};

const struct field element_fields[] = {
    SETTING(element, capped),
    SETTING(element, cap),
    SETTING(element, slope),
    SETTING(element, threshold),
    {0},
};
