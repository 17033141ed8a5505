/* Flips and shifts. All of a sample's images move alike, so a mask stays on its picture. */
#pragma once

#include "base/error.h"
#include "data/request.h"

/* The image is mirrored first. Its edge pixels fill what a shift uncovers. */
struct move {
    bool flip;
    int down, right;
};

/* Fills in a picture for each port that moves, and leaves the others zero. */
bool augment_find_pictures(const struct dataset_request *request, struct picture *pictures,
                           struct error *err);

/* It depends on nothing else, so every plan and every port sees the same move. */
struct move augment_draw(const struct dataset_request *request, int64_t epoch, int64_t sample);

void augment_apply(const struct picture *picture, struct move move, const float *from, float *to);
