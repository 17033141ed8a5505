/* Tables as text. Whatever a cell holds, it stays text in the format. Callers free the results. */
#pragma once

#include "base/text.h"
#include "db/worksheet.h"

/* Numbers keep ten digits. */
char *format_csv(const struct grid *grid);

/* These round the numbers first, in place. */
char *format_aligned(struct grid *grid, const char *caption);
char *format_markdown(struct grid *grid, const char *caption);
char *format_latex(struct grid *grid, const char *caption);
char *format_html(struct grid *grid, const char *caption);

void format_html_text(struct text *page, const char *text);
