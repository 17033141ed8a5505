/* Learning-rate schedules. */
#include "keras/compile.h"

#include <math.h>
#include <stdlib.h>

static const struct schedule_class {
    const char *class_name, *settings;
    struct rate_schedule defaults;
} classes[] = {
    {"CosineDecay", "decay_steps alpha", {"cosine"}},
    {"CosineDecayRestarts",
     "first_decay_steps t_mul m_mul alpha",
     {"cosine_restarts", .t_mul = 2, .m_mul = 1}},
    {"ExponentialDecay", "decay_steps decay_rate staircase", {"exponential"}},
    {"InverseTimeDecay", "decay_steps decay_rate staircase", {"inverse_time"}},
    {"PolynomialDecay",
     "decay_steps end_learning_rate power cycle",
     {"polynomial", .power = 1, .end_rate = 1e-4}},
    {"PiecewiseConstantDecay", "", {"piecewise"}},
};

static bool read_settings(json_t *config, const char *wanted, struct rate_schedule *schedule,
                          struct error *err)
{
    const struct {
        const char *key;
        double *value;
        bool required;
    } reals[] = {
        {"decay_steps", &schedule->decay_steps, true},
        {"first_decay_steps", &schedule->decay_steps, true},
        {"decay_rate", &schedule->decay_rate, true},
        {"alpha", &schedule->alpha},
        {"power", &schedule->power},
        {"end_learning_rate", &schedule->end_rate},
        {"t_mul", &schedule->t_mul},
        {"m_mul", &schedule->m_mul},
    };
    for (int i = 0; i < COUNT_OF(reals); i++) {
        if (!text_has_word(wanted, reals[i].key))
            continue;
        if (!compile_take_real(config, reals[i].key, INFINITY, reals[i].value, err))
            return false;
        if (reals[i].required && *reals[i].value == 0)
            return error_input(err, "it needs a positive '%s', as in %s:%s=N", reals[i].key,
                               schedule->name, reals[i].key);
    }
    if (text_has_word(wanted, "t_mul") && schedule->t_mul < 1)
        return error_input(err, "'t_mul' must be at least 1");
    return (!text_has_word(wanted, "staircase") ||
            compile_take_flag(config, "staircase", &schedule->staircase, err)) &&
           (!text_has_word(wanted, "cycle") ||
            compile_take_flag(config, "cycle", &schedule->cycle, err));
}

/* With a target, Keras's cosine begins with a warm-up from the initial rate. */
static bool read_warmup(json_t *config, struct optimizer *optimizer, struct error *err)
{
    struct rate_schedule *schedule = &optimizer->schedule;
    if (!json_member(config, "warmup_target")) {
        /* A file has the target as null, and Keras then ignores the steps. */
        if (!json_object_get(config, "warmup_target") &&
            json_number_value(json_member(config, "warmup_steps")) != 0)
            return error_input_coded(err, "no_warmup_target",
                                     "'warmup_steps' needs a 'warmup_target'");
        json_object_del(config, "warmup_steps");
        return true;
    }
    schedule->warmup_from = optimizer->learning_rate;
    return compile_take_real(config, "warmup_target", INFINITY, &optimizer->learning_rate, err) &&
           compile_take_real(config, "warmup_steps", INFINITY, &schedule->warmup_steps, err);
}

/* The command line has STEP=RATE for each piece after the first. */
static void list_pieces(json_t *config, double first_rate)
{
    json_t *boundaries = json_array();
    json_t *values = json_pack("[f]", first_rate);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(config, key, value)
    {
        double step = 0;
        json_array_append_new(boundaries,
                              text_parse_real(key, &step) ? json_real(step) : json_null());
        json_array_append(values, value);
    }
    json_object_clear(config);
    json_object_set_new(config, "boundaries", boundaries);
    json_object_set_new(config, "values", values);
}

static bool is_rate(const json_t *value)
{
    return json_is_number(value) && json_number_value(value) >= 0;
}

static bool read_pieces(json_t *config, struct optimizer *optimizer, struct error *err)
{
    if (!json_member(config, "boundaries"))
        list_pieces(config, optimizer->learning_rate);
    const json_t *boundaries = keras_unwrap(json_member(config, "boundaries"));
    const json_t *values = keras_unwrap(json_member(config, "values"));
    size_t count = json_array_size(boundaries);
    bool ok = count && json_array_size(values) == count + 1 && is_rate(json_array_get(values, 0));
    struct text pieces = {0};
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *step = json_array_get(boundaries, i);
        const json_t *rate = json_array_get(values, i + 1);
        ok = is_rate(step) && is_rate(rate) &&
             (i == 0 ||
              json_number_value(step) > json_number_value(json_array_get(boundaries, i - 1)));
        text_append(&pieces, "%s%.15g:%.9g", i ? "," : "", json_number_value(step),
                    json_number_value(rate));
    }
    if (!ok)
        error_set(
            err, STATUS_BAD_INPUT,
            "it needs rising steps with a rate after each, as in piecewise:800=0.01:1200=0.001");
    else if (pieces.length >= sizeof optimizer->schedule.pieces)
        ok = error_input(err, "its %zu pieces are too many to store", count);
    else
        TEXT_SET(optimizer->schedule.pieces, pieces.chars);
    free(pieces.chars);
    optimizer->learning_rate = json_number_value(json_array_get(values, 0));
    return ok && compile_check_rest(config, "name boundaries values", err);
}

static bool read_class(const struct schedule_class *class, json_t *config,
                       struct optimizer *optimizer, struct error *err)
{
    optimizer->schedule = class->defaults;
    if (!*class->settings)
        return read_pieces(config, optimizer, err);
    return compile_take_real(config, "initial_learning_rate", INFINITY, &optimizer->learning_rate,
                             err) &&
           read_settings(config, class->settings, &optimizer->schedule, err) &&
           (!text_equal(class->defaults.name, "cosine") || read_warmup(config, optimizer, err)) &&
           compile_check_rest(config, "name", err);
}

bool keras_read_schedule(struct compile_object *schedule, struct optimizer *optimizer,
                         struct error *err)
{
    for (const struct schedule_class *class = classes;
         !schedule->custom && class < classes + COUNT_OF(classes); class ++)
        if (compile_name_is(schedule->name, class->class_name) ||
            compile_name_is(schedule->name, class->defaults.name))
            return read_class(class, schedule->config, optimizer, err) ||
                   error_within(err, "the %s schedule", class->defaults.name);
    return error_input_coded(err, "unknown_schedule", "the %sschedule %s is not supported",
                             schedule->custom ? "custom " : "", schedule->name);
}

static json_t *write_pieces(const struct optimizer *optimizer)
{
    json_t *boundaries = json_array();
    json_t *values = json_pack("[f]", optimizer->learning_rate);
    char *end = NULL;
    for (const char *at = optimizer->schedule.pieces; *at; at = end + (*end == ',')) {
        json_array_append_new(boundaries, json_integer((json_int_t)strtod(at, &end)));
        json_array_append_new(values, json_real(strtod(end + (*end == ':'), &end)));
        if (end == at)
            break;
    }
    return json_pack("{so so}", "boundaries", boundaries, "values", values);
}

static json_t *write_settings(const struct optimizer *optimizer, const char *wanted)
{
    const struct rate_schedule *s = &optimizer->schedule;
    json_t *config =
        json_pack("{sf sf sf sf sf sf sf sf sb sb}", "decay_steps", s->decay_steps,
                  "first_decay_steps", s->decay_steps, "decay_rate", s->decay_rate, "alpha",
                  s->alpha, "power", s->power, "end_learning_rate", s->end_rate, "t_mul", s->t_mul,
                  "m_mul", s->m_mul, "staircase", s->staircase, "cycle", s->cycle);
    compile_keep_only(config, wanted);
    bool warms = s->warmup_steps > 0;
    json_object_set_new(config, "initial_learning_rate",
                        json_real(warms ? s->warmup_from : optimizer->learning_rate));
    if (warms)
        json_object_update_new(config,
                               json_pack("{sf sf}", "warmup_target", optimizer->learning_rate,
                                         "warmup_steps", s->warmup_steps));
    return config;
}

json_t *keras_write_schedule(const struct optimizer *optimizer)
{
    const struct rate_schedule *schedule = &optimizer->schedule;
    if (schedule->warmup_steps > 0 && !text_equal(schedule->name, "cosine"))
        return NULL;
    for (const struct schedule_class *class = classes; class < classes + COUNT_OF(classes);
         class ++)
        if (text_equal(schedule->name, class->defaults.name))
            return json_pack("{ss ss so sn}", "module", "keras.optimizers.schedules", "class_name",
                             class->class_name, "config",
                             *class->settings ? write_settings(optimizer, class->settings)
                                              : write_pieces(optimizer),
                             "registered_name");
    return NULL;
}
