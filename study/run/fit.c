#include "study/run/fit.h"

#include "base/numbers.h"
#include "launch/batch.h"
#include "schedule/memory.h"

#include <stdlib.h>

static bool check_ranks(const struct runner *runner, const struct plan *plan, struct error *err)
{
    const struct survey *here = &runner->here;
    const struct layout *layout = &plan->layout;
    const struct comm *world = runner->session->world;
    int ranks = layout_ranks_per_host(layout);
    long long id = plan->id;
    if (layout->hosts > here->hosts)
        return error_input_coded(err, "too_few_hosts", "plan %lld needs %d hosts, and there %s", id,
                                 layout->hosts,
                                 here->hosts == 1 ? "is only this one" : "are fewer");
    if (world && ranks > here->ranks_per_host)
        return error_input(err,
                           "plan %lld needs %d ranks, %d to a host, and was launched with %d, %d "
                           "to a host; pass -n %d, or start hpf-run without mpirun or srun, and it "
                           "launches its own",
                           id, layout_ranks(layout), ranks, comm_size(world), here->ranks_per_host,
                           ranks * layout->hosts);
    return true;
}

/* Of a host. Without training it is a lower bound, since only the ranks know what kernels take. */
static size_t needed_bytes(const struct runner *runner, const struct plan *plan)
{
    if (run_request_trains(runner->request) || *runner->request->training.save)
        return plan->predicted_host_bytes;
    struct plan_tables tables = plan_tables_create(&runner->graph, &runner->search.recipe, plan);
    struct kernel_needs *none = NEW(struct kernel_needs, runner->graph.kind_count);
    size_t bytes = 0;
    for (int p = 0; p < plan->layout.partitions; p++) {
        struct memory memory = memory_place(&(struct memory_spec){.graph = &runner->graph,
                                                                  .recipe = &runner->search.recipe,
                                                                  .plan = plan,
                                                                  .tables = &tables,
                                                                  .partition = p,
                                                                  .needs = none,
                                                                  .forward_only = true});
        bytes += memory.arena_bytes + plan->breakdowns[p].process_bytes;
        memory_free(&memory);
    }
    free(none);
    plan_tables_free(&tables);
    return bytes * (size_t)layout_ranks_per_host(&plan->layout) / (size_t)plan->layout.partitions;
}

static bool check_room(const struct runner *runner, const struct plan *plan, struct error *err)
{
    const struct survey *here = &runner->here;
    const struct machine *planned = &runner->search.machine;
    int threads = plan->layout.threads;
    int cores = layout_ranks_per_host(&plan->layout) * threads;
    long long id = plan->id;
    bool has_part_of_host = batch_current() && here->machine.cores < planned->cores;
    if (*planned->name && planned->cores != here->machine.cores && !has_part_of_host)
        return error_input_coded(
            err, "other_machine", "plan %lld is for %s, whose hosts have %s, and this one has %d",
            id, planned->name, text_count(planned->cores, "core", "cores").text,
            here->machine.cores);
    size_t bytes = needed_bytes(runner, plan);
    if (bytes > here->machine.memory_bytes)
        return error_input_coded(
            err, "too_little_memory", "plan %lld needs %s on a host, and only %s is free", id,
            text_bytes((double)bytes).text, text_bytes((double)here->machine.memory_bytes).text);
    if (runner->session->world && (threads > here->cores_per_rank || cores > here->machine.cores))
        return error_input(err,
                           "plan %lld needs %s for each rank and %d on a host, but the ranks are "
                           "bound to %d each and %d in all, so threads would share a core; launch "
                           "with mpirun --bind-to none, or with srun --cpus-per-task=%d "
                           "--hint=nomultithread",
                           id, text_count(threads, "core", "cores").text, cores,
                           here->cores_per_rank, here->machine.cores, threads);
    if (cores > here->machine.cores || threads > here->cores_per_rank)
        return error_input_coded(
            err, batch_current() == &batch_slurm ? "job_too_small" : "too_few_cores",
            "plan %lld needs %d cores on a host, and %s has %d", id, cores,
            batch_current() ? "the job" : "this one",
            MIN(here->machine.cores, here->cores_per_rank));
    return true;
}

bool fit_check(const struct runner *runner, const struct plan *plan, struct error *err)
{
    return check_ranks(runner, plan, err) &&
           (plan->oversubscribed || runner->request->oversubscribe ||
            check_room(runner, plan, err));
}

void fit_warn_of_machine(struct runner *runner, const struct plan *plan)
{
    const struct machine *planned = &runner->search.machine;
    const struct machine *here = &runner->here.machine;
    bool other_cpu = !text_equal(planned->cpu_model, here->cpu_model);
    bool other_network = plan->layout.hosts > 1 && !machine_network_matches(planned, here);
    if (runner->warned_of_machine || *planned->name || !(other_cpu || other_network))
        return;
    runner->warned_of_machine = true;
    static const char fix[] = "its prediction does not hold here, so run hpf-tune again here";
    if (other_cpu)
        progress_note(&runner->session->progress,
                      "Warning: the plan was tuned on %s, and this is %s; %s", planned->cpu_model,
                      here->cpu_model, fix);
    else
        progress_note(&runner->session->progress,
                      "Warning: the plan was tuned on %s at %s/s, and this is %s at %s/s; %s",
                      planned->network, text_bytes(planned->network_bytes_per_s).text,
                      here->network, text_bytes(here->network_bytes_per_s).text, fix);
}
