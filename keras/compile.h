/* Shared by the readers of compile settings. */
#pragma once

#include "graph/ops/end.h"
#include "keras/private.h"

/* A loss, optimizer or schedule, however it was written. Release `config`, which is a copy. */
struct compile_object {
    char name[64];
    json_t *config;
    bool custom;
};

/* From a file: a name, or a serialized class or function. */
struct compile_object compile_object_read(const json_t *setting);

/* From the command line: NAME[:SETTING[=VALUE]]..., where a setting alone is true. */
struct compile_object compile_object_parse(const char *text);

/* Whether a name is `wanted`, apart from case and underscores. */
bool compile_name_is(const char *name, const char *wanted);

/* Sets a member to the number or truth that `text` spells, or else to the text. */
void compile_set(json_t *config, const char *key, const char *text);

/* Each reads and removes a setting, and leaves `*value` alone if there is none. */
bool compile_take_real(json_t *config, const char *key, double most, double *value,
                       struct error *err);
bool compile_take_flag(json_t *config, const char *key, bool *value, struct error *err);

/* Removes the settings that are not among these words. */
void compile_keep_only(json_t *config, const char *words);

/* Refuses whatever is left, unless it is off or among the `harmless` words. */
bool compile_check_rest(json_t *config, const char *harmless, struct error *err);

/* `standalone`: as the reader has it. */
bool keras_read_optimizer(const json_t *setting, bool standalone,
                          const struct optimizer_choices *choices, struct optimizer *optimizer,
                          struct error *err);

/* Its class and config. A schedule that Keras lacks becomes the rate of `step`. */
json_t *keras_write_optimizer(const struct optimizer *optimizer, int64_t step, bool keras_2);

/* Fills in the schedule, and the rate where the object names one. */
bool keras_read_schedule(struct compile_object *schedule, struct optimizer *optimizer,
                         struct error *err);

/* The inverse, or NULL if Keras has no such schedule. */
json_t *keras_write_schedule(const struct optimizer *optimizer);

/* Appends an output's loss. With an empty name it picks one that suits the output. `stated`: the
 * settings are the file's, so the lack of from_logits means probabilities. */
bool keras_append_loss(struct compile_object *loss, bool stated, const struct keras_output *output,
                       const struct keras_reader *reader, struct error *err);

/* Names an output among `count`, and gives it those of its compiled metrics that hpf has. */
void keras_read_metrics(const struct keras_reader *reader, const json_t *compile,
                        const struct keras_output *output, int count);
