/* The parts of tuning, a file each: study.c takes each case through target.c, profile.c or
 * source.c, measure.c, calibrate.c, search.c, split.c and confirm.c. */
#pragma once

#include "base/measurements.h"
#include "planner/calibration.h"
#include "study/model_files.h"
#include "study/tune/request.h"

/* One fit serves a whole study. Its first case makes it. */
struct calibrator {
    struct measured_throughput *rows; /* of the series */
    int row_count;
    bool done;
    struct calibration_fit fit;
};

/* The work on one case of a study. */
struct tuning {
    struct session *session;
    const struct tune_request *request;
    struct weights_file *weights; /* that the model's file has, or NULL */
    struct graph *graph;
    struct survey here; /* what can be measured on */
    struct profile profile;
    struct calibrator *calibrator;
    struct tune_case asked;
    bool reprofiles;
    bool reused_costs;
    bool has_new_costs; /* that the database lacks until the search is stored */
    int *cuts;
    struct search search;
    struct space space;
    struct search_result result;
    struct confirmation confirmation;
    struct answer *answers; /* of the study, once the search is stored */
    int answer_count;
};

/* Finds what can be measured on, once for all cases. */
bool tune_survey(struct tuning *tuning, struct error *err);

/* Once for all cases, if the request takes its costs from another database: rewrites the graph so
 * that it has costs for every unit. */
bool tune_match_source(struct tuning *tuning, int norm_group, struct error *err);
/* Loads those for a case. */
bool tune_load_source(struct tuning *tuning, struct error *err);

/* The steps of a case, in order. The first sets the search's machine, hosts and cores. */
bool tune_choose_target(struct tuning *tuning, struct error *err);
bool tune_choose_batch(struct tuning *tuning, struct error *err);
bool tune_choose_space(struct tuning *tuning, int norm_group, struct error *err);
bool tune_find_plans(struct tuning *tuning, struct error *err);
void tune_free(struct tuning *tuning);

/* Loads what has been measured, and measures what the space still needs. If it is stopped, it
 * stores the costs that were finished. */
bool tune_obtain_profile(struct tuning *tuning, struct error *err);

/* Puts the profile as a later command would load it: in order, and with the earlier of two costs
 * for one thing. */
bool tune_settle_profile(struct tuning *tuning, struct error *err);

/* Like tune_obtain_profile, for a profile that the session's database has. */
bool tune_complete_profile(struct tuning *tuning, int64_t id, struct error *err);

/* Their second half, for the profile as it is. */
bool tune_measure_missing(struct tuning *tuning, struct error *err);
bool tune_has_all_points(const struct tuning *tuning);

/* After the search, which it repeats if the chosen plan has splits that can be timed here. */
bool tune_measure_split(struct tuning *tuning, struct error *err);

/* The caller frees the rows whatever the result. */
bool tune_read_series(const struct tune_request *request, struct calibrator *calibrator,
                      struct error *err);

/* Sets the search's calibration, if there are measured runs. It needs the profile. */
bool tune_calibrate(struct tuning *tuning, struct error *err);

/* After the search is stored. A failure is only a warning, and leaves the simulation's choice. */
void tune_confirm(struct tuning *tuning);
