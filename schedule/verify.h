/* Checks action lists without trusting whatever made them, since they come from a database. */
#pragma once

#include "schedule/action.h"
#include "schedule/wiring.h"

/* Proves that the lists do every pass and message once, in an order that has its data, and that
 * they cannot deadlock even if each send blocks until its receive is posted. */
bool schedule_verify(const struct schedule *schedule, const struct wiring *wiring,
                     struct error *err);
