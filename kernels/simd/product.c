#include "kernels/simd/product_tiles.h"

void product_over_channels(const struct product *product)
{
    if (product->bf16)
        product->bf16->over_channels(product);
    else
        tiles_over_channels(product);
}

void product_over_items(const struct product *product)
{
    if (product->bf16)
        product->bf16->over_items(product);
    else
        tiles_over_items(product);
}
