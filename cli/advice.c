#include "cli/advice.h"

#include "base/text.h"

#include <stdlib.h>

/* python/hpf/_advice.py has the words for hpf.fit. */
static const struct advice {
    const char *code, *words;
} table[] = {
    {"all_measured", "a higher --repeats adds runs"},
    {"arena_too_large", "plan for less with hpf-tune --memory"},
    {"bad_cut", "--summary shows the layers and units that --cuts can name"},
    {"bad_input_shapes", "correct --input-shape"},
    {"batch_too_small", "raise --batch"},
    {"bytes_divided", "--no-scale keeps them"},
    {"cannot_augment", "leave out --flip and --shift"},
    {"clips_twice", "pass one of --clip-value, --clip-norm and --global-clip-norm"},
    {"diverged", "tune again with a lower --lr, or check the data's range"},
    {"diverged_after_checkpoint",
     "--weights can start from it. Tune again with a lower --lr, or check the data's range"},
    {"empty_split", "choose another --split"},
    {"few_norm_groups", "raise --batch or lower --norm-group"},
    {"float64", "--precision float32 accepts that"},
    {"frozen_without_weights", "pass --weights, or tune from a .keras or .h5 file that has them"},
    {"groups_faster", "--norm-group 16 asks for them"},
    {"has_bf16", "--precision bf16 asks for them"},
    {"has_checkpoints", "pass --resume to go on from them, or name another folder"},
    {"has_validation_set", "leave out --validation-split"},
    {"hold_out_less", "choose a smaller --validation-split"},
    {"hold_out_more", "choose a larger --validation-split"},
    {"job_too_small",
     "ask for more (--sbatch writes a script that does), or pass --oversubscribe to run it slowly"},
    {"loss_count", "give --loss one, or one for each output"},
    {"message_too_long", "tune again with more --micro-batches"},
    {"mixed_versions", "--hpf-version keeps the runs of one"},
    {"more_than_here", "plan for a larger machine with --machine or --from"},
    {"needs_bf16", "pass --precision bf16"},
    {"needs_memory", "--memory sets the limit"},
    {"needs_norm_group", "--norm-group N allows that, and changes what is learned"},
    {"no_benchmark", "try hpf-run PLAN.db --all"},
    {"no_costs", "tune this model on that machine first, with the same optimizer and --precision"},
    {"no_described_network", "add it, or run hpf-tune --describe on two nodes"},
    {"no_font", "or use --format svg, which leaves the fonts to the viewer"},
    {"no_goal", "try hpf-tune MODEL --cores 1,2 --samples N"},
    {"no_initializer", "pass --weights, or tune again with another, as in --replace "
                       "'Dense=Dense(kernel_initializer=he_normal)'"},
    {"no_network", "tune on two nodes, or add --machine"},
    {"no_plan", "try hpf-tune MODEL"},
    {"no_shared_memory", "make room there, or tune again with another --allreduce"},
    {"no_targets", "add those, or use --predict"},
    {"no_training", "try hpf-run PLAN.db --data PATH"},
    {"no_validation", "pass --validation-split, or --monitor loss"},
    {"no_warmup_target", "give it one, or pass --warmup"},
    {"no_weights", "it needs --weights"},
    {"not_one_hot", "tune again with --loss categorical_crossentropy"},
    {"one_batch", "try hpf-tune MODEL --batch 32,64,128"},
    {"one_core", "try hpf-tune MODEL on two cores or more"},
    {"one_count", "try hpf-tune MODEL --cores 1,2"},
    {"one_depth", "try hpf-tune MODEL --partitions 2 --micro-batches 1,2,4,8"},
    {"only_weights", "give hpf-tune the model's JSON, and hpf-run these --weights"},
    {"other_input_shape", "use data that fits, or tune again with --input-shape"},
    {"other_machine", "run it on such hosts, as --sbatch does, or pass --oversubscribe to test it "
                      "here, or tune again without --machine"},
    {"other_run", "use the same settings, or another --checkpoint folder. Given to --weights, this "
                  "folder starts a new run from its weights"},
    {"other_studies", "--plan chooses a study by any of its plans"},
    {"over_budget", "--baseline-budget sets that"},
    {"outside_rates", "train for fewer steps, or export the model with rates for more"},
    {"past_the_end", "--epochs and --steps are totals, so raise them"},
    {"pins_exceed_cores", "ask for fewer, or pass --oversubscribe to test the layout"},
    {"plan_oversubscribed", "--oversubscribe runs it all the same"},
    {"rank_killed", "if its host ran out of memory, tune again with less --memory"},
    {"replaces_series", "choose another name than the one which --series reads"},
    {"replaces_weights", "give --save another file than the one which --weights reads"},
    {"reused_costs", "--reprofile measures them again"},
    {"run_has_no_time", "measure the plan with --plan"},
    {"schedule_and_decay", "pass --lr-schedule"},
    {"shift_too_far", "give --shift fewer pixels"},
    {"stalled", "if the job is only slow, raise --stall-timeout"},
    {"stated_loss", "--loss replaces the model's loss"},
    {"stated_optimizer", "--optimizer replaces the model's optimizer"},
    {"series_needs_machine", "--series goes with --machine or --from"},
    {"spoiled_costs", "tune again with --reprofile on idle cores"},
    {"strategy_data", "drop --partitions and --cuts, or use --strategy hybrid"},
    {"strategy_model", "drop --replicas, or use --strategy hybrid"},
    {"subclassed", "or trace it in Python, with hpf.export(model, \"model.hpf\")"},
    {"subclassed_functional",
     "or trace it in Python, with hpf.export(model, \"model.hpf\"); or if it computes what its "
     "layers say, pass --replace CLASS=Functional"},
    {"threads_exceed_cores", "lower --threads, or pass --oversubscribe for a test"},
    {"too_few_cores", "tune again here, or pass --oversubscribe to run it slowly"},
    {"too_few_hosts", "run it in a job (--sbatch writes one) or with a --hostfile that has them, "
                      "or tune again here"},
    {"too_large_for_rank", "plan for more --nodes or --splits, so that ranks share that layer, or "
                           "make it or the --input-shape smaller"},
    {"too_little_memory", "tune again here, or pass --oversubscribe to try"},
    {"too_many_chunks", "use fewer --partitions"},
    {"unknown_baseline", "give --baseline one of those"},
    {"unknown_input_shape", "give them with --input-shape, such as 224,224,3"},
    {"unknown_input_shapes", "give them with --input-shape, such as NAME=100,8:OTHER=20"},
    {"unknown_loss", "pass one of those to --loss"},
    {"unknown_optimizer", "pass one of those to --optimizer"},
    {"unknown_schedule", "pass --lr for a constant rate, and with it any --lr-schedule cosine, "
                         "cosine_restarts, exponential, inverse_time, polynomial or piecewise"},
    {"unknown_version", "correct --hpf-version, or leave it out"},
    {"unmeasured_plan", "benchmark that plan with hpf-run --plan"},
    {"unscaled_bytes", "give --scale to divide them by 255, as is usual for pixels, or --no-scale "
                       "to keep them, as Keras does"},
    {"unsupported_layers",
     "in Python, hpf.export(model, \"model.hpf\") traces a model's own code into a file for this "
     "command, and hpf.load_weights reads the result back. Or --replace NAME=SPEC puts a layer "
     "from "
     "docs/layers.md in the place of a layer or class, as in --replace 'Lambda=Rescaling(1/255)'"},
    {"work_kept",
     "go on from there with --checkpoint and --resume, or start from it with --weights"},
};

const char *advice_for(const char *code)
{
    for (int i = 0; i < COUNT_OF(table); i++)
        if (text_equal(code, table[i].code))
            return table[i].words;
    return NULL;
}

struct progress advice_progress(void)
{
    return (struct progress){.stream = stderr,
                             .columns = progress_columns(stderr),
                             .listener = getenv("HPF_EVENTS"),
                             .advice = advice_for};
}
