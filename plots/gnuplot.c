#include "plots/gnuplot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* In single quotes gnuplot runs no backticks, macros or escapes. A line end would close them. */
void gnuplot_quote(struct text *script, const char *text)
{
    text_append(script, "'");
    for (; *text; text++) {
        if (*text == '\'')
            text_append(script, "''");
        else
            text_append(script, "%c", (unsigned char)*text < ' ' ? ' ' : *text);
    }
    text_append(script, "'");
}

bool gnuplot_run(const char *folder, const char *script, struct error *err)
{
    enum { NOT_FOUND = 127 };
    pid_t child = fork();
    if (child == 0) {
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
        if (chdir(folder) == 0)
            execlp("gnuplot", "gnuplot", "--default-settings", script, (char *)NULL);
        _exit(NOT_FOUND);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return error_failed(err, "cannot run gnuplot: %s", strerror(errno));
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND)
        return error_failed(err,
                            "gnuplot is not installed (Debian: gnuplot-nox); the data and the "
                            "script are in %s, and 'gnuplot %s' there draws them",
                            folder, script);
    return status == 0 || error_failed(err, "gnuplot failed on %s/%s", folder, script);
}
