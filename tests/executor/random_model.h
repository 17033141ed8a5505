/* Small random models with every kind of unit that a split treats in a way of its own. */
#pragma once

#include "graph/graph.h"
#include "tests/testing.h"

/* As it was built: neither rewritten nor finished. */
struct graph random_model(struct dice *dice);
