#include "cli/options.h"

#include "base/file.h"
#include "base/process.h"
#include "cli/advice.h"
#include "db/database.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CODE = 256, HELP_COLUMN = 28 };

/* A command's options in one list. */
struct parser {
    const struct usage_text *usage;
    struct option_spec *options;
    int option_count;
};

char *options_join_words(const char *(*word)(int index))
{
    struct text words = {0};
    text_append(&words, "%s", word(0));
    for (int i = 1; word(i); i++)
        text_join(&words, "|", word(i));
    return words.chars;
}

/* How the option's value is shown. */
static struct phrase value_text(const struct option_spec *spec)
{
    struct phrase value;
    char *words = spec->word ? options_join_words(spec->word) : NULL;
    snprintf(value.text, sizeof value.text, "%s%s", words ? words : "",
             spec->value ? spec->value : "");
    free(words);
    return value;
}

static void print_group(const struct option_group *group)
{
    printf("\n%s:\n", group->title);
    for (const struct option_spec *spec = group->specs; spec < group->specs + group->count;
         spec++) {
        int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("  ");
        width += printf("--%s %s", spec->name, value_text(spec).text);
        if (width >= HELP_COLUMN)
            width = printf("\n") - 1;
        printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
    }
}

static void print_help(const struct usage_text *usage)
{
    printf("Usage: %s [OPTION]... %s\n%s\n", usage->program, usage->operand, usage->summary);
    for (int g = 0; g < COUNT_OF(usage->groups) && usage->groups[g].count; g++)
        print_group(&usage->groups[g]);
    printf("\n%-*s%s\n", HELP_COLUMN, "  -h, --help, --version", "print this, or the version");
}

static void print_version(const struct usage_text *usage)
{
    printf("%s %s\n", usage->program, HPF_VERSION);
    if (usage->print_libraries)
        usage->print_libraries();
    printf("SQLite %s\n", database_library_version());
}

static int choice_index(const char *alternatives, const char *text)
{
    for (int index = 0; *alternatives; index++) {
        size_t length = strcspn(alternatives, "|");
        if (length == strlen(text) && strncmp(alternatives, text, length) == 0)
            return index;
        alternatives += length + (alternatives[length] == '|');
    }
    return -1;
}

static bool assign_path(const char *text, char *to)
{
    char *folder = file_resolve(".");
    int length = *text == '/' ? snprintf(to, PATH_MAX, "%s", text)
                              : snprintf(to, PATH_MAX, "%s/%s", folder, text);
    free(folder);
    return *text && length < PATH_MAX;
}

static bool add_text(struct option_texts *texts, const char *text)
{
    if (texts->count == COUNT_OF(texts->items))
        return false;
    texts->items[texts->count++] = text;
    return true;
}

/* NULL if the value is good, else what was expected. */
static const char *assign(const struct option_spec *spec, const char *text, void *to)
{
    const int64_t largest_count = 1 << 30;
    int64_t number = 0;
    switch (spec->type) {
    case OPTION_FLAG:
        *(bool *)to = true;
        return NULL;
    case OPTION_COUNT:
        if (!text_parse_integer(text, &number) || number < 1 || number > largest_count)
            return "a whole number from 1 to 2^30";
        *(int *)to = (int)number;
        return NULL;
    case OPTION_NUMBER:
        return text_parse_integer(text, to) && *(int64_t *)to >= 0 ? NULL
                                                                   : "a whole number, 0 or more";
    case OPTION_REAL:
        return text_parse_real(text, to) && *(double *)to >= 0 ? NULL : "a number, 0 or more";
    case OPTION_BYTES:
        return text_parse_bytes(text, to) ? NULL : "a size, such as 512M or 1.5G";
    case OPTION_SECONDS:
        return text_parse_seconds(text, to) ? NULL : "a time, such as 90s, 15m, 2h or 1-12:00:00";
    case OPTION_PATH:
        return assign_path(text, to) ? NULL : "a path that is neither empty nor too long";
    case OPTION_NAME:
        text_copy(to, OPTION_NAME_BYTES, text);
        return *text && text_equal(to, text) ? NULL : "a name that is neither empty nor too long";
    case OPTION_TEXTS:
        return add_text(to, text) ? NULL : "at most 256 values";
    case OPTION_TEXT:
        *(const char **)to = text;
        return *text ? NULL : "a value that is not empty";
    default:
        *(int *)to = choice_index(spec->value, text);
        return *(int *)to >= 0 ? NULL : spec->value;
    }
}

static const struct option_spec *spec_of(const struct parser *parser, int code)
{
    for (int i = 0; i < parser->option_count; i++)
        if (code == FIRST_CODE + i || (code && code == parser->options[i].letter))
            return &parser->options[i];
    return NULL;
}

static bool take_option(const struct parser *parser, int code, const char *word, void *settings,
                        struct error *err)
{
    const struct usage_text *usage = parser->usage;
    const struct option_spec *spec = spec_of(parser, code == ':' || code == '?' ? optopt : code);
    if (!spec && optopt)
        return error_input(err, "unknown option '-%c'; see %s --help", optopt, usage->program);
    if (!spec)
        return error_input(err, "unknown or ambiguous option '%s'; see %s --help", word,
                           usage->program);
    if (code == ':')
        return error_input(err, "--%s needs a value: %s", spec->name, value_text(spec).text);
    if (code == '?')
        return error_input(err, "--%s takes no value", spec->name);
    const char *expected = assign(spec, optarg, (char *)settings + spec->offset);
    return !expected || error_input(err, "--%s takes %s, not '%s'", spec->name, expected, optarg);
}

static bool take_operand(const struct usage_text *usage, int count, char **words, void *settings,
                         const char **operand, struct error *err)
{
    const char *option = usage->in_place_of_operand ? usage->in_place_of_operand(settings) : NULL;
    if (option) {
        *operand = "";
        return count == 0 || error_input(err, "unexpected argument '%s': %s takes no %s", words[0],
                                         option, usage->operand);
    }
    if (count == 0)
        return error_input(err, "no %s is given; see %s --help", usage->operand, usage->program);
    if (count > 1 && !usage->more_operands)
        return error_input(err, "unexpected argument '%s': %s takes one %s", words[1],
                           usage->program, usage->operand);
    for (int i = 1; i < count; i++)
        if (!add_text((void *)((char *)settings + usage->more_operands), words[i]))
            return error_input(err, "%s takes at most %d files at a time", usage->program, i);
    *operand = words[0];
    return true;
}

bool options_parse(const struct usage_text *usage, int argc, char **argv, void *settings,
                   const char **operand, struct error *err)
{
    struct parser parser = {usage};
    for (int g = 0; g < COUNT_OF(usage->groups); g++)
        for (int i = 0; i < usage->groups[g].count; i++)
            *APPEND(parser.options, parser.option_count) = usage->groups[g].specs[i];
    int count = parser.option_count;
    struct option *longs = NEW(struct option, count + 3);
    struct text letters = {0};
    text_append(&letters, ":h");
    for (int i = 0; i < count; i++) {
        const struct option_spec *spec = &parser.options[i];
        longs[i] = (struct option){spec->name, spec->type != OPTION_FLAG, NULL, FIRST_CODE + i};
        if (spec->letter)
            text_append(&letters, "%c%s", spec->letter, spec->type == OPTION_FLAG ? "" : ":");
    }
    longs[count] = (struct option){"help", no_argument, NULL, 'h'};
    longs[count + 1] = (struct option){"version", no_argument, NULL, 'V'};

    *operand = NULL;
    bool ok = true;
    int code = 0;
    while (ok && (code = getopt_long(argc, argv, letters.chars, longs, NULL)) != -1 &&
           code != 'h' && code != 'V')
        ok = take_option(&parser, code, argv[optind - 1], settings, err);
    free(parser.options);
    free(longs);
    free(letters.chars);
    if (code == 'h')
        print_help(usage);
    if (code == 'V')
        print_version(usage);
    return ok && (code != -1 ||
                  take_operand(usage, argc - optind, argv + optind, settings, operand, err));
}

int command_finish(const char *program, bool ok, struct error *err)
{
    if (ok && (fflush(stdout) != 0 || ferror(stdout)))
        ok = error_failed(err, "cannot write the results: %s", strerror(errno));
    fflush(stdout); /* a command that was stopped has results too */
    struct progress progress = advice_progress();
    if (!ok)
        progress_error(&progress, program, err);
    return ok ? STATUS_OK : (int)err->status;
}
