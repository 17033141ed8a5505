#include "planner/prospects.h"

#include "planner/layouts.h"

#include <math.h>
#include <stdlib.h>

/* A shape's bound is looser than its layouts'. Taken as it is, every family would be listed in full
 * before there was any plan to prune by. */
static const double shape_discount = 1.25;

struct prospect {
    struct layout layout;
    double bound_s;
    int order;
};

struct experience {
    int reports;
    double least_ratio; /* of a step to its bound */
};

struct family {
    int key, strategy, threads;
    /* Shapes at first, and their layouts once the family has had its first turn. */
    struct prospect *items;
    int count, taken;
    bool has_layouts;
    int added;
    double next_s;  /* the least bound among those that are left */
    double limit_s; /* from which a bound is of no use */

    struct experience own;
    struct experience kin; /* of all families with its strategy and threads */
    double discount;       /* by which the next plan is expected to miss its bound */
};

int prospect_strategy(const struct layout *layout)
{
    return (layout->partitions > 1) * 2 + (layout->replicas > 1);
}

static int octave_of(int count)
{
    return count > 1 ? ilogb(count - 1) + 1 : 0;
}

static struct family *family_of(struct prospects *prospects, const struct layout *shape)
{
    int key = 32 * octave_of(shape->partitions) + octave_of(shape->replicas);
    for (int i = prospects->family_count - 1; i >= 0; i--)
        if (prospects->families[i].key == key && prospects->families[i].threads == shape->threads)
            return &prospects->families[i];
    struct family *family = APPEND(prospects->families, prospects->family_count);
    *family = (struct family){.key = key,
                              .strategy = prospect_strategy(shape),
                              .threads = shape->threads,
                              .next_s = INFINITY,
                              .discount = shape_discount};
    return family;
}

static void add(struct family *family, const struct layout *layout, double bound_s)
{
    *APPEND(family->items, family->count) =
        (struct prospect){.layout = *layout, .bound_s = bound_s, .order = family->added++};
    family->next_s = fmin(family->next_s, bound_s);
}

static void add_shape(void *context, const struct layout *shape)
{
    struct prospects *prospects = context;
    add(family_of(prospects, shape), shape, bound_shape_s(&prospects->bounds, shape));
}

void prospects_open(struct prospects *prospects, const struct predictor *predictor,
                    const struct space *space, int most_taken)
{
    *prospects = (struct prospects){.space = space,
                                    .most_taken = most_taken,
                                    .bounds = bounds_create(predictor, &space->pins),
                                    .wanted_s = {INFINITY, INFINITY, INFINITY, INFINITY}};
    int count = 0;
    int *threads = space_threads(space, &count);
    for (int t = 0; t < count; t++)
        if (costs_largest_size(&predictor->costs, threads[t]))
            layouts_visit_shapes(space, threads[t], add_shape, prospects);
    free(threads);
}

void prospects_close(struct prospects *prospects)
{
    for (int i = 0; i < prospects->family_count; i++)
        free(prospects->families[i].items);
    free(prospects->families);
    bounds_free(&prospects->bounds);
}

static int compare_prospects(const void *a, const void *b)
{
    const struct prospect *x = a;
    const struct prospect *y = b;
    if (x->bound_s != y->bound_s)
        return x->bound_s < y->bound_s ? -1 : 1;
    return x->order - y->order;
}

/* Sorts the family, and drops the layouts that the search would never get to. */
static void keep_least(const struct prospects *prospects, struct family *family)
{
    if (!family->count)
        return;
    qsort(family->items, (size_t)family->count, sizeof *family->items, compare_prospects);
    if (family->count > prospects->most_taken) {
        family->count = prospects->most_taken;
        family->limit_s = family->items[family->count].bound_s;
    }
}

static void add_layout(void *context, const struct layout *layout)
{
    struct prospects *prospects = context;
    struct family *family = prospects->latest;
    double bound_s = bound_layout_s(&prospects->bounds, layout, family->limit_s);
    if (bound_s < family->limit_s)
        add(family, layout, bound_s);
    if (family->count == 2 * prospects->most_taken)
        keep_least(prospects, family);
}

/* The first few plans may be the worst, so their ratio counts only in part. */
static double discount_of(const struct family *family)
{
    const struct experience *seen = family->own.reports ? &family->own : &family->kin;
    double discount = pow(seen->least_ratio, seen->reports / (seen->reports + 1.0));
    return family->has_layouts ? discount : fmax(discount, shape_discount);
}

static void list_layouts(struct prospects *prospects, struct family *family)
{
    const struct costs *costs = &prospects->bounds.predictor->costs;
    struct prospect *shapes = family->items;
    int count = family->count;
    family->items = NULL;
    family->count = 0;
    family->next_s = INFINITY;
    family->limit_s = prospects->wanted_s[family->strategy];
    family->has_layouts = true;
    family->discount = discount_of(family);
    for (const struct prospect *shape = shapes; shape < shapes + count; shape++)
        if (shape->bound_s < family->limit_s)
            layouts_visit_shape(prospects->space, &shape->layout,
                                costs_largest_size(costs, shape->layout.threads), add_layout,
                                prospects);
    free(shapes);
    keep_least(prospects, family);
}

static struct family *most_promising(const struct prospects *prospects)
{
    struct family *best = NULL;
    for (int i = 0; i < prospects->family_count; i++) {
        struct family *family = &prospects->families[i];
        if (family->next_s < prospects->wanted_s[family->strategy] &&
            (!best || family->next_s * family->discount < best->next_s * best->discount))
            best = family;
    }
    return best;
}

bool prospects_take(struct prospects *prospects, struct layout *layout)
{
    while ((prospects->latest = most_promising(prospects)) && !prospects->latest->has_layouts)
        list_layouts(prospects, prospects->latest);
    struct family *family = prospects->latest;
    if (!family || !family->items)
        return false;
    *layout = family->items[family->taken++].layout;
    family->next_s =
        family->taken < family->count ? family->items[family->taken].bound_s : INFINITY;
    return true;
}

static void learn(struct experience *experience, double ratio)
{
    experience->least_ratio = experience->reports++ ? fmin(experience->least_ratio, ratio) : ratio;
}

void prospects_report(struct prospects *prospects, double step_s)
{
    const double most_ratio = 100;
    struct family *latest = prospects->latest;
    double ratio = fmin(step_s / latest->items[latest->taken - 1].bound_s, most_ratio);
    learn(&latest->own, ratio);
    for (int i = 0; i < prospects->family_count; i++) {
        struct family *family = &prospects->families[i];
        if (family->strategy == latest->strategy && family->threads == latest->threads) {
            learn(&family->kin, ratio);
            family->discount = discount_of(family);
        }
    }
}
