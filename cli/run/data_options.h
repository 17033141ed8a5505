/* The options of hpf-run that choose and prepare data. */
#pragma once

#include "cli/options.h"
#include "data/options.h"

/* Their offsets are within a struct data_options. */
extern const struct option_group data_option_group;

/* What can be checked before the ranks start. */
bool data_options_check(const struct data_options *options, struct error *err);
