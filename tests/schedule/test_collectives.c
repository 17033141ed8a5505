/* Properties of the collectives of seeded random plans. */
#include "schedule/joined_update.h"
#include "schedule/verify.h"
#include "tests/schedule/random_plan.h"

#include <stdlib.h>

/* `check` returns how many cases it found in a plan, so that none passes on nothing. */
static void for_random_plans(int (*check)(struct random_plan *random))
{
    int cases = 0;
    for (int g = 0; generator_at(g); g++)
        for (uint64_t seed = 0; seed < 80; seed++) {
            struct random_plan random = random_plan(seed, generator_at(g));
            cases += check(&random);
            random_plan_free(&random);
        }
    assert_true(cases >= 20);
}

static void assert_invalid(const struct random_plan *random, const char *reason)
{
    struct error err;
    assert_false(schedule_verify(&random->plan.schedule, &random->tables, &err));
    assert_contains(err.message, reason);
}

static void assert_accepted(const struct random_plan *random)
{
    struct error err;
    assert_ok(schedule_verify(&random->plan.schedule, &random->tables, &err), &err);
}

static void move_action(struct action_list *list, int from, int to)
{
    struct action moved = list->actions[from];
    for (int step = to > from ? 1 : -1; from != to; from += step)
        list->actions[from] = list->actions[from + step];
    list->actions[to] = moved;
}

static int position_of(const struct action_list *list, enum action_type type, int collective)
{
    for (int i = 0; i < list->count; i++)
        if (list->actions[i].type == type && list->actions[i].collective == collective)
            return i;
    fail_msg("the list has no %s of %d", action_names[type], collective);
    return -1;
}

static void swap_starts(struct action_list *list, int a, int b)
{
    int first = position_of(list, ACTION_START_COLLECTIVE, a);
    int second = position_of(list, ACTION_START_COLLECTIVE, b);
    list->actions[first].collective = b;
    list->actions[second].collective = a;
}

/* Two ties of one group, which is refused until the last of its partitions has swapped them too. */
static int swap_ties(struct random_plan *random)
{
    const struct collectives *collectives = &random->tables.collectives;
    for (int c = 1; c < collectives->count; c++) {
        const struct collective *pair = &collectives->items[c - 1];
        const struct rank_group *group = collectives_group(collectives, c);
        if (pair[0].purpose != PURPOSE_TIE || pair[1].purpose != PURPOSE_TIE ||
            pair[0].group != pair[1].group || group->partition_count == 1)
            continue;
        for (int place = 0; place < group->partition_count; place++) {
            if (place > 0)
                assert_invalid(random, "before collective");
            swap_starts(&random->plan.schedule.lists[group->partitions[place]], c - 1, c);
        }
        assert_accepted(random);
        return 1;
    }
    return 0;
}

static void any_order_is_accepted_if_all_ranks_share_it(void **state)
{
    (void)state;
    for_random_plans(swap_ties);
}

static int start_totals_after_a_tie(struct random_plan *random)
{
    const struct collectives *collectives = &random->tables.collectives;
    if (collectives->count < 2 || collectives->items[1].purpose != PURPOSE_TIE ||
        collectives_group(collectives, 1)->partition_count == 1 || collectives->members > 1)
        return 0;
    struct action_list *list =
        &random->plan.schedule.lists[*collectives_group(collectives, 1)->partitions];
    move_action(list, position_of(list, ACTION_START_COLLECTIVE, 0),
                position_of(list, ACTION_START_COLLECTIVE, 1));
    assert_invalid(random, "starts collective 1 before collective 0, and partition");
    return 1;
}

static void ranks_that_order_their_collectives_differently_are_refused(void **state)
{
    (void)state;
    for_random_plans(start_totals_after_a_tie);
}

/* No two partitions share both of their ties, and yet each waits for the next. */
static void an_order_that_goes_in_a_circle_is_refused(void **state)
{
    (void)state;
    struct random_plan random = {.plan.schedule = generator_run(generator_find("1f1b"), 3, 1),
                                 .tables = plan_tables_empty(3, 1)};
    struct collectives *collectives = &random.tables.collectives;
    int pairs[][2] = {{0, 1}, {1, 2}, {0, 2}};
    for (int p = 0; p < 3; p++) {
        struct rank_group group = {.partitions = pairs[p], .partition_count = 2};
        *APPEND(collectives->items, collectives->count) = (struct collective){
            .purpose = PURPOSE_TIE, .group = collectives_add_group(collectives, group)};
        action_append(&random.plan.schedule.lists[p], ACTION_REDUCE, -1, -1, -1);
        action_append(&random.plan.schedule.lists[p], ACTION_UPDATE, -1, -1, -1);
    }
    collectives_insert(&random.plan.schedule, collectives);
    assert_accepted(&random);
    swap_starts(&random.plan.schedule.lists[0], 0, 2);
    assert_invalid(&random, "can deadlock; partition 0 is blocked at wait_collective(0)");
    random_plan_free(&random);
}

static int drop_each_wait(struct random_plan *random)
{
    struct action_list *list = &random->plan.schedule.lists[random->plan.layout.partitions / 2];
    int cases = 0;
    for (int i = 0; i < list->count; i++) {
        if (list->actions[i].type != ACTION_WAIT_COLLECTIVE)
            continue;
        move_action(list, i, --list->count);
        bool feeds_norm =
            random->recipe.optimizer.global_clip_norm > 0 && list->actions[i].type != ACTION_UPDATE;
        assert_invalid(random, feeds_norm ? "sums what has not been computed"
                                          : "has not waited for every collective");
        move_action(list, list->count++, i);
        cases++;
    }
    return cases;
}

static void a_list_that_never_waits_is_refused(void **state)
{
    (void)state;
    for_random_plans(drop_each_wait);
}

static int start_each_too_early(struct random_plan *random)
{
    struct action_list *list = random->plan.schedule.lists;
    int cases = 0;
    for (int i = 0, last_pass = 0; i < list->count; i++) {
        if (action_computes(&list->actions[i]))
            last_pass = i;
        if (list->actions[i].type != ACTION_START_COLLECTIVE)
            continue;
        move_action(list, i, last_pass);
        assert_invalid(random, "sums what has not been computed");
        move_action(list, last_pass, i);
        cases++;
    }
    return cases;
}

static void no_sum_may_start_before_the_pass_that_it_follows(void **state)
{
    (void)state;
    for_random_plans(start_each_too_early);
}

/* Returns how many of its chunks recompute an input or a loss. */
static int check_totals_lead(struct random_plan *random)
{
    const struct schedule *schedule = &random->plan.schedule;
    int cases = 0;
    for (int c = 0; c < schedule->chunks; c++) {
        const struct action_list *list = &schedule->lists[schedule->partition_of[c]];
        int passes = 0;
        for (int i = position_of(list, ACTION_START_COLLECTIVE, 0);
             i < position_of(list, ACTION_WAIT_COLLECTIVE, 0); i++)
            passes += action_computes(&list->actions[i]) && list->actions[i].chunk == c &&
                      action_pass(&list->actions[i]) == PASS_BACKWARD;
        assert_true(passes > 0 || joined_update_suits_layout(&random->plan.layout));
        const struct program *program = &random->tables.programs[c];
        for (int i = 0; i < program->instruction_count; i++) {
            const struct op *op = random->graph.units[program->instructions[i].unit].op;
            if (program->instructions[i].pass != PASS_FORWARD || !(op->is_input || op->is_loss))
                continue;
            assert_true(i < program->begin[PASS_BACKWARD]);
            cases += random->plan.chunks[c].segments > 0;
        }
    }
    return cases;
}

static void the_totals_have_a_backward_pass_to_travel_in_and_it_reads_no_data(void **state)
{
    (void)state;
    for_random_plans(check_totals_lead);
}

static int damage_a_program(struct random_plan *random)
{
    const struct program *program = random->tables.programs;
    for (int i = 0; i + 1 < program->instruction_count; i++) {
        struct instruction *start = &program->instructions[i];
        if (start[1].type != INSTRUCTION_START || start[0].repeats || start[1].repeats)
            continue;
        start[0] = start[1];
        assert_invalid(random, "repeats a collective");
        start[1].type = INSTRUCTION_WAIT;
        assert_accepted(random);
        start->type = INSTRUCTION_COLLECT;
        assert_invalid(random, "waits for what has not been started");
        start[1].collective = random->tables.collectives.count;
        assert_invalid(random, "names no collective");
        start[1].type = INSTRUCTION_COLLECT;
        assert_invalid(random, "is invalid");
        return 1;
    }
    return 0;
}

static void the_verifier_follows_the_programs(void **state)
{
    (void)state;
    for_random_plans(damage_a_program);
}

/* Returns whether the chunk has several buckets. */
static bool check_buckets(const struct random_plan *random, int c)
{
    const struct plan_chunk *chunk = &random->plan.chunks[c];
    const struct program *program = &random->tables.programs[c];
    size_t *begins = NEW(size_t, chunk->unit_count + 1);
    for (int i = 0; i < chunk->unit_count; i++)
        begins[i + 1] =
            begins[i] + graph_unit_gradient_floats(&random->graph, chunk->first_unit + i);
    size_t started_from = begins[chunk->unit_count];
    for (int i = 0; i < program->instruction_count; i++) {
        const struct instruction *instruction = &program->instructions[i];
        const size_t *own = &begins[instruction->unit - chunk->first_unit];
        if (instruction->type == INSTRUCTION_START && !instruction->repeats) {
            const struct collective *bucket =
                &random->tables.collectives.items[instruction->collective];
            started_from -= bucket->count;
            assert_int_equal(begins[bucket->source - chunk->first_unit] + bucket->first,
                             started_from);
        } else if (own[1] > own[0]) {
            assert_true(own[1] <= started_from);
        }
    }
    assert_int_equal(started_from, 0);
    free(begins);
    return random->tables.collectives.chunks[c].count > 1;
}

static int check_all_buckets(struct random_plan *random)
{
    int cases = 0;
    for (int c = 0; random->plan.layout.replicas > 1 && c < random->plan.schedule.chunks; c++)
        cases += check_buckets(random, c);
    return cases;
}

static void buckets_take_every_gradient_once_and_only_when_it_is_final(void **state)
{
    (void)state;
    for_random_plans(check_all_buckets);
}

static int strip_and_insert(struct random_plan *random)
{
    struct schedule *schedule = &random->plan.schedule;
    struct schedule whole = schedule_copy(schedule);
    for (struct action_list *list = schedule->lists; list < schedule->lists + schedule->partitions;
         list++)
        for (int i = list->count - 1; i >= 0; i--)
            if (action_is_collective(&list->actions[i]) || list->actions[i].type == ACTION_GATHER)
                move_action(list, i, --list->count);
    assert_invalid(random, "");
    for (int repeat = 0; repeat < 2; repeat++)
        collectives_insert(schedule, &random->tables.collectives);
    for (int p = 0; p < schedule->partitions; p++) {
        assert_int_equal(schedule->lists[p].count, whole.lists[p].count);
        for (int i = 0; i < whole.lists[p].count; i++)
            assert_string_equal(action_text(&schedule->lists[p].actions[i]).text,
                                action_text(&whole.lists[p].actions[i]).text);
    }
    schedule_free(&whole);
    return 1;
}

static void lists_without_collectives_get_them_once(void **state)
{
    (void)state;
    for_random_plans(strip_and_insert);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_is_accepted_if_all_ranks_share_it),
        cmocka_unit_test(ranks_that_order_their_collectives_differently_are_refused),
        cmocka_unit_test(an_order_that_goes_in_a_circle_is_refused),
        cmocka_unit_test(a_list_that_never_waits_is_refused),
        cmocka_unit_test(no_sum_may_start_before_the_pass_that_it_follows),
        cmocka_unit_test(the_totals_have_a_backward_pass_to_travel_in_and_it_reads_no_data),
        cmocka_unit_test(the_verifier_follows_the_programs),
        cmocka_unit_test(buckets_take_every_gradient_once_and_only_when_it_is_final),
        cmocka_unit_test(lists_without_collectives_get_them_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
