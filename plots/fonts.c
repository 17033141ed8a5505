#include "plots/fonts.h"

#include "base/printable.h"
#include "base/tools.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Without fc-list there is no telling, and the text is left alone. */
static bool is_missing(unsigned code)
{
    char *program = tools_find("fc-list");
    char *pattern = text_format(":charset=%x", code);
    char quiet[] = "--quiet";
    pid_t child = 0;
    int status = 0;
    bool ran = posix_spawnp(&child, program, NULL, NULL, (char *[]){program, quiet, pattern, NULL},
                            environ) == 0 &&
               waitpid(child, &status, 0) == child;
    free(pattern);
    free(program);
    return ran && WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

void fonts_replace_missing(char *text, struct names *known, struct text *missing)
{
    enum { END_OF_LATIN_1 = 0x100 };
    char *to = text;
    for (int length = 0; *text; text += length) {
        unsigned code = 0;
        char character[8] = "";
        length = printable_decode(text, &code);
        memcpy(character, text, (size_t)length);
        if (code >= END_OF_LATIN_1 && names_find(known, character) < 0) {
            names_set(known, character, is_missing(code));
            if (names_find(known, character))
                text_append(missing, "%s", character);
        }
        bool replaced = code >= END_OF_LATIN_1 && names_find(known, character);
        to = replaced ? mempcpy(to, "?", 1) : mempcpy(to, character, (size_t)length);
    }
    *to = '\0';
}
