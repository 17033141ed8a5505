/* The format: its tables and views, its version, and the way up from earlier ones. Failures stick
 * in the database. docs/database.md says how to change the format. */
#pragma once

#include "db/database.h"

/* The scripts that take the tables from format 1 to 2, from 2 to 3 and so on, and then NULL. */
extern const char *const schema_migrations[];

void schema_create(struct database *db);

/* Refuses what is not hpf's, or is newer than it. Returns whether the file needs schema_upgrade. */
bool schema_check(struct database *db);

/* Migrates the tables and replaces hpf's views. Foreign keys must be off. */
void schema_upgrade(struct database *db);
