/* The optimizer's state in Keras's files: one list of arrays without telling names. It has the
 * count of steps and a few other scalars, and then *slots* for the weights that train, in the
 * model's order. For Adam with amsgrad and two weights:
 *
 *     Keras 3            steps  rate  m0 v0 m1 v1  vhat0 vhat1
 *     Keras 2            steps        m0 v0 m1 v1  vhat0 vhat1
 *     Keras 2, legacy    steps        m0 m1 v0 v1  vhat0 vhat1
 *
 * A LossScaleOptimizer has that list in a group of its inner optimizer. */
#include "base/numbers.h"
#include "keras/compile.h"
#include "keras/weights/private.h"

#include <math.h>
#include <stdlib.h>

#define VARIABLES "optimizer/vars"
#define INNER_OPTIMIZER "optimizer/inner_optimizer"
#define INNER_VARIABLES INNER_OPTIMIZER "/vars"
#define OLDER_VARIABLES "optimizer_weights"

enum generation { GENERATION_3, GENERATION_2, GENERATION_LEGACY };

struct slot {
    int weight; /* an original */
    int array;  /* hpf's, from 1; or 0 if hpf keeps none for it */
};

struct slot_list {
    struct slot *items;
    int count, weights;
};

/* Keras also has slots for weights that no loss depends on. The caller frees the list. */
static int *list_trainable(const struct keras_weights *file, const bool *optimized, int *count)
{
    const struct graph *graph = file->graph;
    bool *held = NEW(bool, graph->weight_count);
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++)
        for (int i = 0; i < unit->weight_count; i++)
            held[graph->weights[unit->first_weight + i].original] = true;
    int all = 0;
    int *weights = weights_by_layer(file, false, &all);
    *count = 0;
    for (int i = 0; i < all; i++) {
        int w = graph->weights[weights[i]].original;
        if (optimized[w] || (!held[w] && !file->keys.weights[w].fixed))
            weights[(*count)++] = w;
    }
    free(held);
    return weights;
}

static struct slot_list list_slots(const struct keras_weights *file,
                                   const struct optimizer *optimizer, enum generation generation)
{
    struct slot_list slots = {0};
    bool *optimized = graph_optimized_weights(file->graph);
    int *weights = list_trainable(file, optimized, &slots.weights);
    int count = optimizer_state_count(optimizer);
    bool rmsprop = text_equal(optimizer->name, "rmsprop");
    const int order[] = {1, rmsprop && count == 3 ? 3 : 2, rmsprop ? 2 : 3};
    int paired = count >= 2 && !rmsprop && generation != GENERATION_LEGACY;
    for (int first = 0; first < count; first += 1 + paired, paired = 0)
        for (int i = 0; i < slots.weights; i++)
            for (int a = first; a <= first + paired; a++)
                *APPEND(slots.items, slots.count) =
                    (struct slot){weights[i], optimized[weights[i]] ? order[a] : 0};
    /* That Keras's SGD has velocities even without momentum. */
    for (int i = 0; count == 0 && generation == GENERATION_2 && i < slots.weights; i++)
        *APPEND(slots.items, slots.count) = (struct slot){weights[i], 0};
    free(weights);
    free(optimized);
    return slots;
}

static bool add_saved(struct keras_weights *file, const char *name)
{
    struct shape shape;
    for (int source = 0; source < file->id_count; source++)
        if (hdf5_array_shape(file->ids[source], name, &shape))
            return weights_add_array(file, name, shape, source) >= 0;
    return false;
}

static const char *saved_group(const struct keras_weights *file)
{
    return hdf5_has(file->ids[0], INNER_VARIABLES) ? INNER_VARIABLES : VARIABLES;
}

/* Appends the state's arrays to the file's. The rate is told from the slots by its place. */
static enum generation list_saved(struct keras_weights *file)
{
    struct hdf5_texts names = {0};
    hid_t group = hdf5_open_object(file->ids[0], OLDER_VARIABLES);
    bool named = group >= 0 && hdf5_read_texts(group, "weight_names", &names);
    H5Oclose(group);
    const char *numbered = saved_group(file);
    for (int i = 0, more = true; more && (!named || i < names.count); i++) {
        char *name = named ? text_format(OLDER_VARIABLES "/%s", names.items[i])
                           : text_format("%s/%d", numbered, i);
        more = add_saved(file, name);
        free(name);
    }
    bool legacy = names.count && !text_ends_with(names.items[0], "iteration") &&
                  !text_ends_with(names.items[0], "iteration:0");
    hdf5_texts_free(&names);
    return legacy ? GENERATION_LEGACY : GENERATION_3;
}

/* A file of weights alone has at most a name, which its user may have chosen. */
static bool may_be_of(const struct keras_weights *file, const struct optimizer *own)
{
    struct keras_source source = {0};
    struct error unread;
    struct optimizer saved;
    struct optimizer_choices any_rate = {.learning_rate = 0, .momentum = -1};
    keras_source_read(file->path, &source, &unread);
    const json_t *setting = json_member(source.compile, "optimizer_config");
    setting = setting ? setting : json_member(source.compile, "optimizer");
    hid_t group = hdf5_open_object(file->ids[0], saved_group(file));
    char *name = setting || group < 0 ? NULL : hdf5_read_text(group, "name");
    H5Oclose(group);
    any_rate.name = name;
    bool known =
        (setting || name) && keras_read_optimizer(setting, false, &any_rate, &saved, &unread);
    bool may = setting ? known && optimizer_shares_state(own, &saved)
                       : !known || text_equal(own->name, saved.name);
    free(name);
    keras_source_free(&source);
    return may;
}

/* `rest` arrays may follow: Nadam's product, the idle velocities of SGD, or those of an old Adam
 * without amsgrad. */
static bool place_slots(struct keras_weights *file, const struct slot_list *slots, int first,
                        const struct optimizer *own, enum generation generation)
{
    int rest = file->array_count - first - slots->count;
    bool idle = !slots->count || (generation == GENERATION_LEGACY && text_equal(own->name, "adam"));
    bool fits = rest == 0 || (rest == 1 && text_equal(own->name, "nadam")) ||
                (rest == slots->weights && idle);
    for (int i = 0; fits && i < slots->count; i++) {
        struct slot slot = slots->items[i];
        fits = weights_same_layout(&file->arrays[first + i].shape,
                                   &file->graph->weights[slot.weight].shape);
        if (slot.array)
            file->slots[slot.weight][slot.array - 1] = first + i;
    }
    return fits;
}

void weights_find_state(struct weights_file *common, const struct optimizer *own)
{
    const int most_scalars = 3;
    struct keras_weights *file = (struct keras_weights *)common;
    int first = file->array_count;
    enum generation generation = file->id_count ? list_saved(file) : GENERATION_3;
    if (first == file->array_count)
        return;
    int64_t steps = 0;
    bool counted =
        hdf5_read_count(file->ids[file->arrays[first].file], file->arrays[first].name, &steps) &&
        steps >= 0 && steps <= (int64_t)1 << 53;
    if (counted && steps == 0)
        return;
    struct slot_list slots = list_slots(file, own, generation);
    bool possible = counted && !file->keras_1 && !file->theano && may_be_of(file, own);
    bool fits = false;
    for (int at = first; possible && !fits && at < first + most_scalars && at < file->array_count &&
                         file->arrays[at].shape.rank == 0;
         at++)
        fits = place_slots(file, &slots, at + 1, own, generation);
    free(slots.items);
    common->state =
        (struct optimizer_state){.optimizer = fits ? *own : (struct optimizer){.name = "another"},
                                 .steps = fits ? steps : 1};
}

struct state_writer {
    struct keras_weights *file;
    struct hdf5_texts names;
    bool ok;
};

/* The next array's, which lasts as long as the file. */
static const char *next_name(struct state_writer *writer, const char *word, struct shape shape)
{
    int index = writer->names.count;
    char *own = index ? text_format("%s_%d:0", word, index) : text_format("%s:0", word);
    *APPEND(writer->names.items, writer->names.count) = own;
    char *name = writer->file->format == FORMAT_KERAS_2 ? text_format(OLDER_VARIABLES "/%s", own)
                                                        : text_format(VARIABLES "/%d", index);
    int array = weights_add_array(writer->file, name, shape, 0);
    free(name);
    return writer->file->arrays[array].name;
}

static void write_filled(struct state_writer *writer, const char *word, struct shape shape,
                         double value)
{
    const char *name = next_name(writer, word, shape);
    size_t floats = shape_elements(&shape);
    size_t most = MIN(floats, WEIGHT_SLICE_FLOATS);
    float *values = NEW(float, most);
    for (size_t i = 0; i < most; i++)
        values[i] = (float)value;
    for (size_t at = 0; writer->ok && at < floats; at += most)
        writer->ok = hdf5_write_run(writer->file->ids[0], name, &shape, H5T_IEEE_F32LE, at,
                                    MIN(most, floats - at), values);
    free(values);
}

static void name_slots(struct state_writer *writer, const struct optimizer *optimizer,
                       enum generation generation)
{
    struct keras_weights *file = writer->file;
    struct slot_list slots = list_slots(file, optimizer, generation);
    for (const struct slot *slot = slots.items; slot && slot < slots.items + slots.count; slot++) {
        struct shape shape = file->graph->weights[slot->weight].shape;
        if (!slot->array) {
            write_filled(writer, "slot", shape, optimizer->initial_accumulator);
            continue;
        }
        file->slots[slot->weight][slot->array - 1] = file->array_count;
        next_name(writer, "slot", shape);
    }
    free(slots.items);
}

/* Keras stores what hpf computes from the steps. */
static double nadam_product(const struct optimizer_state *state)
{
    const struct optimizer *optimizer = &state->optimizer;
    double product = 1;
    for (int64_t t = 1; t <= state->steps && product > 1e-45; t++)
        product *= optimizer->beta_1 * (1 - pow(0.96, (double)t * optimizer->schedule_decay) / 2);
    return product;
}

static enum generation generation_of(const struct keras_weights *file)
{
    const json_t *notes = file->kept.notes;
    const json_t *older = json_member(json_member(notes, "training_config"), "optimizer_config");
    if (!text_starts_with(json_text(notes, "version", ""), "2.") ||
        (file->format != FORMAT_KERAS_2 && file->kept.converted))
        return GENERATION_3;
    bool legacy = !json_member(json_member(older, "config"), "is_legacy_optimizer");
    return file->format == FORMAT_KERAS_2 && legacy ? GENERATION_LEGACY : GENERATION_2;
}

bool weights_name_state(struct keras_weights *file, const struct optimizer_state *state)
{
    const struct optimizer *optimizer = &state->optimizer;
    enum generation generation = generation_of(file);
    bool older = file->format == FORMAT_KERAS_2;
    /* Keras 3 cannot load state from an .h5 file, and having tried it cannot train the model. */
    if (!state->steps || (older && (generation == GENERATION_3 ||
                                    !json_member(file->kept.notes, "training_config"))))
        return true;
    file->common.state = *state;
    struct state_writer writer = {.file = file};
    const struct shape scalar = {0};
    writer.ok = hdf5_write_count(
        file->ids[0],
        next_name(&writer, generation == GENERATION_LEGACY ? "iter" : "iteration", scalar),
        state->steps);
    json_t *schedule = keras_write_schedule(optimizer);
    if (generation == GENERATION_3 && !schedule)
        write_filled(&writer, "learning_rate", scalar, optimizer_rate(optimizer, state->steps));
    json_decref(schedule);
    bool nadam = text_equal(optimizer->name, "nadam");
    if (nadam && generation == GENERATION_LEGACY)
        write_filled(&writer, "momentum_cache", scalar, nadam_product(state));
    name_slots(&writer, optimizer, generation);
    if (nadam && generation == GENERATION_3)
        write_filled(&writer, "u_product", scalar, nadam_product(state));

    hid_t group = hdf5_open_object(file->ids[0], older ? OLDER_VARIABLES : VARIABLES);
    writer.ok &= older ? hdf5_write_texts(group, "weight_names", &writer.names)
                       : hdf5_write_text(group, "name", optimizer->name);
    H5Oclose(group);
    if (!older && json_is_true(json_member(file->kept.notes, "scales_loss")))
        writer.ok &= hdf5_create_group(file->ids[0], INNER_OPTIMIZER) &&
                     H5Lcreate_hard(file->ids[0], VARIABLES, file->ids[0], INNER_VARIABLES,
                                    H5P_DEFAULT, H5P_DEFAULT) >= 0;
    hdf5_texts_free(&writer.names);
    return writer.ok;
}
