/* What the user is told about a data set. */
#include "data/sample_weights.h"
#include "data/scale.h"

#include <inttypes.h>

/* Folder names that do not match the outputs, such as a lone "unknown", say nothing about them. */
static bool names_fit(const struct dataset *dataset)
{
    if (request_output_count(&dataset->request) != 1)
        return false;
    size_t outputs = port_classes(&dataset->ports[dataset->request.input_count]);
    size_t names = (size_t)dataset->source.class_count;
    return dataset->request.use != USE_PREDICT || names == outputs || (names == 2 && outputs == 1);
}

const char *dataset_class_name(const struct dataset *dataset, int index)
{
    const struct data_source *source = &dataset->source;
    return index >= 0 && index < source->class_count && names_fit(dataset)
               ? source->class_names[index]
               : NULL;
}

static void describe_counts(const struct dataset *dataset, struct text *text)
{
    static const enum split order[] = {SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST};
    static const char *const adjectives[SPLIT_COUNT] = {"training", "test", "validation"};
    int left = 0;
    int64_t total = 0;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        left += dataset->samples[split] > 0;
        total += dataset->samples[split];
    }
    for (int i = 0; i < SPLIT_COUNT; i++) {
        if (!dataset->samples[order[i]])
            continue;
        text_append(text, "%" PRId64 " %s", dataset->samples[order[i]], adjectives[order[i]]);
        if (--left)
            text_append(text, left > 1 ? ", " : " and ");
    }
    text_append(text, total == 1 ? " sample" : " samples");
    if (dataset_class_name(dataset, 0))
        text_append(text, " in %s",
                    text_count(dataset->source.class_count, "class", "classes").text);
}

struct byte_uses {
    bool scaled, kept, targets;
    bool mixed; /* an input is scaled in one split and not in another */
};

static struct byte_uses find_byte_uses(const struct dataset *dataset)
{
    struct byte_uses uses = {0};
    for (int p = 0; p < dataset->request.port_count; p++) {
        const struct data_port *port = &dataset->ports[p];
        bool seen[2] = {false, false};
        for (int split = 0; split < SPLIT_COUNT; split++) {
            const struct data_array *array = &dataset->source.arrays[split][p];
            if (!array->samples)
                continue;
            bool scales = scale_applies(dataset, array, p);
            seen[scales] = true;
            if (!array_holds_bytes(array) || port->vocabulary || port->is_weight)
                continue;
            uses.kept |= !scales && port->unscaled;
            uses.targets |= port->is_target && !port->classifies && !port->takes_classes &&
                            !array->holds_classes;
        }
        uses.scaled |= seen[true];
        uses.mixed |= seen[true] && seen[false];
    }
    return uses;
}

static void describe_bytes(const struct dataset *dataset, struct text *text)
{
    struct byte_uses uses = find_byte_uses(dataset);
    const struct data_options *options = &dataset->request.options;
    if (uses.scaled)
        text_append(text, "; its bytes are divided by 255");
    if (uses.kept && uses.scaled)
        text_append(text, "; some are kept, since the model takes them so");
    else if (uses.kept && !options->no_scale)
        text_append(text, "; its bytes are kept, since the model takes them so");
    text_append(text, "\n");
    if (options->scale && !uses.scaled)
        text_append(text, "Warning: scaling divides only inputs of bytes, and there are none\n");
    if (uses.scaled && uses.targets)
        text_append(text, "The targets are bytes too, and are not divided\n");
    if (uses.mixed)
        text_append(
            text, "Warning: only some of the splits hold bytes, and the others are not divided\n");
}

void dataset_describe(const struct dataset *dataset, struct text *text)
{
    const struct dataset_request *request = &dataset->request;
    text_append(text, "Data: ");
    describe_counts(dataset, text);
    describe_bytes(dataset, text);

    sample_weights_describe(dataset, text);

    int moved[2] = {0, 0};
    for (int p = 0; p < request->port_count; p++)
        moved[dataset->ports[p].is_target] += dataset->pictures[p].height > 0;
    if (moved[false]) {
        text_append(text, "Augmentation:%s", request->options.flip ? " flips" : "");
        if (request->options.shift)
            text_append(text, "%s shifts of up to %s", request->options.flip ? " and" : "",
                        text_count(request->options.shift, "pixel", "pixels").text);
        text_append(text, "%s\n", moved[true] ? ", of the targets too" : "");
    }
    if (dataset->source.notes.chars)
        text_append(text, "%s", dataset->source.notes.chars);
}

const char *dataset_description_code(const struct dataset *dataset)
{
    struct byte_uses uses = find_byte_uses(dataset);
    return uses.scaled && !uses.kept && !dataset->request.options.scale ? "bytes_divided" : "";
}
