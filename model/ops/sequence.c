#include "model/op.h"

const struct op sequence_ops[] = {{0}};

const struct field sequence_fields[] = {SETTING(sequence, heads), {0}};
