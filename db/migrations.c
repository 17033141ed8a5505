/* A released script never changes. The list has a file to itself so that a test can link its own.
 */
#include "db/schema.h"

#include <stddef.h>

const char *const schema_migrations[] = {NULL};
