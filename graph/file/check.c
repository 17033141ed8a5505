#include "graph/file/header.h"
#include "graph/ops/end.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool check_numbers(const struct field *fields, const void *record, double least,
                          struct error *err)
{
    for (const struct field *field = fields; field->name; field++)
        for (int i = 0; field->type == FIELD_REAL && (i == 0 || i < field->count); i++) {
            struct field item = field_item(field, i);
            if (!isfinite(field_real(&item, record)) || field_real(&item, record) < least)
                return error_input(err, "'%s' must be finite%s", field->name,
                                   least == 0 ? ", and not negative" : "");
        }
    return true;
}

static bool check_schedule(const struct rate_schedule *schedule, struct error *err)
{
    static const char decaying[] = "cosine cosine_restarts exponential inverse_time polynomial";
    bool piecewise = text_equal(schedule->name, "piecewise");
    bool table = text_equal(schedule->name, "table");
    bool decays = *schedule->name && !piecewise && !table;
    if (table ? schedule->table_steps < 1 || schedule->table_from < 0 || schedule->warmup_steps > 0
              : schedule->table_steps || schedule->table_from)
        return error_input(err, "a table, and no other schedule, has 'table_steps' from 1 up and "
                                "'table_from' from 0 up; it has no warm-up");
    if (decays && !text_has_word(decaying, schedule->name))
        return error_input(err, "'schedule' must be piecewise, table, or one of: %s", decaying);
    if (decays != (schedule->decay_steps > 0) || piecewise != (*schedule->pieces != '\0') ||
        (text_equal(schedule->name, "cosine_restarts") && schedule->t_mul == 0))
        return error_input(err, "a piecewise schedule needs 'pieces', and the others need "
                                "'decay_steps', and with restarts 't_mul'");
    for (const char *at = schedule->pieces; *at;) {
        char *end = NULL;
        bool fits = strtod(at, &end) >= 0 && end > at && *end == ':';
        at = end + fits;
        double rate = strtod(at, &end);
        if (!fits || !(rate >= 0 && isfinite(rate)) || end == at || (*end && *end != ','))
            return error_input(err, "'pieces' must be such as 100:0.01,200:0.001");
        at = end + (*end == ',');
    }
    return true;
}

static bool check_optimizer(const struct optimizer *o, struct error *err)
{
    static const char names[] = "sgd adam adamw rmsprop adagrad adadelta adamax nadam";
    if (!text_has_word(names, o->name))
        return error_input(err, "'name' must be one of: %s", names);
    if (o->beta_1 >= 1 || o->beta_2 >= 1 || o->rho > 1 || o->momentum > 1)
        return error_input(err, "the betas must be below 1, and 'rho' and 'momentum' at most 1");
    if ((o->momentum != 0 && !text_has_word("sgd rmsprop", o->name)) ||
        (o->nesterov && !text_equal(o->name, "sgd")) ||
        (o->amsgrad && !text_has_word("adam adamw", o->name)) ||
        (o->centered && !text_equal(o->name, "rmsprop")))
        return error_input(err, "it has a setting that %s lacks", o->name);
    if ((o->clip_value > 0) + (o->clip_norm > 0) + (o->global_clip_norm > 0) > 1)
        return error_input(err, "it may clip in one way only");
    return check_numbers(optimizer_fields, o, 0, err) && check_schedule(&o->schedule, err);
}

static bool check_weight(const struct weight *weight, bool has_values, struct error *err)
{
    static const char distributions[] =
        "constant uniform normal truncated_normal orthogonal identity";
    struct initializer plain = weight->initializer;
    if (text_ends_with(plain.distribution, "+forget") ||
        text_ends_with(plain.distribution, "+cudnn"))
        *strrchr(plain.distribution, '+') = '\0';
    if (*plain.distribution ? !text_has_word(distributions, plain.distribution) : !has_values)
        return error_input(err, "its initializer needs a distribution, one of: %s", distributions);
    const struct weight_rules *rules = &weight->rules;
    if (*rules->slices && !text_has_word("keras3 keras2 legacy", rules->slices))
        return error_input(err, "'slices' must be keras3, keras2 or legacy");
    if ((*rules->constraint && !text_has_word("non_neg unit_norm norm", rules->constraint)) ||
        rules->axes < 0 || rules->axes >= 1 << weight->shape.rank)
        return error_input(err,
                           "its constraint must be non_neg, or unit_norm or norm over its axes");
    return check_numbers(initializer_fields, &plain, -INFINITY, err) &&
           check_numbers(weight_rule_fields, rules, -INFINITY, err);
}

/* Copies must move alike, and lie alike in memory. */
static bool check_copy(const struct graph *graph, const struct unit *const *holders, int w,
                       struct error *err)
{
    const struct weight *copy = &graph->weights[w];
    const struct weight *original = &graph->weights[copy->original];
    const struct unit *own = holders[w];
    const struct unit *other = holders[copy->original];
    json_t *rules[] = {record_write(weight_rule_fields, &copy->rules),
                       record_write(weight_rule_fields, &original->rules)};
    bool alike = own && other && original->original == copy->original &&
                 shape_equal(&copy->shape, &original->shape) && json_equal(rules[0], rules[1]) &&
                 copy->is_statistic == original->is_statistic && own->frozen == other->frozen &&
                 copy->frozen == original->frozen && copy->no_decay == original->no_decay &&
                 own->op->blocks_weights == other->op->blocks_weights;
    json_decref(rules[0]);
    json_decref(rules[1]);
    return alike ||
           error_input(err, "a copy must have the shape, rules and flags of an original, and "
                            "units of one sort must hold both, frozen or not");
}

static bool check_weights(const struct file_header *header, struct error *err)
{
    const struct graph *graph = &header->graph;
    const struct unit **holders = NEW(const struct unit *, graph->weight_count);
    bool ok = graph->weight_count > 0 || error_input(err, "the model has no weights to train");
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int w = unit->first_weight; ok && w < unit->first_weight + unit->weight_count; w++) {
            ok = !holders[w] || error_input(err, "two units hold weight %d; give one a copy", w);
            holders[w] = unit;
        }
    for (int w = 0; ok && w < graph->weight_count; w++)
        ok = (check_weight(&graph->weights[w], header->has_values, err) &&
              (graph->weights[w].original == w || check_copy(graph, holders, w, err))) ||
             error_within(err, "weight %d", w);
    free((void *)holders);
    return ok;
}

static bool check_ports(const struct graph *graph, bool loss, struct error *err)
{
    bool *taken = NEW(bool, graph->unit_count + 1);
    int count = 0;
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        if (loss ? unit_is_output(unit) : unit->op->is_input) {
            int port = unit_port(unit);
            taken[port >= 0 && port < graph->unit_count ? port : graph->unit_count] = true;
            count++;
        }
    bool ok = count > 0 && !memchr(taken, false, (size_t)count);
    free(taken);
    return ok || error_input(err, "it needs %s units, with ports that count from 0",
                             loss ? "loss" : "input");
}

/* A target or a given loss belongs to an output. */
static bool check_end(const struct graph *graph, int u, struct error *err)
{
    const struct unit *unit = &graph->units[u];
    int port = unit_port(unit);
    if (port == NO_PORT)
        return true;
    int output = graph_port_unit(graph, true, port);
    if (output == NO_UNIT)
        return error_input(err, "no output has its port");
    if (unit->op->is_loss)
        return (graph->units[output].stops_gradient && graph_port_loss(graph, port) == u) ||
               error_input(err, "its output has another loss");
    const struct unit *first =
        &graph
             ->units[graph->units[output].stops_gradient ? graph_port_target(graph, port) : output];
    return unit_target_floats(unit) == unit_target_floats(first) ||
           error_input(err, "another unit reads these targets with another size");
}

static bool check_ends(const struct graph *graph, struct error *err)
{
    for (int u = 0; u < graph->unit_count; u++)
        if ((graph->units[u].op->is_target || unit_is_given_loss(&graph->units[u])) &&
            !check_end(graph, u, err))
            return error_within(err, "unit %d", u);
    return true;
}

static bool check_needed(const struct graph *graph, struct error *err)
{
    bool *needed = NEW(bool, graph->unit_count);
    bool ok = true;
    for (int u = graph->unit_count - 1; ok && u >= 0; u--) {
        const struct unit *unit = &graph->units[u];
        ok = needed[u] || unit->op->is_loss || unit->op->is_input ||
             error_input(err, "unit %d: no loss depends on it", u);
        for (int i = 0; i < unit->input_count; i++)
            needed[graph->tensors[unit->inputs[i]]->unit] = true;
    }
    free(needed);
    return ok;
}

bool header_check(const struct file_header *header, struct error *err)
{
    const struct graph *graph = &header->graph;
    if (graph->unit_count == 0)
        return error_input(err, "it has no units");
    return (check_optimizer(&header->state.optimizer, err) || error_within(err, "the optimizer")) &&
           check_ports(graph, false, err) && check_ports(graph, true, err) &&
           check_ends(graph, err) && check_needed(graph, err) && check_weights(header, err);
}
