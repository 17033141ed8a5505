/* Text stays text in every format. */
#include "base/file.h"
#include "base/printable.h"
#include "plots/formats.h"
#include "plots/gnuplot.h"
#include "tests/testing.h"

#include <stdlib.h>
#include <string.h>

static struct grid sample(void)
{
    struct database *db = worksheet_create();
    struct grid grid = worksheet_query(
        db, "SELECT '[a_b]--<i>&\"`''%|' AS \"name (%)\", -1234.5678 AS x, 1 AS n "
            "UNION ALL SELECT ' =1+1', 2.5, NULL UNION ALL SELECT '-x,y', NULL, 20");
    database_close(db);
    assert_int_equal(grid.rows, 3);
    return grid;
}

static void expect(char *text, const char *words)
{
    assert_contains(text, words);
    free(text);
}

static void tables_escape_their_cells(void **state)
{
    (void)state;
    struct grid grid = sample();
    expect(format_csv(&grid),
           "name (%),x,n\n\"[a_b]--<i>&\"\"`'%|\",-1234.5678,1\n' =1+1,2.5,\n\"'-x,y\",,20\n");
    expect(format_markdown(&grid, "*c*"),
           "|---|---:|---:|\n| \\[a\\_b\\]--\\<i\\>\\&\"\\`'%\\| | -1234.57 | 1 |\n");
    expect(format_markdown(&grid, "*c*"), "Table: \\*c\\*\n");
    expect(format_latex(&grid, "50%"),
           "% \\caption{50\\%}\n\\begin{tabular}{lrr}\n\\hline\nname (\\%) &");
    expect(format_latex(&grid, ""),
           "{[}a\\_b]-{}-{}\\textless{}i\\textgreater{}\\&\\texttt{\\char34}\\textasciigrave{}"
           "\\textquotesingle{}\\%\\textbar{} & -1234.57 & 1 \\\\\n =1+1 & 2.50 &  \\\\\n");
    expect(format_html(&grid, ""), "<td>[a_b]--&lt;i&gt;&amp;&quot;`&#39;%|</td>");
    grid_free(&grid);
}

static void cells_are_one_line_of_unicode(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"a\nb\r\x1b[0m\x7f", "a b  [0m "}, {"é層😀", "é層😀"},
        {"\xff\xc3z\xe2\x82", "??z??"},     {"\xc0\xa0\xed\xa0\x80", "?????"},
        {"a\xc2\x85z\xe2\x80\xa8", "a z "}, {"\xef\xbf\xbf", "???"}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        char *text = printable_text(pairs[i][0]);
        assert_string_equal(text, pairs[i][1]);
        free(text);
    }
}

/* gnuplot itself must read back what was quoted. */
static void random_names_reach_gnuplot_unchanged(void **state)
{
    (void)state;
    static const char *const pieces[] = {"'", "\"", "\\", "`", "@a", "#", ";", "{",     "}",
                                         "0", "7",  "n",  "%", "$1", " ", "é", "U+0041"};
    struct dice dice = {1};
    struct text script = {0};
    struct text expected = {0};
    text_append(&script, "set encoding utf8\na = 'macro'\nset print 'printed'\n");
    for (int i = 0; i < 2000; i++) {
        struct text name = {0};
        for (int n = dice_roll(&dice, 1, 6); n > 0; n--)
            text_append(&name, "%s", pieces[dice_roll(&dice, 0, COUNT_OF(pieces) - 1)]);
        text_append(&expected, "%s\n", name.chars);
        text_append(&script, "array names[1] = [");
        gnuplot_quote(&script, name.chars);
        text_append(&script, "]\nprint names[1]\n");
        free(name.chars);
    }
    scratch_write("names.gp", script.chars, script.length);
    struct error err;
    struct file_bytes printed;
    bool missing = false;
    assert_ok(gnuplot_run(scratch_path(""), "names.gp", &missing, &err), &err);
    assert_ok(file_read(scratch_path("printed"), 1 << 20, &printed, &err), &err);
    assert_true(text_equal(printed.data, expected.chars));
    free(printed.data);
    free(expected.chars);
    free(script.chars);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_escape_their_cells),
        cmocka_unit_test(cells_are_one_line_of_unicode),
        cmocka_unit_test(random_names_reach_gnuplot_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
