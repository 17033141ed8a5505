#include "data/element.h"

#include "base/heap.h"

#include <math.h>
#include <stdint.h>

/* IEEE half precision, which C11 lacks. */
static float from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    float size = (float)fraction * 0x1p-24F;
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        size = (float)(1024 + fraction) * 0x1p-25F * (float)(1 << exponent);
    return bits >> 15 ? -size : size;
}

// clang-format off
#define DEFINE_TYPE(name, type, decode)                                                            \
    static double name##_value(const void *elements, size_t index)                                 \
    {                                                                                              \
        return (double)decode(((const type *)elements)[index]);                                    \
    }                                                                                              \
    static void name##_convert(const void *elements, size_t count, float divisor, float *values)   \
    {                                                                                              \
        _Pragma("omp simd")                                                                        \
        for (size_t i = 0; i < count; i++)                                                         \
            values[i] = (float)decode(((const type *)elements)[i]) / divisor;                      \
    }
#define TYPE_ROW(kind, name, type) {kind, sizeof(type), name##_value, name##_convert}
// clang-format on

#define AS_IS(value) (value)
#define AS_FLAG(value) ((value) != 0)

DEFINE_TYPE(flag, uint8_t, AS_FLAG)
DEFINE_TYPE(u8, uint8_t, AS_IS)
DEFINE_TYPE(u16, uint16_t, AS_IS)
DEFINE_TYPE(u32, uint32_t, AS_IS)
DEFINE_TYPE(u64, uint64_t, AS_IS)
DEFINE_TYPE(i8, int8_t, AS_IS)
DEFINE_TYPE(i16, int16_t, AS_IS)
DEFINE_TYPE(i32, int32_t, AS_IS)
DEFINE_TYPE(i64, int64_t, AS_IS)
DEFINE_TYPE(f16, uint16_t, from_half)
DEFINE_TYPE(f32, float, AS_IS)
DEFINE_TYPE(f64, double, AS_IS)
DEFINE_TYPE(extended, long double, AS_IS)

static const struct element_type types[] = {
    TYPE_ROW('b', flag, uint8_t),
    TYPE_ROW('u', u8, uint8_t),
    TYPE_ROW('u', u16, uint16_t),
    TYPE_ROW('u', u32, uint32_t),
    TYPE_ROW('u', u64, uint64_t),
    TYPE_ROW('i', i8, int8_t),
    TYPE_ROW('i', i16, int16_t),
    TYPE_ROW('i', i32, int32_t),
    TYPE_ROW('i', i64, int64_t),
    TYPE_ROW('f', f16, uint16_t),
    TYPE_ROW('f', f32, float),
    TYPE_ROW('f', f64, double),
    TYPE_ROW('f', extended, long double),
};

const struct element_type *element_type_find(char kind, size_t size)
{
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].kind == kind && types[i].size == size)
            return &types[i];
    return NULL;
}
