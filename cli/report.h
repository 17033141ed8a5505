/* What the reports of the commands share. docs/commands.md lists the JSON's keys. */
#pragma once

#include "base/json.h"
#include "base/table.h"
#include "schedule/plan.h"

/* Prints the table, and frees it. */
void report_table(struct text_table *table, const char *alignment);

/* The heading of the cells that report_add_layout adds. */
#define REPORT_LAYOUT_HEADING "P x R x T|splits|depth|schedule"
void report_add_layout(struct text_table *table, const struct layout *layout);

/* As report_table. The column of splits shows only if some plan has them. */
void report_print_layouts(struct text_table *table, const char *alignment);

/* The keys that every object about a plan has. */
json_t *report_plan_json(const struct plan *plan);

/* JSON has no NaN, so that becomes null. */
void report_set_real(json_t *object, const char *key, double value);

/* Null for a path that is not UTF-8, which JSON cannot hold. */
json_t *report_path_json(const char *path);

/* Prints the object on one line, and releases it. */
void report_json(json_t *object);
