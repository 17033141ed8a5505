#include "model/op.h"

const struct op spatial_ops[] = {
    {"conv", .has_weight_pass = true, .takes_epilogue = true, .blocks_weights = true},
    {"dense", .has_weight_pass = true, .takes_epilogue = true},
    {.name = "max_pool"},
    {.name = "average_pool"},
    {.name = "pad"},
    {0},
};

const struct field spatial_fields[] = {SETTING(spatial, groups), {0}};
