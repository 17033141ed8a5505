#include "kernels/simd/activations.h"

#include "kernels/simd/sequence_cells.h"

static __attribute__((noinline)) struct tangent any_curve(const struct activation *f, vec x)
{
    return activation_at(f->curve, f, x);
}

/* Only the usual curves are inlined. */
INLINE struct tangent activate(const struct cell_step *step, vec x)
{
    const struct activation *f = &step->plan->activation;
    return __builtin_expect(f->curve == CURVE_TANH, 1) ? curve_tanh(f, x) : any_curve(f, x);
}

INLINE struct tangent gate(const struct cell_step *step, vec x)
{
    const struct activation *f = &step->plan->gate_activation;
    return __builtin_expect(f->curve == CURVE_SIGMOID, 1) ? curve_sigmoid(f, x) : any_curve(f, x);
}

/* One vector's place in every plane. */
struct cell_place {
    size_t at, plane;
};

INLINE vec get(const float *record, int plane, struct cell_place place)
{
    return vec_load(record + (size_t)plane * place.plane + place.at, LANES);
}

INLINE void set(float *record, int plane, struct cell_place place, vec value)
{
    vec_store(record + (size_t)plane * place.plane + place.at, value, LANES);
}

INLINE void simple_forward(const struct cell_step *s, struct cell_place p)
{
    set(s->now, 1, p, activate(s, get(s->now, 0, p)).value);
}

INLINE void simple_backward(const struct cell_step *s, struct cell_place p)
{
    set(s->gradient, 0, p, get(s->gradient, 1, p) * activate(s, get(s->now, 0, p)).slope);
    set(s->gradient, 1, p, (vec){0});
}

INLINE void lstm_forward(const struct cell_step *s, struct cell_place p)
{
    vec c = gate(s, get(s->now, LSTM_FORGET, p)).value * get(s->before, LSTM_C, p) +
            gate(s, get(s->now, LSTM_INPUT, p)).value *
                activate(s, get(s->now, LSTM_CANDIDATE, p)).value;
    set(s->now, LSTM_C, p, c);
    set(s->now, LSTM_H, p, gate(s, get(s->now, LSTM_OUTPUT, p)).value * activate(s, c).value);
}

struct lstm_curves {
    struct tangent input, forget, candidate, output, shown;
};

INLINE void lstm_backward_by(const struct cell_step *s, struct cell_place p, struct lstm_curves at)
{
    vec dh = get(s->gradient, LSTM_H, p);
    vec dc = get(s->gradient, LSTM_C, p) + dh * at.output.value * at.shown.slope;
    set(s->gradient, LSTM_OUTPUT, p, dh * at.shown.value * at.output.slope);
    set(s->gradient, LSTM_H, p, (vec){0});
    set(s->gradient, LSTM_FORGET, p, dc * get(s->before, LSTM_C, p) * at.forget.slope);
    set(s->gradient, LSTM_C, p, dc * at.forget.value);
    set(s->gradient, LSTM_INPUT, p, dc * at.candidate.value * at.input.slope);
    set(s->gradient, LSTM_CANDIDATE, p, dc * at.input.value * at.candidate.slope);
}

INLINE void lstm_backward(const struct cell_step *s, struct cell_place p)
{
    lstm_backward_by(s, p,
                     (struct lstm_curves){.input = gate(s, get(s->now, LSTM_INPUT, p)),
                                          .forget = gate(s, get(s->now, LSTM_FORGET, p)),
                                          .candidate = activate(s, get(s->now, LSTM_CANDIDATE, p)),
                                          .output = gate(s, get(s->now, LSTM_OUTPUT, p)),
                                          .shown = activate(s, get(s->now, LSTM_C, p))});
}

/* The forward pass of the usual LSTM is two walks, since their chains of operations are shorter. */
INLINE void usual_lstm_gates(const struct cell_step *s, struct cell_place p)
{
    set(s->now, LSTM_INPUT, p, vec_quick_sigmoid(get(s->now, LSTM_INPUT, p)));
    set(s->now, LSTM_FORGET, p, vec_quick_sigmoid(get(s->now, LSTM_FORGET, p)));
    set(s->now, LSTM_CANDIDATE, p, vec_tanh(get(s->now, LSTM_CANDIDATE, p)));
}

INLINE void usual_lstm_states(const struct cell_step *s, struct cell_place p)
{
    vec c = get(s->now, LSTM_FORGET, p) * get(s->before, LSTM_C, p) +
            get(s->now, LSTM_INPUT, p) * get(s->now, LSTM_CANDIDATE, p);
    vec output = vec_quick_sigmoid(get(s->now, LSTM_OUTPUT, p));
    set(s->now, LSTM_OUTPUT, p, output);
    set(s->now, LSTM_C, p, c);
    set(s->now, LSTM_H, p, output * vec_tanh(c));
}

INLINE struct tangent sigmoid_with(vec value)
{
    return (struct tangent){value, value * (1 - value)};
}

INLINE struct tangent tanh_with(vec value)
{
    return (struct tangent){value, 1 - value * value};
}

INLINE void usual_lstm_backward(const struct cell_step *s, struct cell_place p)
{
    lstm_backward_by(s, p,
                     (struct lstm_curves){.input = sigmoid_with(get(s->now, LSTM_INPUT, p)),
                                          .forget = sigmoid_with(get(s->now, LSTM_FORGET, p)),
                                          .candidate = tanh_with(get(s->now, LSTM_CANDIDATE, p)),
                                          .output = sigmoid_with(get(s->now, LSTM_OUTPUT, p)),
                                          .shown = tanh_with(vec_tanh(get(s->now, LSTM_C, p)))});
}

INLINE void gru_forward(const struct cell_step *s, struct cell_place p)
{
    vec sum = get(s->now, GRU_CANDIDATE, p);
    if (s->resets_after) {
        sum += gate(s, get(s->now, GRU_RESET, p)).value * get(s->now, GRU_INNER, p);
        set(s->now, GRU_CANDIDATE, p, sum);
    }
    vec update = gate(s, get(s->now, GRU_UPDATE, p)).value;
    set(s->now, GRU_H, p,
        update * get(s->before, GRU_H, p) + (1 - update) * activate(s, sum).value);
}

INLINE void gru_backward(const struct cell_step *s, struct cell_place p)
{
    struct tangent update = gate(s, get(s->now, GRU_UPDATE, p));
    struct tangent candidate = activate(s, get(s->now, GRU_CANDIDATE, p));
    vec dh = get(s->gradient, GRU_H, p);
    vec by_sum = dh * (1 - update.value) * candidate.slope;
    set(s->gradient, GRU_UPDATE, p,
        dh * (get(s->before, GRU_H, p) - candidate.value) * update.slope);
    set(s->gradient, GRU_CANDIDATE, p, by_sum);
    set(s->gradient, GRU_H, p, dh * update.value);
    if (!s->resets_after) {
        set(s->gradient, GRU_INNER, p, (vec){0});
        return;
    }
    struct tangent reset = gate(s, get(s->now, GRU_RESET, p));
    set(s->gradient, GRU_RESET, p, by_sum * get(s->now, GRU_INNER, p) * reset.slope);
    set(s->gradient, GRU_INNER, p, by_sum * reset.value);
}

INLINE void reset_forward(const struct cell_step *s, struct cell_place p)
{
    set(s->now, GRU_INNER, p, gate(s, get(s->now, GRU_RESET, p)).value * get(s->before, GRU_H, p));
}

INLINE void reset_backward(const struct cell_step *s, struct cell_place p)
{
    struct tangent reset = gate(s, get(s->now, GRU_RESET, p));
    vec by_inner = get(s->gradient, GRU_INNER, p);
    set(s->gradient, GRU_RESET, p, by_inner * get(s->before, GRU_H, p) * reset.slope);
    set(s->gradient, GRU_H, p, get(s->gradient, GRU_H, p) + by_inner * reset.value);
}

INLINE void walk(const struct cell_step *step,
                 void (*visit)(const struct cell_step *, struct cell_place))
{
    const struct cell_step copy = *step; /* which the stores cannot alias */
    for (size_t at = copy.first; at < copy.end; at += LANES)
        visit(&copy, (struct cell_place){at, copy.plane});
}

static bool is_usual_lstm(const struct recurrent_plan *plan)
{
    return plan->cell == CELL_LSTM && plan->activation.curve == CURVE_TANH &&
           plan->gate_activation.curve == CURVE_SIGMOID;
}

void OF_VARIANT(cell_forward)(const struct cell_step *step)
{
    if (is_usual_lstm(step->plan)) {
        walk(step, usual_lstm_gates);
        walk(step, usual_lstm_states);
    } else if (step->plan->cell == CELL_LSTM) {
        walk(step, lstm_forward);
    } else if (step->plan->cell == CELL_GRU) {
        walk(step, gru_forward);
    } else {
        walk(step, simple_forward);
    }
}

void OF_VARIANT(cell_backward)(const struct cell_step *step)
{
    if (is_usual_lstm(step->plan))
        walk(step, usual_lstm_backward);
    else if (step->plan->cell == CELL_LSTM)
        walk(step, lstm_backward);
    else if (step->plan->cell == CELL_GRU)
        walk(step, gru_backward);
    else
        walk(step, simple_backward);
}

void OF_VARIANT(cell_reset)(const struct cell_step *step)
{
    walk(step, reset_forward);
}

void OF_VARIANT(cell_reset_backward)(const struct cell_step *step)
{
    walk(step, reset_backward);
}
