/* Whether a file is among the images under a folder, or a folder among its classes. */
#include "base/file.h"
#include "data/common/entries.h"
#include "data/formats/source.h"
#include "data/images/image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Links to folders are followed where they may be splits or classes. */
enum { LINKED_DEPTH = 2 };

struct file_search {
    const char *path;
    char *folder; /* that it lies in, with links resolved */
    const char *name;
    bool has_hard_links;
    struct pending {
        char *folder;
        int depth;
    } * pending;
    int count;
};

/* A file server is asked only about those of a million images that could be the file. */
static bool search_folder(struct file_search *search, struct pending place)
{
    if (image_has_ending(search->name) && file_is_same(place.folder, search->folder))
        return true;
    struct entries entries;
    struct error unused;
    bool found = false;
    entries_read(&entries, place.folder, &unused);
    for (int i = 0; !found && i < entries.count; i++) {
        const struct folder_entry *entry = &entries.items[i];
        if (entry->is_folder && (!entry->is_link || place.depth < LINKED_DEPTH))
            *APPEND(search->pending, search->count) =
                (struct pending){text_format("%s/%s", place.folder, entry->name), place.depth + 1};
        else if (image_has_ending(entry->name) && (entry->is_link || search->has_hard_links))
            found = file_is_same(file_within(place.folder, entry->name).text, search->path);
    }
    entries_free(&entries);
    return found;
}

bool image_folder_has_file(const char *data_path, const char *path)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    if (!file_is_folder(data_path) || (exists ? !S_ISREG(info.st_mode) : !image_has_ending(path)))
        return false;
    char *absolute = file_absolute(path);
    struct file_search search = {path, .has_hard_links = exists && info.st_nlink > 1};
    search.folder = source_folder(absolute, &search.name);
    APPEND(search.pending, search.count)->folder = heap_string(data_path);
    bool found = false;
    for (int i = 0; i < search.count; i++) {
        found = found || search_folder(&search, search.pending[i]);
        free(search.pending[i].folder);
    }
    free(search.pending);
    free(search.folder);
    free(absolute);
    return found;
}

/* Other folders at the top leave the classes alone only beside two splits or more. */
static bool lists_classes(const char *data_path, const char *folder)
{
    struct entries top;
    struct error unused;
    int splits = 0;
    bool is_split = false;
    entries_read(&top, data_path, &unused);
    for (int i = 0; i < top.count; i++) {
        if (!top.items[i].is_folder || split_of_word(top.items[i].name) == SPLIT_COUNT)
            continue;
        splits++;
        is_split |= file_is_same(file_within(data_path, top.items[i].name).text, folder);
    }
    entries_free(&top);
    return is_split || (splits < 2 && file_is_same(data_path, folder));
}

bool image_folder_takes_for_class(const char *data_path, const char *path)
{
    char *folder = file_absolute(path);
    bool taken = false;
    for (char *slash = NULL; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (slash[1] && file_is_folder(folder)) {
            taken = slash[1] != '.' && lists_classes(data_path, folder);
            break;
        }
    }
    free(folder);
    return taken;
}
