"""What a caller of hpf.fit can do about an error, a warning or a note, by its code.

cli/advice.c has the commands' words for the same codes. A code that is missing here gets no advice.
"""

LOWER_RATE = "compile the model with a lower learning rate, or check the data's range"

ADVICE = {
    "batch_too_small": "raise batch_size",
    "bytes_divided": 'run_options=["--no-scale"] keeps them',
    "clips_twice": "give the optimizer one of clipvalue, clipnorm and global_clipnorm",
    "diverged": LOWER_RATE,
    "diverged_after_checkpoint": LOWER_RATE,
    "few_norm_groups": "raise batch_size, or lower norm_group",
    "groups_faster": "norm_group=16 asks for them",
    "has_bf16": "the dtype policy mixed_bfloat16 asks for them",
    "has_checkpoints": "pass resume=True to go on from them, or name another folder as checkpoint",
    "has_validation_set": "leave out validation_split",
    "hold_out_less": "pass a smaller validation_split",
    "hold_out_more": "pass a larger validation_split",
    "more_than_here": "ask for fewer",
    "needs_norm_group": "norm_group=N allows that, and changes what is learned",
    "not_one_hot": "compile the model with the loss categorical_crossentropy",
    "other_input_shape": "use data that fits",
    "other_run": "use the same settings, or name another folder as checkpoint",
    "past_the_end": "epochs is a total, so raise it",
    "pins_exceed_cores": "ask for fewer partitions, replicas or splits",
    "reused_costs": 'tune_options=["--reprofile"] measures them again',
    "spoiled_costs": 'on idle cores, tune_options=["--reprofile"] measures them again',
    "strategy_data": 'leave out partitions, or pass strategy="hybrid"',
    "strategy_model": 'leave out replicas, or pass strategy="hybrid"',
    "too_large_for_rank": "run on more nodes or pass more splits, or make that layer smaller",
    "too_many_chunks": "pass fewer partitions",
    "unknown_input_shape": "give the model an Input of known shape",
    "unknown_input_shapes": "give the model Inputs of known shapes",
    "unknown_loss": "compile the model with one of those",
    "unknown_optimizer": "compile the model with one of those",
    "unknown_schedule": "compile the model with a constant rate, or one of Keras's own schedules",
    "unscaled_bytes": 'pass run_options=["--scale"] to divide them by 255, or ["--no-scale"]',
    "unsupported_layers": 'tune_options=["--replace", "NAME=SPEC"] names a layer to stand in',
}


def advised(message: str, code: str) -> str:
    return f"{message}; {ADVICE[code]}" if code in ADVICE else message
