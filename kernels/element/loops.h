/* This family's vector loops, which kernels/simd/element.c compiles for each instruction set. */
#pragma once

struct element_loops {
    int lanes;
};
