"""A live model as hpf will run it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import _eager, _hpf_file, _live, _optimizer, _weights
from .._inputs import Inputs
from .._stand_ins import OPTIMIZER_OPTIONS, StandIns
from . import ports
from .built_in import plain
from .layers import ModelRecording
from .lowering import layer_classes, lower
from .tracing import trace_model


class Described:
    """Ports number its inputs, and its outputs. hpf-tune plans for it with `tune_words`, and with
    `tune_options`, which are those of the user's that are not yet applied."""

    def __init__(
        self, model: Any, example: Any, folder: Path, stand_ins: StandIns, use: str
    ) -> None:
        self.model, self.example, self.folder, self.use = model, example, folder, use
        self.stand_ins, self.tune_options = stand_ins, stand_ins.other_words
        self.path = folder / "model.hpf"
        self.tune_words = ["--cache", str(self.path)]
        trains = use == "fit" and not stand_ins.values("optimizer")
        self.optimizer = _live.optimizer(model) if trains else None
        follows_rate = self.optimizer is not None and not stand_ins.values("lr", "lr-schedule")
        self.schedule = _optimizer.own_schedule(self.optimizer) if follows_rate else None
        self.rates: Any = None  # of that schedule
        # Otherwise each output gets the loss that the user names, or one that suits it.
        self.follows_compile = use == "predict" or (
            _live.is_compiled(model) and not stand_ins.values("loss")
        )

        self.inputs = Inputs(model, example[0], "".join(stand_ins.values("input-shape")[-1:]))
        _eager.build(model, self.inputs)
        sample = self.inputs.typed(self.inputs.sample)
        recording = ModelRecording(
            model, classes=layer_classes(), replaced=stand_ins.layers, example=sample
        )
        with_compiled = self.follows_compile and _live.compiled_loss(model) is not None
        # A training's graph has one shape for each tensor, so it cannot do without its crops.
        idle = [] if stand_ins.layers else _eager.idle_crops(model, self.inputs)
        recording.skipped_crops = [] if use == "fit" else idle
        self.validates_in_keras = bool(idle) and self.follows_compile
        self.trace = trace_model(recording, self.inputs, use, example, with_compiled)
        self.loss_names = {each.port: each.name for each in self.trace.compiled}
        names = ["loss"] * (use != "predict") + [*OPTIMIZER_OPTIONS] * (use == "fit")
        self.lowered = lower(
            self.trace, self.compile_settings(), stand_ins.words(names), self.optimizer, folder
        )
        # The commands see the policies of built-in layers alone.
        if any(part.dtype_policy.name == "mixed_bfloat16" for part in _live.parts(model)):
            self.lowered.header["precision"] = "bf16"
        self.write(self.path, None)

    @property
    def preprocesses(self) -> bool:
        return self.trace.preprocesses

    def compile_settings(self) -> dict[str, Any]:
        """As in a Keras file."""
        numbers, native = range(len(self.trace.outputs)), self.trace.native
        settings: dict[str, Any] = {}
        if self.follows_compile:
            weights = {each.port: each.weight for each in self.trace.compiled}
            settings["loss"] = list(map(native.get, numbers))
            settings["loss_weights"] = [float(weights[n]) if n in native else None for n in numbers]
            settings["metrics"] = (
                _live.metric_names(self.model) if len(native) == len(numbers) == 1 else []
            )
        elif _live.compiled_loss(self.model) is not None:
            settings["loss_weights"] = plain(_live.loss_arguments(self.model)[1], self.model)
        if self.optimizer is not None:
            settings["optimizer"] = plain(
                _optimizer.saved_form(self.model, self.schedule), self.model
            )
        elif self.use != "fit":
            settings["optimizer"] = "sgd"
        return settings

    def plan_steps(self, count: int) -> None:
        """Before tuning: a schedule of the user's own becomes a table for so many further steps."""
        if self.schedule is not None:
            first = _optimizer.iterations(self.optimizer)
            self.rates = _optimizer.rates(self.model, self.schedule, first, count)
            table = {"schedule": "table", "table_from": first, "table_steps": count}
            self.lowered.header["optimizer"].update(table)
            self.write(self.path, None)

    def write(self, path: str | os.PathLike[str], steps: int | None) -> None:
        """Without values if `steps` is None, which is enough for a plan."""
        header = {**self.lowered.header, "values": steps is not None, "steps": steps or 0}
        arrays = [self.lowered.constants, *([] if self.rates is None else [self.rates])]
        values = _weights.values(header, self.lowered.variables, self.optimizer)
        parts = (arrays,) if steps is None else (arrays, values)
        _hpf_file.write(path, header, (array for part in parts for array in part))

    def write_values(self, path: str | os.PathLike[str]) -> None:
        """The model's weights and its optimizer's state, as a file that the ranks load."""
        settings = self.lowered.header["optimizer"]
        shares = self.optimizer is not None and _optimizer.shares_state(self.optimizer, settings)
        self.write(path, _optimizer.iterations(self.optimizer) if shares else 0)

    def read_values(self, path: str | os.PathLike[str]) -> None:
        with _live.flags_as_in_fit(self.model):
            _weights.read(self.model, path, self.lowered.variables, self.optimizer)

    def by_port(self, value: Any, role: str) -> list[Any]:
        if self.follows_compile:
            return ports.by_loss(self.trace, value, role, self.example[1])
        return ports.by_name(self.trace, value, role)

    def arrays(
        self, x: Any, y: Any = None, sample_weight: Any = None
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """Inputs, targets and sample weights by port, with None where an output has none."""
        targets, weights = self.by_port(y, "y"), self.by_port(sample_weight, "sample_weight")
        ports.check_targets(self.trace, targets, weights)
        return ports.input_arrays(self.trace, self.inputs, self.inputs.arrays(x)), targets, weights

    def outputs(self, arrays: Sequence[Any]) -> Any:
        """Predictions by port, in the structure, shapes and dtypes that the model gives."""
        return ports.output_structure(self.trace, arrays)
