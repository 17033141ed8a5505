/* The optimizer: the file's or the one that the user names, with the other options laid over it. */
#include "keras/compile.h"

#include <math.h>
#include <stdlib.h>

#define MOMENTS .beta_1 = 0.9, .beta_2 = 0.999, .epsilon = 1e-7

/* With Keras's defaults, and the settings that each has beyond those of all. */
static const struct optimizer_class {
    struct optimizer defaults;
    const char *settings, *class_name;
} classes[] = {
    {{"sgd", 0.01}, "momentum nesterov", "SGD"},
    {{"adam", 1e-3, MOMENTS}, "beta_1 beta_2 epsilon amsgrad", "Adam"},
    {{"adamw", 1e-3, MOMENTS, .weight_decay = 0.004}, "beta_1 beta_2 epsilon amsgrad", "AdamW"},
    {{"rmsprop", 1e-3, .rho = 0.9, .epsilon = 1e-7}, "rho momentum epsilon centered", "RMSprop"},
    {{"adagrad", 1e-3, .epsilon = 1e-7, .initial_accumulator = 0.1},
     "initial_accumulator_value epsilon",
     "Adagrad"},
    {{"adadelta", 1e-3, .rho = 0.95, .epsilon = 1e-7}, "rho epsilon", "Adadelta"},
    {{"adamax", 1e-3, MOMENTS}, "beta_1 beta_2 epsilon", "Adamax"},
    {{"nadam", 1e-3, MOMENTS, .schedule_decay = 1},
     "beta_1 beta_2 epsilon schedule_decay",
     "Nadam"},
};

static const char common_settings[] = "weight_decay clipvalue clipnorm global_clipnorm";

/* Scaling the loss changes nothing in float32, and the averages matter only with use_ema. */
static const char harmless_settings[] =
    "name jit_compile is_legacy_optimizer ema_momentum ema_overwrite_frequency loss_scale_factor";

static const struct optimizer_class *find_class(const struct compile_object *object,
                                                struct error *err)
{
    struct text names = {0};
    const struct optimizer_class *found = NULL;
    for (int i = 0; i < COUNT_OF(classes); i++) {
        text_join(&names, "|", classes[i].defaults.name);
        if (!object->custom && compile_name_is(object->name, classes[i].defaults.name))
            found = &classes[i];
    }
    if (!found)
        error_set_coded(err, STATUS_BAD_INPUT, "unknown_optimizer",
                        "the %soptimizer %s is not supported; hpf has %s",
                        object->custom ? "custom " : "", object->name, names.chars);
    free(names.chars);
    return found;
}

static struct compile_object choose(const json_t *setting, const char *name)
{
    if (name || !setting)
        return compile_object_parse(name ? name : "sgd:momentum=0.9");
    const json_t *inner = json_member(json_member(setting, "config"), "inner_optimizer");
    struct compile_object object =
        compile_object_read(inner ? inner : setting); /* of a LossScaleOptimizer */
    if (text_equal(object.name, "Momentum"))
        TEXT_SET(object.name, "sgd");
    return object;
}

/* The names of Keras 1 and of TensorFlow.js. */
static void rename_settings(json_t *config, const struct optimizer_class *class)
{
    static const char *const names[][2] = {
        {"lr", "learning_rate"},     {"learningRate", "learning_rate"},
        {"beta1", "beta_1"},         {"beta2", "beta_2"},
        {"useNesterov", "nesterov"}, {"initialAccumulatorValue", "initial_accumulator_value"}};
    if (text_has_word(class->settings, "schedule_decay"))
        json_rename(config, "decay", "schedule_decay");
    if (text_has_word(class->settings, "rho") && json_member(config, "learningRate"))
        json_rename(config, "decay", "rho");
    for (int i = 0; i < COUNT_OF(names); i++)
        json_rename(config, names[i][0], names[i][1]);
}

static void apply_choices(json_t *config, const struct optimizer_choices *choices)
{
    const char *const clips[][2] = {{"clipvalue", choices->clip_value},
                                    {"clipnorm", choices->clip_norm},
                                    {"global_clipnorm", choices->global_clip_norm}};
    for (int i = 0; i < COUNT_OF(clips); i++) {
        if (clips[i][1])
            compile_set(config, clips[i][0], clips[i][1]);
        else if (choices->clip_value || choices->clip_norm || choices->global_clip_norm)
            json_object_del(config, clips[i][0]);
    }
    if (choices->weight_decay)
        compile_set(config, "weight_decay", choices->weight_decay);
    if (choices->nesterov)
        compile_set(config, "nesterov", "true");
    if (choices->momentum >= 0)
        json_object_set_new(config, "momentum", json_real(choices->momentum));
    if (choices->learning_rate >= 0)
        json_object_set_new(config, "learning_rate", json_real(choices->learning_rate));
    if (choices->schedule || choices->learning_rate >= 0)
        json_object_del(config, "decay");
}

static bool read_settings(json_t *config, const char *own, struct optimizer *optimizer,
                          struct error *err)
{
    const double below_one = 1 - 1e-6;
    const struct {
        const char *key;
        double *value, most;
    } reals[] = {
        {"momentum", &optimizer->momentum, 1},
        {"beta_1", &optimizer->beta_1, below_one},
        {"beta_2", &optimizer->beta_2, below_one},
        {"rho", &optimizer->rho, 1},
        {"epsilon", &optimizer->epsilon, INFINITY},
        {"initial_accumulator_value", &optimizer->initial_accumulator, INFINITY},
        {"schedule_decay", &optimizer->schedule_decay, INFINITY},
        {"weight_decay", &optimizer->weight_decay, INFINITY},
        {"clipvalue", &optimizer->clip_value, INFINITY},
        {"clipnorm", &optimizer->clip_norm, INFINITY},
        {"global_clipnorm", &optimizer->global_clip_norm, INFINITY},
    };
    for (int i = 0; i < COUNT_OF(reals); i++)
        if ((text_has_word(own, reals[i].key) || text_has_word(common_settings, reals[i].key)) &&
            !compile_take_real(config, reals[i].key, reals[i].most, reals[i].value, err))
            return false;
    const struct {
        const char *key;
        bool *value;
    } flags[] = {{"nesterov", &optimizer->nesterov},
                 {"amsgrad", &optimizer->amsgrad},
                 {"centered", &optimizer->centered}};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (text_has_word(own, flags[i].key) &&
            !compile_take_flag(config, flags[i].key, flags[i].value, err))
            return false;
    return (optimizer->clip_value > 0) + (optimizer->clip_norm > 0) +
                   (optimizer->global_clip_norm > 0) <=
               1 ||
           error_input_coded(err, "clips_twice",
                             "it clips in two ways, on whose order Keras's versions differ");
}

static bool read_schedule(struct compile_object schedule, struct optimizer *optimizer,
                          struct error *err)
{
    bool ok = keras_read_schedule(&schedule, optimizer, err);
    json_decref(schedule.config);
    return ok;
}

static bool read_rate(json_t *config, const struct optimizer_choices *choices,
                      struct optimizer *optimizer, struct error *err)
{
    const json_t *rate = json_member(config, "learning_rate");
    if (json_is_object(rate) && !read_schedule(compile_object_read(rate), optimizer, err))
        return false;
    if (json_is_object(rate))
        json_object_del(config, "learning_rate");
    double decay = 0; /* how optimizers slowed down before there were schedules */
    if (!compile_take_real(config, "learning_rate", INFINITY, &optimizer->learning_rate, err) ||
        !compile_take_real(config, "decay", INFINITY, &decay, err))
        return false;
    if (decay > 0 && *optimizer->schedule.name)
        return error_input_coded(err, "schedule_and_decay", "it has both a schedule and 'decay'");
    if (decay > 0)
        optimizer->schedule = (struct rate_schedule){"inverse_time", 1, decay};
    if (choices->schedule &&
        !read_schedule(compile_object_parse(choices->schedule), optimizer, err))
        return false;
    if (choices->warmup_steps && optimizer->schedule.table_steps)
        return error_input(err, "a table of learning rates cannot be given a warm-up");
    if (choices->warmup_steps) {
        optimizer->schedule.warmup_steps = choices->warmup_steps;
        optimizer->schedule.warmup_from = 0;
    }
    return true;
}

/* Of the optimizers before Keras 2.11, which are those that have a `decay`. */
static bool adds_epsilon_to_root(const struct optimizer *optimizer, const json_t *config)
{
    return text_has_word("rmsprop adagrad", optimizer->name) &&
           json_number_value(json_member(config, "momentum")) == 0;
}

bool keras_read_optimizer(const json_t *setting, bool standalone,
                          const struct optimizer_choices *choices, struct optimizer *optimizer,
                          struct error *err)
{
    struct compile_object object = choose(setting, choices->name);
    const struct optimizer_class *class = find_class(&object, err);
    bool ok = class != NULL;
    if (ok) {
        *optimizer = class->defaults;
        rename_settings(object.config, class);
        /* That Keras clipped by the norm of all gradients, and began Adagrad's sums at zero. */
        if (standalone && !choices->name) {
            json_rename(object.config, "clipnorm", "global_clipnorm");
            optimizer->initial_accumulator = 0;
        }
        bool older = !choices->name && (standalone || json_member(object.config, "decay"));
        apply_choices(object.config, choices);
        optimizer->epsilon_outside = older && adds_epsilon_to_root(optimizer, object.config);
        ok = (read_settings(object.config, class->settings, optimizer, err) &&
              read_rate(object.config, choices, optimizer, err) &&
              compile_check_rest(object.config, harmless_settings, err)) ||
             error_within(err, "the optimizer %s", optimizer->name);
        if (!ok && !*err->code && setting && !choices->name)
            TEXT_SET(err->code, "stated_optimizer");
    }
    json_decref(object.config);
    return ok;
}

bool keras_change_optimizer(const struct optimizer_choices *choices, struct optimizer *optimizer,
                            struct error *err)
{
    if (choices->name)
        return keras_read_optimizer(NULL, false, choices, optimizer, err);
    if (choices->clip_value || choices->clip_norm || choices->global_clip_norm)
        optimizer->clip_value = optimizer->clip_norm = optimizer->global_clip_norm = 0;
    if (choices->schedule || choices->learning_rate >= 0)
        optimizer->schedule = (struct rate_schedule){0};
    struct compile_object object = compile_object_parse(optimizer->name);
    const struct optimizer_class *class = find_class(&object, err);
    apply_choices(object.config, choices);
    bool ok = class && read_settings(object.config, class->settings, optimizer, err) &&
              read_rate(object.config, choices, optimizer, err) &&
              compile_check_rest(object.config, "", err);
    json_decref(object.config);
    return ok || error_within(err, "the optimizer %s", optimizer->name);
}

static json_t *write_settings(const struct optimizer *o, const struct optimizer_class *class)
{
    json_t *config = json_pack("{sf sf sf sf sf sf sb sb sb}", "momentum", o->momentum, "beta_1",
                               o->beta_1, "beta_2", o->beta_2, "rho", o->rho, "epsilon", o->epsilon,
                               "initial_accumulator_value", o->initial_accumulator, "nesterov",
                               o->nesterov, "amsgrad", o->amsgrad, "centered", o->centered);
    compile_keep_only(config, class->settings);
    const struct {
        const char *key;
        double value;
    } others[] = {{"weight_decay", o->weight_decay},
                  {"clipvalue", o->clip_value},
                  {"clipnorm", o->clip_norm},
                  {"global_clipnorm", o->global_clip_norm}};
    for (int i = 0; i < COUNT_OF(others); i++)
        if (others[i].value > 0 || (i == 0 && class->defaults.weight_decay > 0))
            json_object_set_new(config, others[i].key, json_real(others[i].value));
    return config;
}

json_t *keras_write_optimizer(const struct optimizer *optimizer, int64_t step, bool keras_2)
{
    const struct optimizer_class *class = classes;
    while (class < classes + COUNT_OF(classes) - 1 &&
           !text_equal(class->defaults.name, optimizer->name))
        class ++;
    json_t *config = write_settings(optimizer, class);
    json_t *schedule = keras_write_schedule(optimizer);
    json_object_set_new(config, "learning_rate",
                        schedule ? schedule : json_real(optimizer_rate(optimizer, step)));
    /* Keras 2 tells its two generations of optimizers apart by these keys. */
    bool nadam = text_equal(optimizer->name, "nadam");
    bool legacy = optimizer->epsilon_outside || (nadam && optimizer->schedule_decay != 1);
    if (keras_2 && legacy && optimizer->weight_decay == 0)
        json_object_set_new(config, "decay", json_real(optimizer->schedule_decay));
    else if (keras_2)
        json_object_set_new(config, "is_legacy_optimizer", json_false());
    return json_pack("{ss ss so sn}", "module", "keras.optimizers", "class_name", class->class_name,
                     "config", config, "registered_name");
}
