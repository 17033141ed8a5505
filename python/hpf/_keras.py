"""What hpf needs of a model, from Keras 3 or Keras 2. Neither is imported."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from ._commands import InputError
from ._data import arrange


def is_keras_2(model: Any) -> bool:
    return hasattr(model, "_is_graph_network")


def build(model: Any, x: Any) -> None:
    """A Sequential model without an Input gets its shapes from the data, as in Keras's fit."""
    if not hasattr(model, "load_weights"):
        raise InputError(f"the model must be a Keras model, not {type(model).__name__}")
    is_sequential = any(base.__name__ == "Sequential" for base in type(model).__mro__)
    if is_sequential and not model.built:
        if x is None:
            raise InputError("the model has no input shape; begin it with keras.Input(shape)")
        model.build((None, *arrange(x, ["x"], "x")[0].shape[1:]))
    if not getattr(model, "inputs", None):
        raise InputError(
            "a subclassed model is Python code, which hpf does not run; pass "
            "keras.Model(inputs, model.call(inputs)), with inputs = keras.Input(shape)"
        )


def port_names(model: Any, side: str) -> list[str]:
    """The keys that a dict of data has for the "input" or "output" side, in the model's order."""
    tensors = getattr(model, f"{side}s")
    structure = getattr(model, side, None)
    if isinstance(structure, Mapping):
        return sorted(structure)
    names = getattr(model, f"{side}_names", None) or [tensor.name for tensor in tensors]
    return [str(name) for name in names]


def input_shapes(model: Any, arrays: list[Any]) -> str | None:
    """The value for --input-shape, if the model leaves any dimension open."""
    if all(size is not None for tensor in model.inputs for size in tuple(tensor.shape)[1:]):
        return None
    shapes = []
    for tensor, array in zip(model.inputs, arrays):
        # What the model fixes stays, so that data of another shape is refused as such.
        sizes = zip(tuple(tensor.shape)[1:], chain(array.shape[1:], repeat(1)))
        shapes.append(",".join(str(fixed or found) for fixed, found in sizes))
    return ":".join(shapes)


def save(model: Any, folder: Path) -> Path:
    """With the weights and the compile settings."""
    optimizer = getattr(model, "optimizer", None)
    steps = getattr(optimizer, "iterations", None)
    if steps is not None and int(steps.numpy()) > 0:
        warnings.warn("hpf starts the optimizer's state and schedule afresh", stacklevel=3)
    path = folder / ("model.h5" if is_keras_2(model) else "model.keras")
    # Saving makes Keras 2 settle what "accuracy" means as if the labels were one-hot, which would
    # spoil the model's later evaluations. So that is undone.
    parts = [model.compiled_loss, model.compiled_metrics] if is_keras_2(model) else []
    states = [(vars(part), dict(vars(part))) for part in parts if part is not None]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*HDF5 file.*")
            model.save(str(path))
    finally:
        for state, before in states:
            state.clear()
            state.update(before)
    return path


def weights_path(model: Any, folder: Path) -> Path:
    return folder / ("trained.h5" if is_keras_2(model) else "trained.weights.h5")


def load(model: Any, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Skipping variable loading for optimizer")
        model.load_weights(str(path))
