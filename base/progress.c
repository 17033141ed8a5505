#include "base/progress.h"

#include "base/process.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

int progress_columns(FILE *stream)
{
    struct winsize size = {0};
    if (!isatty(fileno(stream)) || text_equal(getenv("TERM"), "dumb"))
        return 0;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

void progress_update(struct progress *progress, const char *format, ...)
{
    double now_s = process_now_s();
    double pause_s = progress->columns ? 0.1 : 10;
    if (!progress->stream || now_s - progress->shown_s < pause_s)
        return;
    progress->shown_s = now_s;

    char line[256];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (progress->columns)
        fprintf(progress->stream, "\r%.*s\033[K", progress->columns - 1, line);
    else
        fprintf(progress->stream, "%s\n", line);
    progress->line_open = progress->columns > 0;
    fflush(progress->stream);
}

void progress_note(struct progress *progress, const char *format, ...)
{
    if (!progress->stream)
        return;
    progress_clear(progress);
    va_list args;
    va_start(args, format);
    vfprintf(progress->stream, format, args);
    va_end(args);
    fputc('\n', progress->stream);
    fflush(progress->stream);
}

void progress_clear(struct progress *progress)
{
    if (progress->line_open) {
        fputs("\r\033[K", progress->stream);
        fflush(progress->stream);
    }
    progress->line_open = false;
}
