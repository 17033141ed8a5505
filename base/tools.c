#include "base/tools.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Folders with colons between. The build names those outside the system's. */
#ifndef HPF_TOOLS
#define HPF_TOOLS ""
#endif

char *tools_find(const char *name)
{
    for (const char *folder = HPF_TOOLS; *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        char *path = text_format("%.*s/%s", length, folder, name);
        if (length && access(path, X_OK) == 0)
            return path;
        free(path);
        folder += length;
    }
    return heap_string(name);
}
