"""The model's inputs among the data, in the order, shapes and dtypes that Keras would give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import _live, _nested
from ._commands import InputError

EXAMPLE_SAMPLES = 4


def port_names(model: Any, side: str) -> list[str]:
    """The keys that a dict of data has for the "input" or "output" side, in the model's order."""
    tensors = getattr(model, f"{side}s", None) or ()
    structure = getattr(model, side, None) if tensors else None
    if isinstance(structure, Mapping) and len(structure) == len(tensors):
        return sorted(structure)
    names = getattr(model, f"{side}_names", None) or [tensor.name for tensor in tensors]
    return [str(name) for name in names]


def arrange(value: Any, names: Sequence[str], role: str) -> list[Any]:
    """An array for each name, from a dict, a list, or the only one."""
    if isinstance(value, Mapping) and all(name in value for name in names):
        value = [value[name] for name in names]
    elif isinstance(value, Mapping) and len(_nested.flatten(value)) == len(value):
        missing = [name for name in names if name not in value]
        raise InputError(f"{role} lacks the keys {missing}, and has {list(value)}")
    leaves = _nested.flatten(value)
    if len(leaves) != len(names) or any(leaf is None for leaf in leaves):
        raise InputError(f"{role} must have an array for each of {list(names)}")
    return list(map(_live.to_array, leaves))


def conformed(array: Any, tensor: Any, name: str, free: bool) -> Any:
    """Keras adds or drops a last axis of one, and casts. `free` allows any sizes."""
    wanted, kind = tuple(tensor.shape)[1:], _live.dtype_name(tensor)
    if array.ndim == len(wanted) + 2 and array.shape[-1] == 1:
        array = array[..., 0]
    elif array.ndim == len(wanted) and wanted[-1] == 1:
        array = array[..., None]
    own = array.shape[1:]
    if len(own) != len(wanted) or not (free or all(b in (None, a) for a, b in zip(own, wanted))):
        raise InputError(f"the input '{name}' takes samples of shape {wanted}, and x has {own}")
    if (array.dtype.kind in "OSU") != (kind == "string"):
        raise InputError(f"the input '{name}' takes {kind} values, and x has {array.dtype}")
    whole = "int" in kind and array.dtype.kind == "f" or kind == "bool"
    return array.astype(kind) if whole else array


class Inputs:
    """`x` is an example, or None."""

    def __init__(self, model: Any, x: Any, shapes: str = "") -> None:
        self.tensors = getattr(model, "inputs", None) or []
        self.shapes = shapes  # as --input-shape has them
        if not self.tensors and x is None:
            raise InputError(
                "the model has no input shape; begin it with keras.Input(shape), or pass arrays"
            )
        self.structure = x
        self.names = [f"input_{port}" for port in range(len(_nested.flatten(x)))]
        if self.tensors:
            self.names = port_names(model, "input")
            own = getattr(model, "input", None)
            self.structure = (
                own
                if len(_nested.flatten(own)) == len(self.tensors) and own is not None
                else self.tensors
            )
        self.sample = [
            array[:EXAMPLE_SAMPLES] for array in (self.made_up() if x is None else self.arrays(x))
        ]

    def arrays(self, x: Any) -> list[Any]:
        if not self.tensors:
            return arrange(_nested.flatten(x), self.names, "x")
        arrays = arrange(x, self.names, "x")
        return [
            conformed(*each, bool(self.shapes)) for each in zip(arrays, self.tensors, self.names)
        ]

    def typed(self, arrays: Sequence[Any]) -> list[Any]:
        """For Keras. hpf takes them as they are stored, and converts as it reads."""
        if not self.tensors:
            return list(arrays)
        kinds = [_live.dtype_name(x).replace("bfloat16", "float32") for x in self.tensors]
        return [
            array if kind == "string" else array.astype(kind) for array, kind in zip(arrays, kinds)
        ]

    def packed(self, tensors: Sequence[Any]) -> Any:
        return _nested.arranged(self.structure, iter(tensors))

    def given_shapes(self) -> dict[int, list[int]]:
        found, port = {}, 0
        for item in self.shapes.replace(";", ":").split(":"):
            name, _, sizes = item.rpartition("=")
            try:
                port = self.names.index(name.strip()) if name else port
                found[port] = [
                    int(size) for size in sizes.strip(" ()[]").replace("x", ",").split(",") if size
                ]
            except ValueError:
                raise InputError(
                    f"'{item}' is no shape for one of the inputs {self.names}"
                ) from None
            port += 1
        return found

    def made_up(self) -> list[Any]:
        """Samples that any model takes."""
        import numpy as np

        random, given, arrays = np.random.default_rng(0), self.given_shapes(), []
        for port, tensor in enumerate(self.tensors):
            shape = given.get(port) or tuple(tensor.shape)[1:]
            if None in shape or _live.dtype_name(tensor) == "string":
                raise InputError(
                    f"the input '{self.names[port]}' has the shape {tuple(shape)} and the dtype "
                    f"{_live.dtype_name(tensor)}; without arrays, it needs numbers of a known shape"
                )
            arrays.append(random.integers(2, size=(EXAMPLE_SAMPLES, *shape)))
        return self.typed(arrays)
