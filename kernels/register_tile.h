#pragma once

/* The matrix products have register tiles of at most so many rows, or vectors of columns. */
enum { REGISTER_TILE_ROWS = 6, REGISTER_TILE_COLUMNS = 3 };
