#include "graph/model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void model_warn(struct model *model, const char *format, ...)
{
    const int most_warnings = 30;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (int i = 0; i < model->warning_count; i++)
        if (text_equal(model->warnings[i], message))
            return;
    if (model->warning_count <= most_warnings) {
        const char *text = model->warning_count < most_warnings ? message : "and there are more";
        *APPEND(model->warnings, model->warning_count) = heap_string(text);
    }
}

void model_free(struct model *model)
{
    graph_free(&model->graph);
    free(model->config.data);
    free(model->rates);
    for (int i = 0; i < model->warning_count; i++)
        free(model->warnings[i]);
    free(model->warnings);
    *model = (struct model){0};
}
