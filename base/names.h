/* A map from strings to indices. Zero-initialize it. */
#pragma once

struct names {
    struct json_t *table;
};

/* The index stored for `name`, or -1. */
int names_find(const struct names *names, const char *name);

void names_set(struct names *names, const char *name, int index);
void names_free(struct names *names);
