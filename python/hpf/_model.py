"""Describes a live model as a .hpf file."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _live, _optimizer
from ._commands import InputError
from ._stand_ins import StandIns

if TYPE_CHECKING:
    from ._trace.described import Described

# What a subclass or an assignment could put in the place of Keras's own, for each use.
SCORING = ("test_step", "compute_loss", "losses")
TRAINING = ("train_step", "make_train_function", "compute_loss_and_updates")
METHODS = {
    "fit": (*TRAINING, "trainable_weights", "trainable_variables", *SCORING),
    "evaluate": SCORING,
    "predict": ("predict_step",),
}


def refuse_own_steps(model: Any, stand_ins: StandIns, use: str) -> None:
    findings = list(_live.own_methods(model, METHODS[use], "the model"))
    if use == "fit" and _live.optimizer(model) is not None and not stand_ins.values("optimizer"):
        findings += _optimizer.own_code(model)
    if findings:
        raise InputError("\n  ".join(["hpf cannot trace this:", *dict.fromkeys(findings)]))


def refuse_float64(model: Any, stand_ins: StandIns) -> None:
    """Keras 2 also lists inputs and metrics among the layers, and their dtypes are no policies."""
    wide = [
        part.name
        for part in _live.parts(model)
        if part.compute_dtype == "float64"
        and type(part).__name__ != "InputLayer"
        and not hasattr(part, "update_state")
    ]
    if wide and not any(word.startswith("--pre") for word in stand_ins.other_words):
        raise InputError(
            f"'{wide[-1]}' has the dtype float64, and hpf computes in float32; "
            'tune_options=["--precision", "float32"] accepts that'
        )


def describe(
    model: Any, example: Any, folder: Path, tune_options: Sequence[str] = (), use: str = "fit"
) -> Described:
    """Builds the model if need be, and raises InputError unless hpf computes what it does.

    `example` is a batch (x, y, sample_weight) of arrays, or None. `use` is "fit", "evaluate" or
    "predict".
    """
    from ._trace import check  # with NumPy, which comes with Keras and not with this package
    from ._trace.described import Described

    _live.require_model(model)
    stand_ins = StandIns(tune_options)
    refuse_own_steps(model, stand_ins, use)
    refuse_float64(model, stand_ins)
    with _live.flags_as_in_fit(model):
        example = (None, None, None) if example is None else tuple(example)
        described = Described(model, example, Path(folder), stand_ins, use)
        obstacles = check.refuse_differences(described)
    for text in described.lowered.warnings + obstacles:
        warnings.warn(text, stacklevel=3)
    return described
