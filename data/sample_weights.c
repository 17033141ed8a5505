#include "data/sample_weights.h"

#include "base/numbers.h"
#include "base/random.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

int sample_weights_port(const struct dataset *dataset, int output)
{
    return dataset->request.port_count - dataset->request.weight_count + output;
}

size_t sample_weights_class_floats(const struct dataset *dataset)
{
    size_t floats = port_floats(&dataset->ports[dataset->request.input_count]);
    size_t rows = port_floats(&dataset->ports[sample_weights_port(dataset, 0)]);
    return floats % rows ? 0 : floats / rows;
}

static int64_t class_count(const struct dataset *dataset)
{
    const int64_t most = 1 << 24;
    const struct data_port *port = &dataset->ports[dataset->request.input_count];
    if (port->classifies || port->takes_classes)
        return MAX((int64_t)port_classes(port), 2);
    return sample_weights_class_floats(dataset) > 1 ? (int64_t)sample_weights_class_floats(dataset)
                                                    : most;
}

static bool parse_class(struct dataset *dataset, char *item, struct error *err)
{
    const char *number = strsep(&item, "=");
    int64_t class = 0;
    double weight = 0;
    if (!item || !text_parse_integer(number, &class) || !text_parse_real(item, &weight) ||
        !(weight >= 0 && weight <= FLT_MAX))
        return error_input(err, "class weights must be such as 0=1,1=4.5, and not negative");
    if (class < 0 || class >= class_count(dataset))
        return error_input(err, "class %s has a weight, and the model's classes are 0 to %d",
                           number, (int)class_count(dataset) - 1);
    while (dataset->class_weight_count <= class)
        *APPEND(dataset->class_weights, dataset->class_weight_count) = 1;
    dataset->class_weights[class] = (float)weight;
    return true;
}

bool sample_weights_parse_classes(struct dataset *dataset, struct error *err)
{
    const struct dataset_request *request = &dataset->request;
    if (!*request->options.class_weights)
        return true;
    if (request->weight_count != 1 || dataset->ports[request->input_count].unused ||
        !sample_weights_class_floats(dataset))
        return error_input(err, "class weights need a model with one output, whose targets are "
                                "classes; save sample weights as w_train instead");
    char *copy = heap_string(request->options.class_weights);
    bool ok = true;
    for (char *rest = copy; ok && rest;)
        ok = parse_class(dataset, strsep(&rest, ","), err);
    free(copy);
    return ok;
}

bool sample_weights_check(struct dataset *dataset, struct error *err)
{
    for (int output = 0; output < dataset->request.weight_count; output++) {
        int port = sample_weights_port(dataset, output);
        const struct data_array *array = &dataset->source.arrays[SPLIT_TRAIN][port];
        struct picture picture = dataset->pictures[dataset->request.input_count + output];
        if (!picture.height || !array->samples || dims_elements(&array->dims) == 1)
            continue;
        if (picture.planar ||
            dims_elements(&array->dims) != (size_t)picture.height * (size_t)picture.width)
            return error_input_coded(err, "cannot_augment",
                                     "%s has no weight for each pixel, so it cannot move with the "
                                     "targets",
                                     array->name);
        picture.channels = 1;
        dataset->pictures[port] = picture;
    }
    return true;
}

void sample_weights_apply_classes(const struct dataset *dataset, const float *targets, size_t rows,
                                  float *weights)
{
    size_t width = sample_weights_class_floats(dataset);
    for (size_t row = 0; row < rows; row++, targets += width) {
        size_t largest = 0;
        for (size_t i = 1; i < width; i++)
            largest = targets[i] > targets[largest] ? i : largest;
        double class = width > 1 ? (double)largest : rintf(*targets);
        if (class >= 0 && class < dataset->class_weight_count)
            weights[row] *= dataset->class_weights[(int)class];
    }
}

uint64_t sample_weights_mix(const struct dataset *dataset, uint64_t digest)
{
    for (int class = 0; class < dataset->class_weight_count; class ++) {
        uint32_t bits = 0;
        memcpy(&bits, &dataset->class_weights[class], sizeof bits);
        if (dataset->class_weights[class] != 1)
            digest = random_bits(digest, (uint64_t) class << 32 | bits);
    }
    return digest;
}

void sample_weights_describe(const struct dataset *dataset, struct text *text)
{
    struct text splits = {0};
    for (int split = 0; split < SPLIT_COUNT; split++) {
        bool weighted = false;
        for (int output = 0; output < dataset->request.weight_count; output++)
            weighted |=
                dataset->samples[split] && dataset_weight_count(dataset, output, split, false);
        if (weighted)
            text_join(&splits, ", ", split_names[split]);
    }
    if (splits.chars)
        text_append(text, "Sample weights: %s\n", splits.chars);
    free(splits.chars);
}
