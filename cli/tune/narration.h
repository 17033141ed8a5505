/* What hpf-tune says as a study goes on. */
#pragma once

#include "cli/tune/answers.h"
#include "study/tune/request.h"

/* The caller sets the first three, and zeroes the rest. */
struct narration {
    struct session *session;
    const struct tune_request *request;
    bool json;

    bool told_of_model, told_of_load;
    struct text extrapolations; /* of all chosen plans */
    struct study_row *rows;
    int row_count;
    double profile_s, search_s;
};

struct tune_observer narration_observer(struct narration *narration);

/* Reports the plans that were found, even if the study ended early, and frees the rows. */
void narration_finish(struct narration *narration);
