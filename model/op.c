#include "model/op.h"

#include "base/field.h"

#include <stdlib.h>
#include <string.h>

static const struct op ops[] = {
    {"input", .is_input = true},
    {"conv", .has_weight_pass = true, .takes_epilogue = true},
    {"dense", .has_weight_pass = true, .takes_epilogue = true},
    {"batch_norm", .keeps_inputs = true, .takes_epilogue = true, .uses_groups = true},
    /* A lone add or ReLU is an identity with an epilogue. */
    {"identity", .takes_epilogue = true},
    {"general_relu", .keeps_inputs = true},
    {.name = "softmax", .keeps_output = true},
    {.name = "max_pool"},
    {.name = "average_pool"},
    {.name = "concatenate"},
    {.name = "reshape"},
    {.name = "pad"},
    {.name = "dropout"},
    {"cross_entropy", .is_loss = true},
};

const struct op *op_find(const char *name)
{
    for (int i = 0; i < COUNT_OF(ops); i++)
        if (text_equal(ops[i].name, name))
            return &ops[i];
    return NULL;
}

#define WINDOW_FIELDS(member)                                                                      \
    FIELD_AS(#member "_h", struct settings, window[0].member),                                     \
        FIELD_AS(#member "_w", struct settings, window[1].member)

static const struct field fields[] = {
    WINDOW_FIELDS(size),
    WINDOW_FIELDS(stride),
    WINDOW_FIELDS(dilation),
    WINDOW_FIELDS(before),
    WINDOW_FIELDS(after),
    FIELD(struct settings, axis),
    FIELD(struct settings, bias),
    FIELD(struct settings, scale),
    FIELD(struct settings, one_hot),
    FIELD(struct settings, epsilon),
    FIELD(struct settings, momentum),
    FIELD(struct settings, rate),
    FIELD(struct settings, capped),
    FIELD(struct settings, cap),
    FIELD(struct settings, slope),
    FIELD(struct settings, threshold),
};

void settings_write(const struct settings *settings, struct text *text)
{
    for (int i = 0; i < COUNT_OF(fields); i++) {
        double value = field_real(&fields[i], settings);
        if (value != 0)
            text_append(text, " %s=%.15g", fields[i].name, value);
    }
}

bool settings_parse(const char *text, struct settings *settings)
{
    *settings = (struct settings){0};
    while (*(text += strspn(text, " "))) {
        size_t length = strcspn(text, "=");
        const struct field *field = NULL;
        for (int i = 0; i < COUNT_OF(fields); i++)
            if (strlen(fields[i].name) == length && strncmp(fields[i].name, text, length) == 0)
                field = &fields[i];
        if (!field || text[length] != '=')
            return false;
        char *end = NULL;
        field_set_real(field, settings, strtod(text + length + 1, &end));
        text = end;
    }
    return true;
}
