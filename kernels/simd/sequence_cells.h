/* One step of each kind of cell, after its products. All that it touches are planes of one size.
 *
 *     cell     a record's planes
 *     simple   sum, h
 *     GRU      update, reset, candidate, inner, h
 *     LSTM     input, forget, candidate, output, h, c
 *
 * Gates are kept as they are before their activation, but in an LSTM with the usual curves, whose
 * slopes follow from their values, after it. A GRU's inner plane is the product that its
 * reset gate scales, or else the scaled state that goes into that product. */
#pragma once

#include "kernels/sequence/loops.h"

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_INNER, GRU_H };
enum { LSTM_INPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_OUTPUT, LSTM_H, LSTM_C };

struct cell_step {
    const struct recurrent_plan *plan;
    bool resets_after;
    size_t plane, first, end; /* in floats: a plane, and what the step takes of each */
    float *now;
    const float *before;
    /* Laid out as a record. The states' gradients come in as this step's, and go out as those of
     * the step before, but for the terms that pass through the products. */
    float *gradient;
};

void OF_VARIANT(cell_forward)(const struct cell_step *step);
void OF_VARIANT(cell_backward)(const struct cell_step *step);

/* A GRU that resets first does this between its products. */
void OF_VARIANT(cell_reset)(const struct cell_step *step);
void OF_VARIANT(cell_reset_backward)(const struct cell_step *step);
