/* Models with tensors and weights that no single rank can take. */
#include "graph/size_limits.h"
#include "tests/keras/model_files.h"

#define VOLUME INPUT("2048, 2048, 1024, 4")
#define OP(class, arguments)                                                                       \
    ("{'class_name': '" class "', 'module': 'keras.src.ops.numpy', 'config': {" arguments "}}")

static void are_read_and_do_not_fit_a_rank(void **state)
{
    (void)state;
    const struct {
        const char *layers[4], *words;
        int64_t parameters;
    } cases[] = {
        {{INPUT("1048576"), LAYER("Dense", "'units': 1048576, 'use_bias': false")},
         "'l1': one rank would hold 1048576x1048576 of its kernel",
         (int64_t)1 << 40},
        {{INPUT("8"), LAYER("Embedding", "'input_dim': 16777216, 'output_dim': 128")},
         "16777216x128 of its embeddings",
         (int64_t)1 << 31},
        {{INPUT("512, 512, 512, 4"), LAYER("Conv3D", "'filters': 16, 'kernel_size': 1")},
         "512x512x512x16 of its output",
         80},
        {{VOLUME, LAYER("GlobalAveragePooling3D", ""), LAYER("Dense", "'units': 1")},
         "'l0': one rank would hold 2048x2048x1024x4",
         5},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(model_file(cases[i].layers, NULL), &layers_only);
        struct error err;
        assert_int_equal(graph_parameters(&model.graph), cases[i].parameters);
        assert_refused(graph_fits_rank(&model.graph, &err), &err, cases[i].words);
        assert_string_equal(err.code, "too_large_for_rank");
        model_free(&model);
    }
}

static void a_share_just_below_the_limit_fits(void **state)
{
    (void)state;
    struct model model =
        model_read(MODEL(INPUT("32767, 65536"), LAYER("Dense", "'units': 1")), &layers_only);
    struct error err;
    assert_ok(graph_fits_rank(&model.graph, &err), &err);
    model_free(&model);
}

/* Wrapped round to 32 bits, most of these lengths would be valid ones. */
static void no_axis_may_outgrow_an_int(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {INPUT("65536, 65537"), LAYER("Flatten", "")},
        {INPUT("65536, 65537"), LAYER("Reshape", "'target_shape': [-1]")},
        {INPUT("65536, 65537"), LAYER("Softmax", "'axis': [1, 2]")},
        {INPUT("65536, 65537"),
         LAYER("EinsumDense", "'equation': 'abc,bcd->ad', 'output_shape': [2]")},
        {INPUT("2"),
         LAYER("EinsumDense", "'equation': 'ab,bcd->acd', 'output_shape': [65536, 65537]")},
        {INPUT("65536, 65537"),
         LAYER("EinsumDense", "'equation': 'abc,dbc->ad', 'output_shape': [2]")},
        {INPUT("65536, 65537"), OP("Repeat", "'repeats': 2, 'axis': 2")},
        {INPUT("65537"), OP("Tile", "'repeats': [1, 65536]")},
        {INPUT("65536, 65536, 3"), OP("SpaceToDepth", "'block_size': 65536")},
        {INPUT("600000000, 1, 16"), OP("DepthToSpace", "'block_size': 4")},
        {INPUT("65536, 65537, 1"), OP("ExtractPatches", "'size': 1, 'strides': 60000")},
        {INPUT("2, 2"), LAYER("LSTM", "'units': 1073741824")},
        {INPUT("2, 2"), CALL("MultiHeadAttention", "'num_heads': 65536, 'key_dim': 65537", "0, 0")},
        {INPUT("2, 2"),
         CALL("MultiHeadAttention", "'num_heads': 1, 'key_dim': 1, 'output_shape': [65536, 65537]",
              "0, 0")},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(model_file(cases[i], NULL), &layers_only, "2^31");
}

static void no_shape_may_exceed_the_limit(void **state)
{
    (void)state;
    assert_model_refused(
        MODEL(INPUT("1048576"), LAYER("Dense", "'units': 1048577")), &layers_only,
        "its kernel would be 1048576x1048577, which is empty or has more than 2^40");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(are_read_and_do_not_fit_a_rank),
        cmocka_unit_test(a_share_just_below_the_limit_fits),
        cmocka_unit_test(no_axis_may_outgrow_an_int),
        cmocka_unit_test(no_shape_may_exceed_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
