#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>

static void builds_and_cuts_text(void **state)
{
    (void)state;
    struct text text = {0};
    text_join(&text, ", ", "a");
    text_join(&text, ", ", "b");
    text_append(&text, "%1000d", 7);
    assert_int_equal(text.length, 1004);
    assert_true(text_starts_with(text.chars, "a, b ") && text_ends_with(text.chars, " 7"));
    assert_false(text_starts_with("a", "ab") || text_ends_with("b", "ab") ||
                 text_equal(NULL, NULL));
    char small[4];
    TEXT_SET(small, text.chars);
    assert_string_equal(small, "a, ");
    free(text.chars);
}

static void prints_quantities_with_units(void **state)
{
    (void)state;
    assert_string_equal(text_bytes(1023).text, "1023 B");
    assert_string_equal(text_bytes(1536).text, "1.50 KiB");
    assert_string_equal(text_bytes(300 * 0x1p30).text, "300 GiB");
    assert_string_equal(text_seconds(0).text, "0 s");
    assert_string_equal(text_seconds(9.999e-6).text, "10.0 us");
    assert_string_equal(text_seconds(0.0123).text, "12.3 ms");
    assert_string_equal(text_seconds(0.9999).text, "1.00 s");
    assert_string_equal(text_seconds(INFINITY).text, "inf s");
    assert_string_equal(text_seconds(245).text, "4m05s");
    assert_string_equal(text_seconds(7380).text, "2h03m");
    assert_string_equal(text_count(1, "core", "cores").text, "1 core");
    assert_string_equal(text_count(0, "core", "cores").text, "0 cores");
}

static void parses_whole_strings_or_nothing(void **state)
{
    (void)state;
    int64_t integer = 0;
    double real = 0;
    assert_true(text_parse_integer("-012", &integer) && integer == -12);
    assert_true(text_parse_real("2.5e-1", &real) && real == 0.25);
    static const char *const bad[] = {"", "x", "1x", "1,5", "nan", "inf", "1e999"};
    for (int i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_parse_integer(bad[i], &integer) || text_parse_real(bad[i], &real) ||
                     text_parse_bytes(bad[i], &integer));
    assert_false(text_parse_integer("9223372036854775808", &integer));
}

static void parses_sizes_in_powers_of_1024(void **state)
{
    (void)state;
    static const char *const spellings[] = {"1.5G", "1.5g", "1.5 GiB", "1536MB", "1610612736"};
    int64_t bytes = 0;
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        assert_true(text_parse_bytes(spellings[i], &bytes));
        assert_int_equal(bytes, 3 << 29);
    }
    assert_false(text_parse_bytes("0", &bytes) || text_parse_bytes("-1G", &bytes) ||
                 text_parse_bytes("1GG", &bytes));
}

static void parses_times_with_units_or_as_slurm_prints_them(void **state)
{
    (void)state;
    static const char *const spellings[] = {"129600",  "2160m",    "1.5d",
                                            "2160:00", "36:00:00", "1-12:00:00"};
    static const char *const bad[] = {"", "-1", "h", "1hh", "1:", "1-12", "1:2:3:4", "1e999"};
    double seconds = 0;
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        assert_true(text_parse_seconds(spellings[i], &seconds));
        assert_near(seconds, 129600, 0);
    }
    for (int i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_parse_seconds(bad[i], &seconds));
}

static void finds_only_whole_words(void **state)
{
    (void)state;
    assert_true(text_has_word(" adam  adamw", "adam") && text_has_word("adam adamw", "adamw"));
    assert_false(text_has_word("adamw nadam", "adam") || text_has_word("adam", "adamw"));
    assert_false(text_has_word("a b", "a b") || text_has_word("a ", ""));
}

static void a_chained_hash_sees_the_boundaries(void **state)
{
    (void)state;
    /* Stored digests depend on it. This is FNV-1a's published value. */
    assert_int_equal(text_hash_bytes(TEXT_HASH_START, "a", 1), 0xaf63dc4c8601ec8cU);
    assert_int_not_equal(text_hash(text_hash(TEXT_HASH_START, "ab"), "c"),
                         text_hash(text_hash(TEXT_HASH_START, "a"), "bc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builds_and_cuts_text),
        cmocka_unit_test(prints_quantities_with_units),
        cmocka_unit_test(parses_whole_strings_or_nothing),
        cmocka_unit_test(parses_sizes_in_powers_of_1024),
        cmocka_unit_test(parses_times_with_units_or_as_slurm_prints_them),
        cmocka_unit_test(finds_only_whole_words),
        cmocka_unit_test(a_chained_hash_sees_the_boundaries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
