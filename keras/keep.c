#include "keras/keep.h"

#include "keras/compile.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* Keras 3 refuses an optimizer with Keras 2's settings. */
static json_t *optimizer_for_keras_3(const json_t *saved)
{
    static const char *const dropped[] = {"jit_compile", "is_legacy_optimizer", "decay",
                                          "schedule_decay"};
    const char *name = keras_class_name(saved);
    json_t *config = json_copy(json_member(saved, "config"));
    json_rename(config, "lr", "learning_rate");
    for (int i = 0; i < COUNT_OF(dropped); i++)
        json_object_del(config, dropped[i]);
    return json_pack("{ss ss so* sn}", "module", "keras.optimizers", "class_name",
                     strrchr(name, '>') ? strrchr(name, '>') + 1 : name, "config", config,
                     "registered_name");
}

/* An .h5 file names a loss by its class alone, and a .keras file by its module too. */
// NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
static json_t *with_modules(json_t *loss)
{
    json_t *copy = json_copy(loss);
    if (json_member(loss, "class_name")) {
        if (!json_member(loss, "module"))
            json_object_set_new(copy, "module", json_string("keras.losses"));
        json_t *config = json_copy(json_member(loss, "config"));
        json_object_del(config, "fn");
        if (text_equal(json_text(config, "reduction", NULL), "auto"))
            json_object_del(config, "reduction");
        json_object_set_new(copy, "config", config);
        return copy;
    }
    for (size_t i = 0; i < json_array_size(loss); i++)
        json_array_set_new(copy, i, with_modules(json_array_get(loss, i)));
    for (void *at = json_object_iter(loss); at; at = json_object_iter_next(loss, at))
        json_object_set_new(copy, json_object_iter_key(at),
                            with_modules(json_object_iter_value(at)));
    return copy;
}

/* The form that the file had goes out unchanged, and the other has the optimizer and the losses. */
static void note_compile_settings(json_t *notes, json_t *compile)
{
    json_t *older = json_member(compile, "optimizer_config");
    json_t *newer = json_member(compile, "optimizer");
    json_t *loss = json_member(compile, "loss");
    json_t *weights = json_member(compile, "loss_weights");
    if (older) {
        json_object_set(notes, "training_config", compile);
        json_object_set_new(notes, "compile_config",
                            json_pack("{so so? sO?}", "optimizer", optimizer_for_keras_3(older),
                                      "loss", with_modules(loss), "loss_weights", weights));
    } else if (json_is_string(newer) || json_member(newer, "class_name")) {
        json_object_set(notes, "compile_config", compile);
        json_t *optimizer =
            json_is_string(newer)
                ? json_pack("{sO s{}}", "class_name", newer, "config")
                : json_pack("{sO sO?}", "class_name", json_member(newer, "class_name"), "config",
                            json_member(newer, "config"));
        json_object_set_new(notes, "training_config",
                            json_pack("{so sO? sO? sn}", "optimizer_config", optimizer, "loss",
                                      loss, "loss_weights", weights, "metrics"));
    }
}

void keras_keep(const struct keras_source *source, bool keras_2, struct keras_kept *kept)
{
    const char *version = source->version;
    bool fits = text_starts_with(version, keras_2 ? "2." : "3.");
    const char *class_name = keras_class_name(source->model);
    kept->notes = json_pack("{ss sO*}", "version", keras_2 ? "2.15.0" : "3.0.0", "manifest",
                            source->manifest);
    if (fits)
        json_object_set_new(kept->notes, "version", json_string(version));
    if (!json_member(source->model, "module"))
        json_object_set_new(kept->notes, "module",
                            json_string(text_equal(class_name, "Functional")
                                            ? "keras.src.models.functional"
                                            : "keras"));
    note_compile_settings(kept->notes, source->compile);
    /* Sorted keys keep the file's order of keys out of the plan. */
    kept->model = json_dumps(source->model, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_SORT_KEYS);
    /* Under that policy Keras may put a LossScaleOptimizer around the optimizer unasked. */
    const json_t *optimizer = json_member(json_member(source->compile, "optimizer"), "config");
    if (json_member(optimizer, "inner_optimizer") ||
        (kept->model && strstr(kept->model, "\"mixed_float16\"")))
        json_object_set_new(kept->notes, "scales_loss", json_true());
}

/* A .keras file goes out as it came in. Any other model is converted for Keras 3 if it must be. */
void keras_keep_converted(const struct keras_source *source, const struct keras_reader *reader,
                          struct keras_kept *kept)
{
    if (reader->reshaped)
        json_object_set_new(kept->notes, "no_h5",
                            json_string("its config lacks the input shape that it was tuned with"));
    bool native = source->container == KERAS_ARCHIVE || source->container == KERAS_FOLDER;
    if (!reader->reshaped && (native || !reader->keras_2))
        return;
    char *obstacle = NULL;
    kept->converted = keras_export(source->model, reader, &obstacle);
    json_object_del(kept->notes, "module");
    if (obstacle)
        json_object_set_new(kept->notes, "no_keras", json_string(obstacle));
    free(obstacle);
}

static bool names_optimizer(const json_t *setting, const struct optimizer *optimizer)
{
    struct optimizer named;
    struct error unread;
    struct optimizer_choices none = {.learning_rate = -1, .momentum = -1};
    if (!keras_read_optimizer(setting, false, &none, &named, &unread))
        return false;
    struct text texts[2] = {0};
    optimizer_write(&named, &texts[0]);
    optimizer_write(optimizer, &texts[1]);
    bool same = text_equal(texts[0].chars, texts[1].chars);
    free(texts[0].chars);
    free(texts[1].chars);
    return same;
}

void keras_kept_set_optimizer(struct keras_kept *kept, const struct optimizer *optimizer,
                              int64_t step)
{
    static const char *const places[][2] = {{"training_config", "optimizer_config"},
                                            {"compile_config", "optimizer"}};
    bool keras_2 = text_starts_with(json_text(kept->notes, "version", ""), "2.");
    for (int i = 0; i < COUNT_OF(places); i++) {
        json_t *compile = json_member(kept->notes, places[i][0]);
        if (compile && !names_optimizer(json_member(compile, places[i][1]), optimizer))
            json_object_set_new(
                compile, places[i][1],
                keras_write_optimizer(optimizer, step, keras_2 && (i == 0 || !kept->converted)));
    }
}

/* The notes as JSON, a NUL, and through zlib the model's texts, a line each. */
struct file_bytes keras_kept_pack(const struct keras_kept *kept)
{
    char *texts = text_format("%s\n%s", kept->model, kept->converted ? kept->converted : "");
    size_t length = strlen(texts);
    json_object_set_new(kept->notes, "bytes", json_integer((json_int_t)length));
    char *notes = json_dumps(kept->notes, JSON_COMPACT | JSON_SORT_KEYS);
    size_t start = strlen(notes) + 1;
    uLongf size = compressBound(length);
    char *data = heap_resize(notes, start + size + 1, 1);
    compress2((Bytef *)data + start, &size, (const Bytef *)texts, length, Z_BEST_SPEED);
    free(texts);
    data[start + size] = '\0';
    return (struct file_bytes){heap_resize(data, start + size + 1, 1), start + size};
}

bool keras_kept_unpack(const struct file_bytes *packed, bool whole, struct keras_kept *kept,
                       struct error *err)
{
    *kept = (struct keras_kept){0};
    static const struct file_bytes none = {0};
    packed = packed ? packed : &none;
    size_t start = packed->size ? strlen(packed->data) + 1 : 0;
    if (start > 0 && start < packed->size)
        kept->notes = json_loads(packed->data, JSON_ALLOW_NUL, NULL);
    int bytes = 0;
    bool ok = json_whole(json_member(kept->notes, "bytes"), 2, &bytes);
    if (ok && whole) {
        uLongf size = (uLongf)bytes;
        kept->model = NEW(char, size + 1);
        ok = uncompress((Bytef *)kept->model, &size, (const Bytef *)packed->data + start,
                        packed->size - start) == Z_OK &&
             size == (uLongf)bytes;
        char *second = kept->model;
        strsep(&second, "\n");
        kept->converted = second && *second ? heap_string(second) : NULL;
    }
    return ok || error_input(err, "the plan has no copy of Keras's config, as when it was tuned "
                                  "from a .hpf file; save to NAME.weights.h5 or NAME.hpf");
}

void keras_kept_free(struct keras_kept *kept)
{
    json_decref(kept->notes);
    free(kept->model);
    free(kept->converted);
}
