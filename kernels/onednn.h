/* A oneDNN primitive, with the reorders between hpf's layouts and the ones that it wants. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/onednn2.h"
#include "kernels/spatial/geometry.h"

enum onednn_role {
    ONEDNN_READ,    /* reordered into the scratch first, if need be */
    ONEDNN_WRITE,   /* reordered out of the scratch afterwards, if need be */
    ONEDNN_WEIGHTS, /* reordered into the cache once a step, if need be */
    ONEDNN_GRADIENT /* left in the scratch, for onednn_accumulate */
};

struct onednn_call;

/* A unit's window in oneDNN's terms. */
struct onednn_window {
    dnnl_dims_t size, strides, gaps, before, after;
};

dnnl_engine_t onednn_engine(void);
struct onednn_window onednn_window_of(const struct geometry *geometry);

/* Whether each image of the unit's input and output is under 2 GiB. oneDNN 2 has 32-bit offsets
 * within an image, and does not check them. */
bool onednn_takes_images(const struct kernel_spec *spec, const struct geometry *geometry);

/* An image's layout is one of these, or the number of channels in a block. */
enum { ONEDNN_CHANNELS_LAST = 0, ONEDNN_CHANNELS_FIRST = 1 };

/* The layout that hpf keeps this shape in. */
int onednn_layout(const struct shape *shape, int lanes);

/* The caller destroys descriptors and attributes. `sides` are the geometry's, in or out. */
onednn_desc onednn_image(const struct geometry *geometry, const int sides[3], int samples,
                         int channels, int layout, dnnl_data_type_t type);
dnnl_primitive_attr_t onednn_attributes(bool relu);
void onednn_add_to_result(dnnl_primitive_attr_t attributes); /* in place of any ReLU */

/* Takes over `descriptor`, and fills in the implementation. NULL if `descriptor` is. */
struct onednn_call *onednn_create(dnnl_primitive_desc_t descriptor, struct kernel_traits *traits);

/* What the products of the spec's kernel read. */
dnnl_data_type_t onednn_operand_type(const struct kernel_spec *spec);

/* Whether oneDNN chose its reference code, or code that rests on it. */
bool onednn_is_reference(const struct kernel_traits *traits);

/* Adds the next argument, which hpf holds as `own`, or as oneDNN likes if that is NULL. Grows the
 * needs in `traits` by what it takes. Does nothing but fail if `call` is NULL. */
bool onednn_bind(struct onednn_call *call, int argument, enum onednn_role role,
                 const_dnnl_memory_desc_t own, struct kernel_traits *traits);

/* The layout that the primitive chose for an argument. */
const_dnnl_memory_desc_t onednn_wanted(const struct onednn_call *call, int argument);

/* `pointers` has one entry for each argument, in the order of binding. */
void onednn_run(struct onednn_call *call, void *const pointers[], const struct kernel_call *io);

/* Kernel functions whose state is a call. The first two concern the unit's first weight. */
void onednn_prepare(void *state, const struct kernel_call *io);
void onednn_accumulate(void *state, const struct kernel_call *io);
void onednn_destroy(void *state);
