/* This family's vector loops, which kernels/simd/sequence.c compiles for each instruction set. */
#pragma once

struct sequence_loops {
    int lanes;
};
