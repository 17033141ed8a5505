#include "base/printable.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

int printable_decode(const char *text, unsigned *code)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text;
    *code = *at;
    if (*at < 0x80)
        return 1;
    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    *code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    bool reserved = (*code & 0xfffe) == 0xfffe;
    return *code >= least[length] && *code <= 0x10ffff && !surrogate && !reserved ? length : 0;
}

/* Unicode's own line ends and the overrides of direction count too. */
static bool is_control(unsigned code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e);
}

char *printable_text(const char *text)
{
    char *copy = heap_string(text);
    char *to = copy;
    while (*text) {
        unsigned code = 0;
        int length = printable_decode(text, &code);
        if (length && !is_control(code))
            to = mempcpy(to, text, (size_t)length);
        else
            *to++ = length ? ' ' : '?';
        text += length ? length : 1;
    }
    *to = '\0';
    return copy;
}

int printable_decimals(double value)
{
    const int most = 9;
    int decimals = 0;
    while (value != 0 && decimals < most && fabs(value) * pow(10, decimals) < 99.95)
        decimals++;
    return decimals;
}
