/* Writes a model's outputs for a split's samples. */
#pragma once

#include "executor/feed.h"
#include "executor/stage.h"

/* Collective. `path` is NAME.npy, and rank 0 writes it, or NAME_0.npy and so on for several
 * outputs. Where the data has names, NAME.classes.txt and NAME.files.csv go with it. */
bool predict_split(struct stage *stage, struct feed *feed, enum split split, const char *path,
                   struct error *err);
