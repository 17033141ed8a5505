#include "base/field.h"
#include "tests/testing.h"

#include <stdlib.h>

struct record {
    bool flag;
    int count, unset;
    double rate;
    char name[4];
};

static const struct field fields[] = {FIELD(struct record, flag),  FIELD(struct record, count),
                                      FIELD(struct record, unset), FIELD(struct record, rate),
                                      FIELD(struct record, name),  {NULL}};
static const struct field *const lists[] = {fields, NULL};

static void a_record_reads_back_exactly(void **state)
{
    (void)state;
    struct record written = {true, -3, 0, 0.1 + 0.2, "abc"};
    struct record read = {0};
    struct text text = {0};
    fields_write(lists, &written, &text);
    assert_string_equal(text.chars, " flag=1 count=-3 rate=0.30000000000000004 name=abc");
    assert_true(fields_parse(lists, text.chars, &read));
    assert_true(read.flag && read.count == -3 && read.rate == written.rate);
    assert_string_equal(read.name, "abc");
    free(text.chars);
}

static void refuses_other_text(void **state)
{
    (void)state;
    static const char *const bad[] = {"other=1",  "count",     "count=",   "count=x",
                                      "rate=1,5", "count=nan", "name=abcd"};
    for (int i = 0; i < COUNT_OF(bad); i++)
        assert_false(fields_parse(lists, bad[i], &(struct record){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_reads_back_exactly),
        cmocka_unit_test(refuses_other_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
