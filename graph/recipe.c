#include "graph/recipe.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

const char *const precision_names[PRECISION_COUNT] = {"float32", "bf16"};

bool precision_parse(const char *name, enum precision *precision)
{
    for (*precision = 0; *precision < PRECISION_COUNT; ++*precision)
        if (text_equal(name, precision_names[*precision]))
            return true;
    *precision = PRECISION_FLOAT32;
    return false;
}

int optimizer_state_count(const struct optimizer *optimizer)
{
    if (text_has_word("adam adamw adamax nadam adadelta", optimizer->name))
        return 2 + optimizer->amsgrad;
    return text_has_word("rmsprop adagrad", optimizer->name) + optimizer->centered +
           (optimizer->momentum != 0);
}

bool optimizer_shares_state(const struct optimizer *own, const struct optimizer *saved)
{
    return text_equal(saved->name, own->name) && saved->centered == own->centered &&
           optimizer_state_count(saved) == optimizer_state_count(own);
}

bool optimizer_check_steps(const struct optimizer *optimizer, int64_t first, int64_t count,
                           struct error *err)
{
    const struct rate_schedule *schedule = &optimizer->schedule;
    int64_t end = (int64_t)schedule->table_from + schedule->table_steps;
    if (!schedule->table_steps || !count || (first >= schedule->table_from && count <= end - first))
        return true;
    return error_input_coded(err, "outside_rates",
                             "the model's table has learning rates for the optimizer's steps %d to "
                             "%" PRId64 ", and training needs step %" PRId64,
                             schedule->table_from, end - 1,
                             first < schedule->table_from ? first : MAX(first, end));
}

static double cosine(const struct rate_schedule *schedule, double height, double done)
{
    return (1 - schedule->alpha) * height * (1 + cos(M_PI * done)) / 2 + schedule->alpha;
}

static double cosine_restarts(const struct rate_schedule *schedule, double periods)
{
    double growth = schedule->t_mul;
    if (growth == 1)
        return cosine(schedule, pow(schedule->m_mul, floor(periods)), periods - floor(periods));
    double restarts = floor(log(1 - periods * (1 - growth)) / log(growth));
    double length = pow(growth, restarts);
    return cosine(schedule, pow(schedule->m_mul, restarts),
                  (periods - (1 - length) / (1 - growth)) / length);
}

static double piecewise(const char *pieces, double rate, double step)
{
    for (char *end = NULL; *pieces; pieces = end + (*end == ',')) {
        if (step <= strtod(pieces, &end) || *end != ':')
            break;
        rate = strtod(end + 1, &end);
    }
    return rate;
}

double optimizer_rate(const struct optimizer *optimizer, int64_t step)
{
    const struct rate_schedule *schedule = &optimizer->schedule;
    double rate = optimizer->learning_rate;
    if (schedule->table)
        return schedule->table[MAX(MIN(step - schedule->table_from, schedule->table_steps - 1), 0)];
    double since = (double)step - schedule->warmup_steps;
    if (since < 0)
        return rate + (rate - schedule->warmup_from) * since / schedule->warmup_steps;
    if (schedule->decay_steps == 0)
        return piecewise(schedule->pieces, rate, since);

    double periods = since / schedule->decay_steps;
    if (schedule->staircase)
        periods = floor(periods);
    if (text_equal(schedule->name, "cosine"))
        return rate * cosine(schedule, 1, fmin(periods, 1));
    if (text_equal(schedule->name, "cosine_restarts"))
        return rate * cosine_restarts(schedule, periods);
    if (text_equal(schedule->name, "exponential"))
        return rate * pow(schedule->decay_rate, periods);
    if (text_equal(schedule->name, "inverse_time"))
        return rate / (1 + schedule->decay_rate * periods);
    double done = schedule->cycle ? periods / fmax(ceil(periods), 1) : fmin(periods, 1);
    return (rate - schedule->end_rate) * pow(1 - done, schedule->power) + schedule->end_rate;
}

#define SCHEDULE_FIELD(member) FIELD_AS(#member, struct optimizer, schedule.member)

const struct field optimizer_fields[] = {
    FIELD(struct optimizer, name),
    FIELD(struct optimizer, learning_rate),
    FIELD(struct optimizer, momentum),
    FIELD(struct optimizer, beta_1),
    FIELD(struct optimizer, beta_2),
    FIELD(struct optimizer, rho),
    FIELD(struct optimizer, epsilon),
    FIELD(struct optimizer, weight_decay),
    FIELD(struct optimizer, initial_accumulator),
    FIELD(struct optimizer, schedule_decay),
    FIELD(struct optimizer, nadam_variables),
    FIELD(struct optimizer, nadam_counter),
    FIELD(struct optimizer, nesterov),
    FIELD(struct optimizer, amsgrad),
    FIELD(struct optimizer, centered),
    FIELD(struct optimizer, epsilon_outside),
    FIELD(struct optimizer, clip_value),
    FIELD(struct optimizer, clip_norm),
    FIELD(struct optimizer, global_clip_norm),
    FIELD_AS("schedule", struct optimizer, schedule.name),
    SCHEDULE_FIELD(decay_steps),
    SCHEDULE_FIELD(decay_rate),
    SCHEDULE_FIELD(alpha),
    SCHEDULE_FIELD(power),
    SCHEDULE_FIELD(end_rate),
    SCHEDULE_FIELD(t_mul),
    SCHEDULE_FIELD(m_mul),
    SCHEDULE_FIELD(staircase),
    SCHEDULE_FIELD(cycle),
    SCHEDULE_FIELD(pieces),
    SCHEDULE_FIELD(warmup_steps),
    SCHEDULE_FIELD(warmup_from),
    SCHEDULE_FIELD(table_from),
    SCHEDULE_FIELD(table_steps),
    {0},
};

void optimizer_write(const struct optimizer *optimizer, struct text *text)
{
    fields_write(optimizer_fields, optimizer, text);
}

bool optimizer_parse(const char *text, struct optimizer *optimizer)
{
    *optimizer = (struct optimizer){0};
    return fields_parse(optimizer_fields, text, optimizer);
}
