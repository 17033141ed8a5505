#include "plots/lines.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* In ems, and rather too much for Helvetica: a system without it may draw in a wider face. */
static double width_of(unsigned char byte)
{
    if (byte >= 0x80)
        return byte < 0xc0 ? 0 : byte < 0xe0 ? 0.8 : 1.1;
    if (strchr(" .,:;'|ijlI", byte))
        return 0.31;
    if (strchr("()[]/\\-!ftr", byte))
        return 0.39;
    if (strchr("mwMW%@", byte))
        return 0.97;
    return (byte >= 'A' && byte <= 'Z') || strchr("#&+<=>^~", byte) ? 0.76 : 0.61;
}

char *lines_take(const char **rest, struct room room, double *width)
{
    const char *text = *rest;
    size_t length = 0;
    size_t space = 0;
    size_t clause = 0;
    *width = 0;
    for (; text[length]; length++) {
        double own = width_of((unsigned char)text[length]);
        space = text[length] == ' ' ? length : space;
        clause = space && strchr(".,;:", text[space - 1]) ? space : clause;
        if (length && own > 0 && *width + own > room.ems)
            break;
        *width += own;
    }
    if (text[length] && space)
        length = room.by_clause && clause ? clause : space;
    *rest += length + strspn(text + length, " ");
    return text_format("%.*s", (int)length, text);
}

static int count_lines(const char *text, struct room room)
{
    int count = 0;
    for (double width = 0; *text; count++)
        free(lines_take(&text, room, &width));
    return count;
}

struct room lines_best_room(const char *text, double ems)
{
    int lines = count_lines(text, (struct room){ems});
    struct room room = {ems, count_lines(text, (struct room){ems, true}) == lines};
    while (lines > 1 && count_lines(text, (struct room){room.ems - 1, room.by_clause}) == lines)
        room.ems--;
    return room;
}
