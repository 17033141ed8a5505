/* Confirming a search: which of its plans get a few real steps, and which of those wins. */
#pragma once

#include "db/answers.h"
#include "db/confirmations.h"
#include "schedule/search.h"

enum { MOST_FINALISTS = 4, MOST_TURNS = 3 };

struct finalist {
    int index; /* among the result's plans, as the simulation ordered them */
    int64_t plan_id;
    struct confirming_step steps[MOST_TURNS];
    double step_s; /* their median, at the profile's speed */
};

/* The first finalist is the simulation's choice. Without a confirmation there are none. */
struct confirmation {
    struct finalist finalists[MOST_FINALISTS];
    int count, turns;
    bool reused; /* the turns were an earlier search's */
    double seconds;
};

/* What a confirmation may take, for a plan with this step. */
double confirm_budget_s(const struct goal *goal, const struct search *search, double step_s);

struct confirmation confirm_choose(const struct search_result *result, double budget_s);

/* Its place among the finalists. */
int confirm_winner(const struct confirmation *confirmation);
