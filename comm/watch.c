#include "comm/watch.h"

static struct activity current;

void watch_note(struct activity activity)
{
    current = activity;
}

bool watch_stop_requested(void)
{
    return false;
}
