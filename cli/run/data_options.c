#include "cli/run/data_options.h"

#include "base/file.h"

#define AT(member) offsetof(struct data_options, member)

static const struct option_spec option_specs[] = {
    {"data", "PATH", "NumPy, CIFAR or IDX files, or images by class (else: benchmark)", OPTION_PATH,
     AT(path)},
    {"validation-split", "SHARE", "hold out this share of the training set, chosen by --seed",
     OPTION_REAL, AT(validation_split)},
    {"split", "auto|train|test|validation", "the set to evaluate or predict", OPTION_CHOICE,
     AT(split)},
    {"no-shuffle", NULL, "take the samples in order", OPTION_FLAG, AT(no_shuffle)},
    {"scale", NULL, "divide bytes by 255 even if the model rescales them", OPTION_FLAG, AT(scale)},
    {"no-scale", NULL, "do not divide bytes by 255", OPTION_FLAG, AT(no_scale)},
    {"flip", NULL, "mirror half of the training images left to right", OPTION_FLAG, AT(flip)},
    {"shift", "PIXELS", "move training images by up to so much each way", OPTION_COUNT, AT(shift)},
};

const struct option_group data_option_group = {"Data", option_specs, COUNT_OF(option_specs)};

bool data_options_check(const struct data_options *options, struct error *err)
{
    const struct {
        const char *name;
        bool given;
    } others[] = {{"validation-split", options->validation_split > 0},
                  {"split", options->split},
                  {"no-shuffle", options->no_shuffle},
                  {"scale", options->scale},
                  {"no-scale", options->no_scale},
                  {"flip", options->flip},
                  {"shift", options->shift}};
    for (int i = 0; !*options->path && i < COUNT_OF(others); i++)
        if (others[i].given)
            return error_input(err, "--%s needs --data; without data hpf-run only benchmarks",
                               others[i].name);
    if (options->scale && options->no_scale)
        return error_input(err, "--scale and --no-scale contradict each other; give one");
    if (options->validation_split >= 1)
        return error_input(err, "--validation-split %g: give a share below 1, such as 0.1",
                           options->validation_split);
    return !*options->path || file_is_folder(options->path) ||
           file_check_readable(options->path, err);
}
