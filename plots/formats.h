/* Tables as text. Whatever a cell holds, it stays text in the format. Callers free the results. */
#pragma once

#include "base/text.h"
#include "db/worksheet.h"

/* Numbers keep ten digits. */
char *format_csv(const struct grid *grid);

/* These round the numbers first, in place. */
char *format_markdown(struct grid *grid, const char *caption);
char *format_latex(struct grid *grid, const char *caption);
char *format_html(struct grid *grid, const char *caption);

/* Gives the reals of each column the same decimals, enough for three digits of the small ones. */
void format_round(struct grid *grid);

/* Whether a column has numbers alone, and so is aligned on the right. */
bool format_is_numeric(const struct grid *grid, int column);

void format_html_text(struct text *page, const char *text);
