/* Command lines, parsed and explained from one table for each command. */
#pragma once

#include "base/text.h"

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
    OPTION_CHOICE   /* int: the index among the alternatives in `value`, which are split by '|' */
};

struct option_spec {
    const char *name, *value, *help;
    enum option_type type;
    size_t offset;
    char letter;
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

/* A group, and where its settings lie within the command's. */
struct option_section {
    const struct option_group *group;
    size_t offset;
};

struct usage_text {
    const char *program, *operand, *summary;
    struct option_section sections[6]; /* up to the first empty one */
    size_t
        more_operands; /* the offset of a struct option_texts, or 0 if there is only one operand */
    void (*print_libraries)(void); /* for --version, before SQLite's line; or NULL */
};

/* Fills in `settings` and the one operand. For --help and --version it prints the answer, and
 * leaves the operand NULL. */
bool options_parse(const struct usage_text *usage, int argc, char **argv, void *settings,
                   const char **operand, struct error *err);

/* Flushes the results, prints the error if there is one, and returns the exit status. */
int command_finish(const char *program, bool ok, struct error *err);

/* Appends a word as a shell would need it. */
void options_quote(struct text *text, const char *word);

/* The command line as a shell would need it. */
void options_command_line(int argc, char **argv, char *line, size_t size);
