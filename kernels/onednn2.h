/* The part of oneDNN 3's C API that hpf uses, on top of oneDNN 2. */
#pragma once

#include <oneapi/dnnl/dnnl.h>

#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t onednn_desc;
#else
#include <stdlib.h>

/* Version 3 made memory descriptors opaque pointers. */
typedef dnnl_memory_desc_t *onednn_desc;
typedef const dnnl_memory_desc_t *const_dnnl_memory_desc_t;

static inline dnnl_status_t dnnl_memory_desc_create_with_tag(onednn_desc *desc, int rank,
                                                             const dnnl_dims_t dims,
                                                             dnnl_data_type_t type,
                                                             dnnl_format_tag_t tag)
{
    *desc = calloc(1, sizeof **desc);
    return dnnl_memory_desc_init_by_tag(*desc, rank, dims, type, tag);
}

#define dnnl_memory_desc_destroy free
#define dnnl_post_ops_append_eltwise(ops, kind, alpha, beta)                                       \
    dnnl_post_ops_append_eltwise(ops, 1, kind, alpha, beta)
#define dnnl_post_ops_append_sum(ops, scale, zero_point, type) dnnl_post_ops_append_sum(ops, scale)

/* Version 3 creates a primitive descriptor in one call, where version 2 first fills in an op's. */
#define ONEDNN2_CREATE(result, engine, attr, hint, type, init, ...)                                \
    __extension__({                                                                                \
        type op_;                                                                                  \
        dnnl_status_t status_ = init(&op_, __VA_ARGS__);                                           \
        status_ ? status_ : dnnl_primitive_desc_create(result, &op_, attr, engine, hint);          \
    })

#define dnnl_convolution_forward_primitive_desc_create(result, engine, prop, kind, x, w, b, y,     \
                                                       strides, gaps, before, after, attr)         \
    ONEDNN2_CREATE(result, engine, attr, NULL, dnnl_convolution_desc_t,                            \
                   dnnl_dilated_convolution_forward_desc_init, prop, kind, x, w, b, y, strides,    \
                   gaps, before, after)

#define dnnl_convolution_backward_data_primitive_desc_create(                                      \
    result, engine, kind, dx, w, dy, strides, gaps, before, after, hint, attr)                     \
    ONEDNN2_CREATE(result, engine, attr, hint, dnnl_convolution_desc_t,                            \
                   dnnl_dilated_convolution_backward_data_desc_init, kind, dx, w, dy, strides,     \
                   gaps, before, after)

#define dnnl_convolution_backward_weights_primitive_desc_create(                                   \
    result, engine, kind, x, dw, db, dy, strides, gaps, before, after, hint, attr)                 \
    ONEDNN2_CREATE(result, engine, attr, hint, dnnl_convolution_desc_t,                            \
                   dnnl_dilated_convolution_backward_weights_desc_init, kind, x, dw, db, dy,       \
                   strides, gaps, before, after)

#define dnnl_matmul_primitive_desc_create(result, engine, a, b, bias, c, attr)                     \
    ONEDNN2_CREATE(result, engine, attr, NULL, dnnl_matmul_desc_t, dnnl_matmul_desc_init, a, b,    \
                   bias, c)

#define dnnl_pooling_forward_primitive_desc_create(result, engine, prop, kind, x, y, strides,      \
                                                   size, gaps, before, after, attr)                \
    ONEDNN2_CREATE(result, engine, attr, NULL, dnnl_pooling_v2_desc_t,                             \
                   dnnl_pooling_v2_forward_desc_init, prop, kind, x, y, strides, size, gaps,       \
                   before, after)

#define dnnl_pooling_backward_primitive_desc_create(result, engine, kind, dx, dy, strides, size,   \
                                                    gaps, before, after, hint, attr)               \
    ONEDNN2_CREATE(result, engine, attr, hint, dnnl_pooling_v2_desc_t,                             \
                   dnnl_pooling_v2_backward_desc_init, kind, dx, dy, strides, size, gaps, before,  \
                   after)
#endif
