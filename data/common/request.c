#include "data/common/request.h"

#include "base/heap.h"

#include <strings.h>

const char *const split_names[SPLIT_COUNT] = {"train", "test", "validation"};

size_t dims_elements(const struct dims *dims)
{
    size_t count = 1;
    for (int i = 0; i < dims->rank; i++)
        count *= (size_t)dims->at[i];
    return count;
}

size_t port_classes(const struct data_port *port)
{
    return port->dims.rank ? (size_t)port->dims.at[port->dims.rank - 1] : 1;
}

size_t port_rows(const struct data_port *port)
{
    return dims_elements(&port->dims) / port_classes(port);
}

size_t port_floats(const struct data_port *port)
{
    return port->takes_classes ? port_rows(port) : dims_elements(&port->dims);
}

struct data_run port_run(const struct data_port *port)
{
    return port->run.count ? port->run : (struct data_run){.count = port_floats(port)};
}

bool port_picture(const struct data_port *port, struct picture *picture)
{
    const int64_t *at = port->dims.at;
    int rank = port->dims.rank - port->takes_classes;
    if (port->vocabulary || rank < 2 || port->dims.rank > 3)
        return false;
    if (rank == 3 && port->channels_first)
        *picture = (struct picture){
            .height = (int)at[1], .width = (int)at[2], .channels = (int)at[0], .planar = true};
    else
        *picture = (struct picture){.height = (int)at[0],
                                    .width = (int)at[1],
                                    .channels = rank == 3 ? (int)at[2] : 1,
                                    .planar = false};
    return true;
}

int request_output_count(const struct dataset_request *request)
{
    return request->port_count - request->input_count - request->weight_count;
}

int request_ports_read(const struct dataset_request *request)
{
    return request->input_count + (request->use == USE_PREDICT ? 0 : request_output_count(request));
}

enum split split_of_word(const char *word)
{
    static const struct {
        const char *word;
        enum split split;
    } words[] = {
        {"train", SPLIT_TRAIN},          {"training", SPLIT_TRAIN}, {"test", SPLIT_TEST},
        {"testing", SPLIT_TEST},         {"val", SPLIT_VALIDATION}, {"valid", SPLIT_VALIDATION},
        {"validation", SPLIT_VALIDATION}};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(word, words[i].word) == 0)
            return words[i].split;
    return SPLIT_COUNT;
}
