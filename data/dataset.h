/* A data set, checked against a model and read by sample index. */
#pragma once

#include "base/text.h"
#include "data/common/crew.h"
#include "data/common/request.h"

struct dataset;

/* Collective. Opens `request->options.path`, and checks every sample that will be used. Data that
 * does not fit the request is bad input. To evaluate or predict, only one split has samples. */
struct dataset *dataset_open(const struct dataset_request *request, const struct crew *crew,
                             struct error *err);

/* Whether `path` is, under any name or link, a file that reading `data_path` may use for any
 * purpose, or would become one if it were written. It does not open the set. */
bool dataset_has_file(const char *data_path, const char *path);

/* Whether making the folder `path`, or one above it, gives a set of images another class. */
bool dataset_takes_for_class(const char *data_path, const char *path);

/* `samples` random training samples for benchmarks. */
struct dataset *dataset_synthetic(const struct dataset_request *request, int64_t samples);

/* Accepts NULL. */
void dataset_close(struct dataset *dataset);

/* Zero where there is no such split. */
int64_t dataset_samples(const struct dataset *dataset, enum split split);

/* Of the contents of the training set, or of the one split, and of the options that change them.
 * Zero if only the headers were read. */
uint64_t dataset_digest(const struct dataset *dataset);

/* NULL where the data has no names, or past the last class. */
const char *dataset_class_name(const struct dataset *dataset, int index);
const char *dataset_file_name(const struct dataset *dataset, enum split split, int64_t sample);

/* What was found and how it will be used, as whole lines. */
void dataset_describe(const struct dataset *dataset, struct text *text);

/* For advice on the first of those lines, as an error has; or empty. */
const char *dataset_description_code(const struct dataset *dataset);

/* Whether reading a needed port waits for files, and whether it decodes images. */
bool dataset_reads_files(const struct dataset *dataset);
bool dataset_decodes(const struct dataset *dataset);

/* Memory for one thread to read with. Release it with free(). */
struct dataset_scratch *dataset_scratch_create(const struct dataset *dataset);

struct pick {
    enum split split;
    int64_t sample;
    bool augmented;
    int64_t epoch;
    int part, parts; /* dataset_read writes only one of so many parts of the values; 0 for all */
};

/* Whether a part of a sample costs less than the whole, as it does unless an image is decoded or
 * moved. Only then may a pick have parts. */
bool dataset_divides(const struct dataset *dataset, int port, enum split split, bool augmented);

/* Gives the values of the port's run. It reads no more of an array than those, and needs room for a
 * whole sample only to decode or augment an image. Only an image's decoder allocates. It fails only
 * if a file has changed or gone since it was checked. */
bool dataset_read(const struct dataset *dataset, struct dataset_scratch *scratch, int port,
                  const struct pick *pick, float *values, struct error *err);

/* How many weights each sample has for an output: 0, 1, or one for each row in the run of the
 * output's weight port. Class weights count only for training. */
size_t dataset_weight_count(const struct dataset *dataset, int output, enum split split,
                            bool training);

/* Gives so many, where `pick->augmented` stands for training. It fails as dataset_read does. */
bool dataset_weigh(const struct dataset *dataset, struct dataset_scratch *scratch, int output,
                   const struct pick *pick, float *weights, struct error *err);

/* Fails, naming the file, if an array that this process reads in place is no longer what was
 * checked. Call it between reading samples and using them, and stop using the set if it fails. It
 * is not collective, and is for the main thread. It costs an fstat for each file, and one pass over
 * an array whose file has been touched. Images need no call: dataset_read checks them. */
bool dataset_check_unchanged(struct dataset *dataset, struct error *err);

/* Brings the runs of a sample's needed ports into the page cache. Any thread may call it. */
void dataset_warm(const struct dataset *dataset, enum split split, int64_t sample);
