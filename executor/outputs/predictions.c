#include "executor/outputs/predictions.h"

#include "base/csv.h"
#include "base/file.h"
#include "base/numbers.h"
#include "graph/ops/end.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PREFIX_BYTES = 10 };
#define HEADER_START "{'descr': '<f4', 'fortran_order': False, 'shape': ("

struct output_file {
    char *path, *draft;
    FILE *stream;
    struct phrase contents;
    size_t floats; /* of a sample, in an array */
};

struct predict_files {
    const struct feed *feed;
    enum split split;
    struct output_file *outputs; /* the arrays come first, by port */
    int output_count;

    FILE *listing; /* of the samples' files, or NULL */
    int64_t listed;
    const struct loss_settings *classifier; /* NULL unless the first output is one class a sample */
    char *name_text, **names;               /* of the classes that were trained */
    int name_count;
};

/* It frees `path` in the end. */
static struct output_file *add_file(struct predict_files *files, char *path, const char *contents,
                                    struct error *err)
{
    struct output_file *output = APPEND(files->outputs, files->output_count);
    output->path = path;
    TEXT_SET(output->contents.text, contents);
    output->draft = file_check_writable(path, err) ? file_create_beside(path, "draft", err) : NULL;
    if (!output->draft)
        return NULL;
    output->stream = fopen(output->draft, "wbe");
    if (!output->stream)
        error_set(err, STATUS_FAILED, "cannot write %s: %s", path, strerror(errno));
    return output->stream ? output : NULL;
}

/* NumPy's format 1.0: the data starts at a multiple of 64 bytes. */
static void write_npy_header(FILE *stream, int64_t samples, const struct shape *shape)
{
    struct text header = {0};
    text_append(&header, HEADER_START "%" PRId64 ",", samples);
    for (int i = 0; i < shape->rank; i++)
        text_append(&header, " %d,", shape->dims[i]);
    text_append(&header, "), }");
    int length = (int)round_up(PREFIX_BYTES + header.length + 1, 64) - PREFIX_BYTES;
    fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1,
            header.chars);
    free(header.chars);
}

static int stem_length(const char *path)
{
    return (int)(strlen(path) - strlen(".npy"));
}

char *predict_files_name(const char *path, const struct graph *graph, int port)
{
    if (graph_port_unit(graph, true, port) == NO_UNIT)
        return NULL;
    if (graph_port_unit(graph, true, 1) == NO_UNIT)
        return heap_string(path);
    return text_format("%.*s_%d.npy", stem_length(path), path, port);
}

static bool add_arrays(struct predict_files *files, const char *path, const struct graph *graph,
                       struct error *err)
{
    int64_t samples = feed_samples(files->feed, files->split);
    for (int port = 0, u; (u = graph_port_unit(graph, true, port)) != NO_UNIT; port++) {
        const struct shape *shape = unit_shape(&graph->units[u]);
        char *contents = text_format("%" PRId64 "%s%s floats", samples, shape->rank ? "x" : "",
                                     shape_text(shape).text);
        struct output_file *output =
            add_file(files, predict_files_name(path, graph, port), contents, err);
        free(contents);
        if (!output)
            return false;
        output->floats = shape_elements(shape);
        write_npy_header(output->stream, samples, shape);
    }
    return true;
}

static bool add_names(struct predict_files *files, const char *stem, const struct unit *loss,
                      const char *class_names, struct error *err)
{
    if (unit_loss(loss)->classifies && shape_pixels(unit_shape(loss)) == 1)
        files->classifier = unit_loss(loss);
    files->name_text = heap_string(class_names);
    for (char *rest = files->name_text; rest && *rest;)
        *APPEND(files->names, files->name_count) = strsep(&rest, "\n");
    if (files->name_count) {
        struct output_file *output = add_file(files, text_format("%s.classes.txt", stem),
                                              "the classes' names, in order", err);
        if (!output)
            return false;
        fputs(class_names, output->stream);
    }
    if (feed_file_name(files->feed, files->split, 0)) {
        struct output_file *output =
            add_file(files, text_format("%s.files.csv", stem), "the samples' files, in order", err);
        if (!output)
            return false;
        files->listing = output->stream;
        fputs(files->classifier ? "file,class\n" : "file\n", files->listing);
    }
    return true;
}

static bool begins_with(const char *path, size_t at, const char *start)
{
    char *bytes = NEW(char, at + strlen(start));
    bool does = file_read_start(path, bytes, at + strlen(start)) &&
                memcmp(bytes + at, start, strlen(start)) == 0;
    free(bytes);
    return does;
}

/* It frees `path`. */
static bool check_target(char *path, const char *data_path, bool is_same_kind, struct error *err)
{
    bool ok = file_check_writable(path, err);
    if (ok && dataset_has_file(data_path, path))
        ok = error_input(
            err, "will not write %s, which belongs to the data set; choose another name", path);
    else if (ok && file_size(path) > 0 && !is_same_kind)
        ok = error_input(err,
                         "will not overwrite %s, which is not an earlier prediction; choose "
                         "another name, or remove it",
                         path);
    free(path);
    return ok;
}

bool predict_files_check(const char *path, const char *data_path, const struct graph *graph,
                         const struct feed *feed, const char *class_names, struct error *err)
{
    bool ok = true;
    bool repeats = false;
    char *name = NULL;
    for (int port = 0; ok && (name = predict_files_name(path, graph, port)); port++) {
        repeats = begins_with(name, PREFIX_BYTES, HEADER_START);
        ok = check_target(name, data_path, repeats, err);
    }
    if (ok && *class_names) {
        name = text_format("%.*s.classes.txt", stem_length(path), path);
        bool same = file_size(name) == strlen(class_names) && begins_with(name, 0, class_names);
        ok = check_target(name, data_path, repeats || same, err);
    }
    if (ok && feed_file_name(feed, feed_scored_split(feed), 0)) {
        name = text_format("%.*s.files.csv", stem_length(path), path);
        bool listing = begins_with(name, 0, "file\n") || begins_with(name, 0, "file,class\n");
        ok = check_target(name, data_path, listing, err);
    }
    return ok;
}

struct predict_files *predict_files_create(const char *path, const struct graph *graph,
                                           const struct feed *feed, enum split split,
                                           const char *class_names, struct error *err)
{
    struct predict_files *files = NEW(struct predict_files, 1);
    *files = (struct predict_files){feed, split};
    char *stem = text_format("%.*s", stem_length(path), path);
    bool ok =
        add_arrays(files, path, graph, err) &&
        add_names(files, stem, &graph->units[graph_port_unit(graph, true, 0)], class_names, err);
    free(stem);
    if (ok)
        return files;
    predict_files_close(files);
    return NULL;
}

static void write_cell(FILE *stream, const char *text)
{
    struct text cell = {0};
    csv_add_text(&cell, text);
    fputs(cell.chars ? cell.chars : "", stream);
    free(cell.chars);
}

static int class_of(const struct loss_settings *loss, const float *values, size_t count)
{
    if (count == 1)
        return values[0] > (loss->from_logits && !*loss->activation ? 0 : 0.5);
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return (int)best;
}

static void list_sample(struct predict_files *files, const float *values, size_t count)
{
    write_cell(files->listing, feed_file_name(files->feed, files->split, files->listed++));
    if (files->classifier) {
        int class = class_of(files->classifier, values, count);
        fputc(',', files->listing);
        if (class < files->name_count)
            write_cell(files->listing, files->names[class]);
        else
            fprintf(files->listing, "%d", class);
    }
    fputc('\n', files->listing);
}

bool predict_files_write(struct predict_files *files, int port, const float *values, int samples,
                         struct error *err)
{
    const struct output_file *output = &files->outputs[port];
    size_t count = (size_t)samples * output->floats;
    for (size_t at = 0; port == 0 && files->listing && at < count; at += output->floats)
        list_sample(files, values + at, output->floats);
    return fwrite(values, sizeof *values, count, output->stream) == count ||
           error_failed(err, "cannot write %s: %s", output->path, strerror(errno));
}

bool predict_files_publish(struct predict_files *files, struct progress *progress,
                           struct error *err)
{
    struct output_file *end = files->outputs + files->output_count;
    for (struct output_file *output = files->outputs; output < end; output++) {
        bool ok = !ferror(output->stream);
        ok &= fclose(output->stream) == 0;
        output->stream = NULL;
        if (!ok)
            return error_failed(err, "cannot write %s; check the free space and your quota",
                                output->path);
    }
    for (struct output_file *output = files->outputs; output < end; output++) {
        if (!file_publish(output->draft, output->path, err))
            return false;
        progress_note(progress, "Wrote %s: %s", output->path, output->contents.text);
    }
    return true;
}

void predict_files_close(struct predict_files *files)
{
    if (!files)
        return;
    for (struct output_file *output = files->outputs; output < files->outputs + files->output_count;
         output++) {
        if (output->stream)
            fclose(output->stream);
        if (output->draft)
            unlink(output->draft);
        free(output->draft);
        free(output->path);
    }
    free(files->outputs);
    free(files->names);
    free(files->name_text);
    free(files);
}
