"""From a live model to the commands, and back."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _live, _model, _nested, _weights
from ._commands import InputError


def export(
    model: Any,
    path: str | os.PathLike[str],
    x: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    steps: int | None = None,
    tune_options: Sequence[str] = (),
) -> None:
    """Write a model, with its own code traced, as a .hpf file for hpf-tune.

    The file has the weights, the losses, and the optimizer with its state. `x`, `y` and
    `sample_weight` are a few samples as arrays. Give `x` if the model does not state the shapes of
    its inputs, and `y` if a loss of your own takes targets of another shape than the output's. A
    rate schedule of your own is stored for the next `steps` steps.
    """
    if not os.fspath(path).endswith(".hpf"):
        raise InputError(f"the name {os.fspath(path)!r} must end in .hpf")
    with tempfile.TemporaryDirectory(prefix=".hpf-", dir=Path(path).absolute().parent) as folder:
        example = _nested.map_leaves(_live.to_array, (x, y, sample_weight))
        described = _model.describe(model, example, Path(folder), tune_options)
        if described.preprocesses:
            names = [
                node.layer[0]
                for node in described.trace.ports
                if node not in described.trace.inputs
            ]
            raise InputError(
                f"the commands cannot run the preprocessing in {names}; apply it to the data, and "
                "export the model that follows it"
            )
        if described.schedule is not None and not steps:
            raise InputError(
                "the rate schedule is your own, so pass the number of steps to train as steps"
            )
        described.plan_steps(steps or 0)
        described.write_values(described.path)
        os.replace(described.path, path)


def load_weights(model: Any, path: str | os.PathLike[str]) -> None:
    """Load what `hpf-run --save` wrote into the model that was exported, or one built like it.

    If the model is compiled with the same kind of optimizer, that gets the saved state.
    """
    _live.require_model(model)
    if not os.fspath(path).endswith(".hpf"):
        model.load_weights(os.fspath(path))
        return
    with _live.flags_as_in_fit(model):
        _weights.read(model, path, None, _live.optimizer(model))
