/* Command lines, parsed and explained from one table for each command. */
#pragma once

#include "base/text.h"

enum { OPTION_NAME_BYTES = 64 };

enum option_type {
    OPTION_FLAG,    /* bool */
    OPTION_COUNT,   /* int, at least 1 */
    OPTION_NUMBER,  /* int64_t, at least 0 */
    OPTION_REAL,    /* double, at least 0 */
    OPTION_BYTES,   /* int64_t */
    OPTION_SECONDS, /* double, from "90", "90s", "15m", "2h", "1d" or Slurm's "[D-]HH:MM:SS" */
    OPTION_TEXT,    /* const char * */
    OPTION_TEXTS,   /* struct option_texts: the option may be repeated */
    OPTION_PATH,    /* char[PATH_MAX], made absolute, since ranks may start in another folder */
    OPTION_NAME,    /* char[OPTION_NAME_BYTES], for what travels to the ranks */
    OPTION_CHOICE   /* int: the index among the alternatives in `value`, which are split by '|' */
};

struct option_spec {
    const char *name, *value, *help;
    enum option_type type;
    size_t offset;
    char letter;
    /* For a list whose words come from a table: `value` is shown after them. NULL at the end. */
    const char *(*word)(int index);
};

struct option_texts {
    const char *items[256];
    int count;
};

struct option_group {
    const char *title;
    const struct option_spec *specs;
    int count;
};

// clang-format off
#define OPTION_GROUP(title, specs) {title, specs, COUNT_OF(specs)}
// clang-format on

struct usage_text {
    const char *program, *operand, *summary;
    struct option_group groups[6]; /* those that are not needed stay empty */
    size_t more_operands;          /* the offset of a struct option_texts for them, or 0 */
    void (*print_libraries)(void); /* for --version, before SQLite's line; or NULL */
    /* The option in `settings` that takes the operand's place, if any; or NULL. */
    const char *(*in_place_of_operand)(const void *settings);
};

/* Fills in `settings` and the one operand. For --help and --version it prints the answer, and
 * leaves the operand NULL. It is empty if an option takes its place. */
bool options_parse(const struct usage_text *usage, int argc, char **argv, void *settings,
                   const char **operand, struct error *err);

/* "a|b|c". The caller frees it. */
NEVER_NULL char *options_join_words(const char *(*word)(int index));

/* Flushes the results, prints the error if there is one, and returns the exit status. */
int command_finish(const char *program, bool ok, struct error *err);
