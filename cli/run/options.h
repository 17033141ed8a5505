/* The command line of hpf-run. */
#pragma once

#include "cli/options.h"
#include "study/run/request.h"
#include "study/session.h"

/* Zero or empty where nothing was said, unless there is a default. */
struct run_options {
    const char *database;
    struct run_request request;
    const char *metrics, *class_weights;
    struct session_limits limits;
    struct option_texts merge, more_operands;
    int plan, rerun;
    bool sbatch, json;
    int argc; /* the whole command line */
    char **argv;
};

/* Also refuses what is wrong whatever the database holds. After --help or --version, `database` is
 * NULL. */
bool run_options_parse(int argc, char **argv, struct run_options *options, struct error *err);
