/* Runs the real programs, through a real mpirun, in the scratch folder. Commands go to a shell, in
 * which $F is the folder of the fixtures, and $MPIRUN the mpirun that goes with the build. */
#pragma once

#include "base/json.h"
#include "tests/testing.h"

/* Options for hpf-tune, which later ones override. With the first it measures as briefly as it can.
 */
#define BRIEF " --samples 1"

/* Wherever what the plan computes is checked. Otherwise timings would choose among kernels and
 * algorithms that round differently, and a failure might not repeat. */
#define PINNED " --kernels onednn --allreduce node" BRIEF

/* For a layout that the test chooses. Only one core is timed, and no link, so the plan and the time
 * that it takes to make are the same on any host. */
#define CROWDED " --cores 1 --oversubscribe"

/* The texts last until the next command. */
struct outcome {
    int status;
    const char *out, *err;
};

struct outcome command_run(const char *format, ...) PRINTF_LIKE(1, 2);

/* The command must succeed. */
#define command_ok(...) command_expect_success(command_run(__VA_ARGS__))
struct outcome command_expect_success(struct outcome outcome);

/* Runs this test program on so many ranks, after a shell's `settings`. All must succeed. */
void command_run_self(int ranks, const char *settings, const char *arguments);

/* The command ended with this status, and said `words` exactly once on standard error. */
void assert_outcome(struct outcome outcome, int status, const char *words);

/* The command must succeed and print one JSON object, which lasts until the next such call. */
#define command_json(...) command_parse(command_ok(__VA_ARGS__).out)
const json_t *command_parse(const char *text);

/* The member must exist. */
double number_in(const json_t *object, const char *key);

/* The first value that a query gives, on a database in the scratch folder. */
double query_number(const char *database, const char *sql);
void change_database(const char *database, const char *sql);
