#include "base/names.h"

#include <jansson.h>

int names_find(const struct names *names, const char *name)
{
    const json_t *index = json_object_get(names->table, name);
    return index ? (int)json_integer_value(index) : -1;
}

void names_set(struct names *names, const char *name, int index)
{
    if (!names->table)
        names->table = json_object();
    json_object_set_new_nocheck(names->table, name, json_integer(index));
}

void names_free(struct names *names)
{
    json_decref(names->table);
    names->table = NULL;
}
