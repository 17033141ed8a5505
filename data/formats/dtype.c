#include "data/formats/dtype.h"

#include "base/heap.h"
#include "base/numbers.h"

#define AS_IS(value) (value)
#define AS_FLAG(value) ((value) != 0)

// clang-format off
#define EACH_TYPE(X)                                                                               \
    X('b', uint8_t, AS_FLAG, flag)                                                                 \
    X('u', uint8_t, AS_IS, u8)       X('i', int8_t, AS_IS, i8)                                     \
    X('u', uint16_t, AS_IS, u16)     X('i', int16_t, AS_IS, i16)                                   \
    X('u', uint32_t, AS_IS, u32)     X('i', int32_t, AS_IS, i32)                                   \
    X('u', uint64_t, AS_IS, u64)     X('i', int64_t, AS_IS, i64)                                   \
    X('f', float, AS_IS, f32)        X('f', uint16_t, numbers_from_half, f16)                      \
    X('f', double, AS_IS, f64)       X('f', long double, AS_IS, extended)

#define DEFINE_FUNCTIONS(kind, type, decode, name)                                                 \
    static void name##_convert(const void *elements, size_t count, float divisor, float *values)   \
    {                                                                                              \
        _Pragma("omp simd")                                                                        \
        for (size_t i = 0; i < count; i++)                                                         \
            values[i] = (float)decode(((const type *)elements)[i]) / divisor;                      \
    }
#define TABLE_ROW(kind, type, decode, name) {kind, sizeof(type), name##_convert},
// clang-format on

EACH_TYPE(DEFINE_FUNCTIONS)

static const struct dtype types[] = {EACH_TYPE(TABLE_ROW)};

const struct dtype *dtype_find(char kind, size_t size)
{
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].kind == kind && types[i].size == size)
            return &types[i];
    return NULL;
}
