#include "study/model_files.h"

#include "graph/file/file.h"
#include "keras/weights/file.h"

static bool is_own(const char *path)
{
    return text_ends_with(path, HPF_FILE_ENDING) || hpf_file_is(path);
}

bool model_files_read(const char *path, const struct keras_overrides *overrides,
                      struct model *model, struct error *err)
{
    if (!is_own(path))
        return keras_read(path, overrides, model, err);
    if (overrides->loss || overrides->replacement_count || overrides->input_shapes)
        return error_input(err,
                           "%s: the losses, layers and input shapes of a .hpf file cannot be "
                           "replaced; change them where it was written",
                           path);
    if (!hpf_file_read_model(path, model, err))
        return false;
    bool ok = keras_change_optimizer(&overrides->optimizer, &model->optimizer, err);
    if (!ok)
        model_free(model);
    return ok;
}

struct weights_file *model_files_open(const char *path, const struct graph *graph,
                                      struct error *err)
{
    return (is_own(path) ? hpf_file_open : keras_weights_open)(path, graph, err);
}

bool model_files_check_name(const char *path, const struct graph *graph,
                            const struct stored_model *stored, struct error *err)
{
    return text_ends_with(path, HPF_FILE_ENDING) ||
           keras_weights_check_name(path, graph, &stored->config, err);
}

static bool check_target(const char *path, struct error *err)
{
    if (!text_ends_with(path, HPF_FILE_ENDING))
        return keras_weights_check_target(path, err);
    return file_check_writable(path, err) &&
           (file_size(path) == 0 || hpf_file_is(path) ||
            error_input(err,
                        "will not overwrite %s, which is not a saved model of this kind; "
                        "choose another name, or remove it",
                        path));
}

static struct weights_file *create(const void *model, const char *path, const struct graph *graph,
                                   const char *class_names, const struct optimizer_state *state,
                                   struct error *err)
{
    const struct stored_model *stored = model;
    if (text_ends_with(path, HPF_FILE_ENDING))
        return hpf_file_create(path, graph, class_names, state, err);
    return keras_weights_create(path, graph, &stored->config, class_names, state, err);
}

static bool read_stored(const void *model, struct weight_slice slice, float *values,
                        struct error *err)
{
    const struct stored_model *stored = model;
    return stored->read_weight(stored, slice, values, err);
}

struct weights_files model_files_for(const struct graph *graph, const struct stored_model *stored)
{
    struct error unfit;
    bool from_keras = keras_weights_check_name(".weights.h5", graph, NULL, &unfit);
    return (struct weights_files){
        .own = {.read = stored->read_weight ? read_stored : NULL, .context = stored},
        .own_class_names = stored->class_names,
        .own_state = stored->state,
        .usual_ending = from_keras ? ".weights.h5" : HPF_FILE_ENDING,
        .open = model_files_open,
        .check_target = check_target,
        .create = create,
        .model = stored};
}
