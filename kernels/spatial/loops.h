/* This family's vector loops, which kernels/simd/spatial.c compiles for each instruction set. */
#pragma once

struct spatial_loops {
    int lanes;
};
