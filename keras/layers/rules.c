/* Keras's regularizer and constraint classes. */
#include "keras/layers/reader.h"

#include <math.h>
#include <strings.h>

/* Whether a setting names this class, as "MaxNorm" or "max_norm". */
static bool is_class(const json_t *setting, const char *class_name, const char *short_name)
{
    const char *name = json_text(setting, "class_name", json_string_value(setting));
    return name && !keras_is_custom(setting) &&
           (strcasecmp(name, class_name) == 0 || text_equal(name, short_name));
}

static bool refuse(const json_t *setting, const char *key, const char *supported, struct error *err)
{
    const char *name = json_text(setting, "class_name", json_string_value(setting));
    return error_input(err, "the %s %s%s is not supported; %s are", key,
                       keras_is_custom(setting) ? "of custom class " : "", name ? name : "given",
                       supported);
}

bool keras_read_regularizer(const json_t *config, const char *key, double *l1, double *l2,
                            struct error *err)
{
    const json_t *setting = json_member(config, key);
    if (!setting)
        return true;
    bool named_both = text_equal(json_string_value(setting), "l1_l2");
    *l1 = named_both || is_class(setting, "L1", NULL) ? 0.01 : 0;
    *l2 = named_both || is_class(setting, "L2", NULL) ? 0.01 : 0;
    if (*l1 == 0 && *l2 == 0 && !is_class(setting, "L1L2", NULL))
        return refuse(setting, key, "L1, L2 and L1L2", err);
    const json_t *inner = json_member(setting, "config");
    if (!json_read_real(inner, "l1", l1, err) || !json_read_real(inner, "l2", l2, err))
        return error_within(err, "%s", key);
    return true;
}

static bool read_axes(const json_t *config, struct weight *weight, struct error *err)
{
    json_t *setting = keras_unwrap(json_object_get(config, "axis"));
    int rank = weight->shape.rank;
    if (json_is_null(setting)) {
        weight->rules.axes = (1 << rank) - 1;
        return true;
    }
    size_t count = keras_item_count(setting);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = keras_item(setting, i);
        int axis = 0;
        if ((item && !json_whole(item, -rank, &axis)) || axis >= rank)
            return error_input(err, "'axis' must name axes of a %s weight",
                               shape_text(&weight->shape).text);
        weight->rules.axes |= 1 << (axis < 0 ? axis + rank : axis);
    }
    return true;
}

bool keras_read_constraint(const json_t *config, const char *key, struct weight *weight,
                           struct error *err)
{
    static const struct {
        const char *class_name, *short_name, *constraint;
        double most;
    } classes[] = {{"NonNeg", "non_neg", "non_neg", 0},
                   {"UnitNorm", "unit_norm", "unit_norm", 0},
                   {"MaxNorm", "max_norm", "norm", 2},
                   {"MinMaxNorm", "min_max_norm", "norm", 1}};
    const json_t *setting = json_member(config, key);
    const json_t *inner = json_member(setting, "config");
    struct weight_rules *rules = &weight->rules;
    for (int i = 0; i < COUNT_OF(classes); i++) {
        if (!is_class(setting, classes[i].class_name, classes[i].short_name))
            continue;
        TEXT_SET(rules->constraint, classes[i].constraint);
        rules->most = classes[i].most;
        rules->rate = rules->most > 0;
        bool ok = text_equal(rules->constraint, "non_neg") ||
                  (read_axes(inner, weight, err) &&
                   json_read_real(inner, "min_value", &rules->least, err) &&
                   json_read_real(inner, "max_value", &rules->most, err) &&
                   json_read_real(inner, "rate", &rules->rate, err));
        return ok || error_within(err, "%s", key);
    }
    return !setting || refuse(setting, key, "MaxNorm, MinMaxNorm, UnitNorm and NonNeg", err);
}
