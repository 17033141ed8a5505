/* The register tiles of each instruction set, as rows of a by vectors of b.
 *
 * A tile needs as many sums as the multipliers have in flight: 8 with two of latency 4, 12 for Zen
 * 5's vdpbf16ps, and 16 with four NEON pipes. More sums mean fewer loads for each multiplication.
 * Beside its sums it holds one row of b and one word of a.
 *
 *   CHANNELS  product_over_channels. Its rows lie at constant offsets, so they cost no address
 *             registers, and two columns suit layers as narrow as two vectors.
 *   ITEMS     product_over_items. Its rows are lanes of one vector, so they divide LANES.
 *   PLAIN     the products on plain matrices. Each row takes an address register, and with a
 *             stride of 4 KiB also a way of the same set of L1. */
#pragma once

// clang-format off
#if LANES == 16 /* AVX-512, and the portable build that tests its tiles: 32 registers */
enum { CHANNELS_ROWS = 12, CHANNELS_COLUMNS = 2,
       ITEMS_ROWS    =  8, ITEMS_COLUMNS    = 3,
       PLAIN_ROWS    =  6, PLAIN_COLUMNS    = 4 };
#elif LANES == 4 && defined(__aarch64__) /* NEON: 32 registers */
enum { CHANNELS_ROWS = 12, CHANNELS_COLUMNS = 2,
       ITEMS_ROWS    =  4, ITEMS_COLUMNS    = 4,
       PLAIN_ROWS    =  6, PLAIN_COLUMNS    = 4 };
#else /* AVX2, SSE2 and any other: 16 registers */
enum { CHANNELS_ROWS =  6, CHANNELS_COLUMNS = 2,
       ITEMS_ROWS    =  4, ITEMS_COLUMNS    = 3,
       PLAIN_ROWS    =  6, PLAIN_COLUMNS    = 2 };
#endif
// clang-format on

enum { TILE_MOST_ROWS = CHANNELS_ROWS, TILE_MOST_COLUMNS = 4 };
