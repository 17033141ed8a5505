#include "base/file.h"
#include "base/numbers.h"
#include "cli/run.h"

#include <stdlib.h>
#include <unistd.h>

bool runner_check_fit(const struct runner *runner, const struct plan *plan, struct error *err)
{
    const struct survey *here = &runner->here;
    const struct layout *layout = &plan->layout;
    int ranks = layout_ranks_per_host(layout);
    long long id = plan->id;
    if (layout->hosts > here->hosts)
        return error_input(err,
                           "plan %lld needs %d hosts, and there %s; run it in a job or with a "
                           "--hostfile that has them, or tune again here",
                           id, layout->hosts, here->hosts == 1 ? "is only this one" : "are fewer");
    if (runner->session->world && ranks > here->ranks_per_host)
        return error_input(
            err,
            "plan %lld needs %d ranks on a host, and %d were launched; start hpf-run "
            "without mpirun or srun, and it launches its own",
            id, ranks, here->ranks_per_host);
    if (plan->oversubscribed || runner->options->oversubscribe)
        return true;
    const struct machine *planned = &runner->search.machine;
    if (*planned->name && planned->cores != here->machine.cores)
        return error_input(
            err,
            "plan %lld is for %s, whose hosts have %d cores, and this one has %d; tune "
            "again without --machine, or pass --oversubscribe to test it",
            id, planned->name, planned->cores, here->machine.cores);
    if (plan->predicted_host_bytes > here->machine.memory_bytes)
        return error_input(
            err,
            "plan %lld needs %s on a host, and %s are free; tune again here, or pass "
            "--oversubscribe to try",
            id, text_bytes((double)plan->predicted_host_bytes).text,
            text_bytes((double)here->machine.memory_bytes).text);
    if (ranks * layout->threads > here->machine.cores)
        return error_input(
            err,
            "plan %lld needs %d cores on a host, and there are %d; tune again here, or "
            "pass --oversubscribe to run it slowly",
            id, ranks * layout->threads, here->machine.cores);
    if (layout->threads > here->cores_per_rank)
        return error_input(
            err,
            "plan %lld has %d threads in a rank, and each rank is bound to %s; launch "
            "with mpirun --bind-to none or srun --cpu-bind=none",
            id, layout->threads, text_count(here->cores_per_rank, "core", "cores").text);
    return true;
}

bool runner_execute(struct runner *runner, const struct plan *plan, const struct training *training,
                    struct run *run, struct error *err)
{
    const struct run_options *options = runner->options;
    struct job job = {.type = JOB_RUN,
                      .ranks = layout_ranks(&plan->layout),
                      .ranks_per_host = layout_ranks_per_host(&plan->layout)};
    job.run.plan_id = plan->id;
    job.run.seed = options->seed;
    job.run.training = *training;
    job.run.synchronous_sends = options->synchronous_sends;

    bool ok = session_give_database(runner->session, &job, true, err) &&
              session_run(runner->session, &job, err);
    struct database *db = ok ? database_open(job.database, false, err) : NULL;
    if (db)
        load_run(db, job.run_id, run);
    ok = db && database_check(db, err);
    database_close(db);
    unlink(job.database);
    run->id = 0;
    run->oversubscribed |= plan->oversubscribed || options->oversubscribe;
    TEXT_SET(run->command, runner->session->command);
    return ok;
}

static bool add_run(struct database *db, struct run *run, struct error *err)
{
    if (db)
        store_run(db, run);
    bool ok = db && database_commit(db, err);
    database_close(db);
    return ok;
}

bool runner_record(struct runner *runner, struct run *run, struct error *err)
{
    if (add_run(database_begin(runner->session->database, err), run, err))
        return true;
    struct error ignored;
    struct job spare = {0};
    if (session_give_database(runner->session, &spare, true, &ignored) &&
        add_run(database_begin_private(spare.database, &ignored), run, &ignored))
        return error_within(err, "the run is kept in %s", spare.database);
    unlink(spare.database);
    return false;
}
