/* Leads a model through the stages that private.h describes. */
#include "keras/private.h"

#include <stdlib.h>

/* As len(model.layers), which leaves out Keras 3's operations and a Sequential model's input. */
static int count_layers(const json_t *root, bool keras_2)
{
    const json_t *layers = json_member(json_member(root, "config"), "layers");
    int count = text_equal(keras_class_name(root), "Sequential") ? -1 : 0;
    for (size_t i = 0; i < json_array_size(layers); i++)
        count += keras_2 || !keras_is_operation(json_array_get(layers, i));
    return count;
}

static bool finish_model(struct keras_reader *reader, const json_t *root, const json_t *compile,
                         const struct keras_value_list *values, struct error *err)
{
    const json_t *ends = json_member(json_member(root, "config"), "outputs");
    struct keras_output *outputs = NEW(struct keras_output, values->count);
    for (int i = 0; i < values->count; i++) {
        const json_t *end = json_array_get(ends, (size_t)i);
        const char *layer = json_string_value(json_array_get(keras_tensor_reference(end), 0));
        outputs[i].port = i;
        outputs[i].name = json_text(end, "key", layer);
        outputs[i].tensor = keras_value_tensor(reader, values->values[i]);
        outputs[i].mask = reader->values[values->values[i]].mask;
    }
    keras_mark_unscaled_inputs(reader);
    bool layers_only = reader->overrides->layers_only;
    bool ok = layers_only || ((reader->graph->weight_count > 0 ||
                               error_input(err, "the model has no weights to train")) &&
                              keras_read_compile(reader, compile, outputs, values->count, err));
    ok = ok && keras_prune(reader, outputs, layers_only ? values->count : 0, err);
    free(outputs);
    return ok;
}

static bool check_precision(const struct keras_reader *reader, struct error *err)
{
    const struct keras_overrides *overrides = reader->overrides;
    return !reader->asks_for_float64 || overrides->has_precision || overrides->layers_only ||
           error_input_coded(err, "float64",
                             "it has layers with the dtype float64, and hpf computes in float32");
}

static bool read_model(struct keras_reader *reader, const struct keras_source *source,
                       struct error *err)
{
    struct model *model = reader->model;
    json_t *root = source->model;
    model->has_weights = source->has_weights;
    if (source->missing_shard)
        model_warn(model, "the weights are left out, since '%s' is not beside the model",
                   source->missing_shard);
    reader->omits_modules = source->container == KERAS_HDF5;
    keras_upgrade(root);
    keras_find_dialect(root, source->version, reader);
    struct keras_kept kept = {0};
    keras_keep(source, reader->keras_2, &kept);

    struct keras_value_list outputs = {0};
    bool ok = keras_normalize(root, reader, err) && keras_check_replacements_used(reader, err) &&
              keras_check_support(root, err) && check_precision(reader, err) &&
              keras_read_network(reader, root, &outputs, err) &&
              finish_model(reader, root, source->compile, &outputs, err);
    if (ok) {
        model->graph.name = heap_string(json_text(json_member(root, "config"), "name", "model"));
        model->layer_count = count_layers(root, reader->keras_2);
        keras_keep_converted(source, reader, &kept);
        model->config = keras_kept_pack(&kept);
    }
    keras_kept_free(&kept);
    free(outputs.values);
    return ok;
}

struct keras_reader keras_reader_make(const struct keras_overrides *overrides, struct model *model)
{
    return (struct keras_reader){
        .overrides = overrides,
        .model = model,
        .graph = &model->graph,
        .context = {.model = model, .draws = json_object(), .read_inner = keras_read_inner}};
}

void keras_reader_free(struct keras_reader *reader)
{
    keras_free_replacements(reader);
    free(reader->values);
    free(reader->rescaled);
    free(reader->stacked);
    json_decref(reader->context.draws);
    free(reader->places);
    for (int l = 0; l < reader->place_count; l++)
        free(reader->layer_keys[l]);
    free((void *)reader->layer_keys);
    free(reader->context.places);
    free(reader->context.shared);
    names_free(&reader->context.shared_ids);
}

bool keras_read(const char *path, const struct keras_overrides *overrides, struct model *model,
                struct error *err)
{
    *model = (struct model){0};
    struct keras_reader reader = keras_reader_make(overrides, model);
    struct keras_source source = {0};
    bool ok = keras_parse_replacements(&reader, err) && keras_source_read(path, &source, err) &&
              (read_model(&reader, &source, err) || error_within(err, "%s", path));
    keras_source_free(&source);
    keras_reader_free(&reader);
    if (!ok)
        model_free(model);
    return ok;
}
