"""Tensors that record what is done to them.

The user's code sees whole batches, and hpf's ops see one sample. So a traced tensor has the shape
that the code expects, in which at most one axis is a multiple of the batch, and a node that holds
one sample's part of it:

    (Batch(1), 7, 8)      (7, 8)
    (3, Batch(4), 16)     (3, 4, 16)     four windows of each sample, folded into the batch
    (7, 8)                (7, 8)         the same for all samples, such as a weight

A node may hold those values in any shape, so a reshape costs nothing until an op needs it.
"""

from __future__ import annotations

import json
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from .. import _live

MAX_RANK = 5
Tensor = Any  # a Traced, or whatever `lift` takes
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Untraceable(Exception):
    """No TypeError or ValueError, which TensorFlow would answer by trying something else."""


def refuse(reason: str) -> NoReturn:
    current().reason = reason  # Keras raises another exception in its place
    raise Untraceable(reason)


def refuse_mixing(what: str) -> NoReturn:
    refuse(f"it {what} along the batch's axis, across which hpf can only sum or average")


def traces(names: str = "") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function stand for those of its name, and for further `names`.

    A name that begins with "tf." is TensorFlow's alone. Parameters without a default are filled by
    position, and the others by name.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys([function.__name__.rstrip("_"), *names.split()], function))
        return function

    return register


@dataclass(frozen=True)
class Batch:
    """A multiple of the number of samples. calls.py gives it its arithmetic."""

    factor: int = 1
    __array_ufunc__ = None

    def __repr__(self) -> str:
        return "batch" if self.factor == 1 else f"{self.factor}*batch"

    def __tf_tensor__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the batch's size is not known while the model is traced")

    __index__ = __int__ = __float__ = __tf_tensor__


class Shape(tuple[Any, ...]):
    """Also what TensorFlow's code expects of a TensorShape."""

    rank = ndims = property(len)

    def as_list(self) -> list[int | None]:
        return [None if isinstance(size, Batch) else size for size in self]

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Shape(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Shape:
        return Shape([*self, *other])

    def __radd__(self, other: Any) -> Shape:
        return Shape([*other, *self])


@dataclass(eq=False)
class Node:
    """One of hpf's ops, or "layer" for a built-in layer, and "result" for one of its results."""

    op: str
    inputs: list[Node]
    shape: tuple[int, ...]
    settings: dict[str, Any]
    layer: tuple[str, str]  # the path and the class of the one whose code made it
    variables: tuple[Any, ...] = ()
    payload: Any = None  # a constant's array, an input's tensor, or a built-in layer's call
    pooled: bool = False  # it depends on a sum over the batch
    unbatched: bool = False  # a layer's call or a table's lookup that Keras makes once for a batch


class Traced:
    """calls.py gives it its operators and methods."""

    __array_ufunc__ = None
    __hash__ = object.__hash__
    op = SimpleNamespace(type="")  # in which Keras 2's losses look for logits

    def __init__(self, node: Node, shape: Iterable[Any], kind: str) -> None:
        self.node = node
        self.shape = Shape(shape)
        self.kind = kind  # the name of its dtype
        # How Keras would compute it from the data alone: the number of an input, or a Call.
        self.recipe: Any = None
        if sum(isinstance(size, Batch) for size in self.shape) > 1:
            refuse("it pairs each sample with the others of the batch, which hpf keeps apart")

    def __repr__(self) -> str:
        return f"<tensor of shape {tuple(self.shape)}>"

    @property
    def dtype(self) -> Any:
        return current().dtype(self.kind)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def get_shape(self) -> Shape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """All sizes are known already."""

    def __tf_tensor__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a tensor has no values while the model is traced, so NumPy cannot take it")

    __array__ = __tf_tensor__

    def __bool__(self) -> NoReturn:
        refuse("it branches on a tensor's value; `where` chooses between values without that")

    def numpy(self) -> NoReturn:
        refuse("it takes a tensor's values into Python")

    item = tolist = __float__ = numpy


@dataclass
class Call:
    """The result at `place` among those of a function."""

    function: Any
    arguments: Sequence[Any]
    keywords: dict[str, Any]
    place: int


@dataclass
class Recording:
    """What one thread has traced of a model. Equal nodes are made only once."""

    model: Any
    layers: list[tuple[str, str]] = field(default_factory=list)  # whose calls are under way
    nodes: dict[Any, Node] = field(default_factory=dict)
    draws: int = 0  # so far in this pass
    lookups: list[int] = field(default_factory=list)  # likewise, the ids of their tables
    reason: str = ""  # for the latest refusal
    dtypes: dict[str, Any] = field(default_factory=dict)

    def dtype(self, kind: str) -> Any:
        if kind not in self.dtypes:
            self.dtypes[kind] = _live.native_dtype(self.model, kind)
        return self.dtypes[kind]


class Local(threading.local):
    recording: Any = None


local = Local()


def current() -> Any:
    return local.recording


def make(
    op: str,
    inputs: Sequence[Node],
    shape: Iterable[int],
    settings: dict[str, Any] | None = None,
    *,
    variables: tuple[Any, ...] = (),
    payload: Any = None,
    tag: Any = None,
) -> Node:
    """`tag` tells apart nodes that differ only in their payload or their random draws."""
    recording, shape = current(), tuple(map(int, shape))
    if len(shape) > MAX_RANK or 0 in shape:
        refuse(f"a sample has the shape {shape}, and may have {MAX_RANK} axes, none of them empty")
    key = (op, *map(id, [*inputs, *variables]), shape, json.dumps(settings), tag)
    if key not in recording.nodes:
        pooled = op == "batch_sum" or any(each.pooled for each in inputs)
        layer = recording.layers[-1]
        node = Node(op, list(inputs), shape, settings or {}, layer, variables, payload, pooled)
        recording.nodes[key] = node
    found: Node = recording.nodes[key]
    return found


def constant(values: Any) -> Node:
    array = np.array(values, np.float32, order="C")
    return make("constant", [], array.shape, payload=array, tag=array.tobytes())


def parameter(variable: Any, shape: Iterable[int]) -> Node:
    shape = tuple(map(int, shape))
    return make("parameter", [], shape, {"shape": shape}, variables=(variable,))


def without_ones(shape: Iterable[int]) -> list[int]:
    return [size for size in shape if size != 1]


def reshaped(node: Node, shape: Iterable[int]) -> Node:
    shape = tuple(map(int, shape))
    if node.op == "reshape" and node.shape != shape:
        node = node.inputs[0]
    if node.shape == shape:
        return node
    if node.op == "constant":
        return constant(node.payload.reshape(shape))
    if node.op == "parameter" and without_ones(shape) == without_ones(node.shape):
        return parameter(node.variables[0], shape)
    return make("reshape", [node], shape, {"shape": shape})


def own_size(size: Any) -> int:
    """One sample's part of an axis."""
    return int(size.factor if isinstance(size, Batch) else size)


def sample_shape(shape: Iterable[Any]) -> tuple[int, ...]:
    return tuple(own_size(size) for size in shape if size != Batch())


def sample_axis(shape: Sequence[Any], axis: int) -> int:
    return len(sample_shape(shape[:axis]))


def batch_axis(shape: Sequence[Any]) -> int | None:
    return next((axis for axis, size in enumerate(shape) if isinstance(size, Batch)), None)


def held(x: Traced) -> Node:
    """Its node, in the shape of one sample."""
    return reshaped(x.node, sample_shape(x.shape))


def elements(shape: Iterable[Any]) -> int:
    return math.prod(map(own_size, shape))


def is_variable(value: Any) -> bool:
    return hasattr(value, "assign") and hasattr(value, "trainable")


def is_traced(value: Any) -> bool:
    """Whether anything within it cannot be computed right away."""
    if isinstance(value, (list, tuple)):
        return any(map(is_traced, value))
    if isinstance(value, dict):
        return any(map(is_traced, value.values()))
    return isinstance(value, (Traced, Batch)) or is_variable(value)


def known(value: Any, role: str = "an argument") -> Any:
    """As an array, or as Python's own numbers with `.tolist()`."""
    if is_traced(value):
        refuse(f"{role} that must be known beforehand depends on the data or on a weight")
    if isinstance(value, (list, tuple)):
        return np.array([known(item) for item in value])
    return _live.to_array(value)


def number(value: Any) -> float | None:
    """If it is one known number."""
    if is_traced(value):
        return None
    array = known(value)
    return float(array) if array.ndim == 0 else None


def whole(value: Any) -> int:
    return int(known(value, "a size or an axis").item())


def sizes(value: Any) -> list[Any]:
    """Whole numbers and multiples of the batch, from a shape in any form. None stands for -1."""
    if not isinstance(value, (list, tuple)):
        value = [value] if isinstance(value, Batch) else known(value, "a shape").ravel()
    return [
        -1 if size is None else size if isinstance(size, Batch) else whole(size) for size in value
    ]


def axis_of(axis: Any, rank: int) -> int:
    given = whole(axis)
    if not -rank <= given < max(rank, 1):
        refuse(f"there is no axis {given} among {rank}")
    return given % max(rank, 1)


def axes_of(axis: Any, rank: int) -> list[int]:
    """None stands for all."""
    return list(range(rank)) if axis is None else [axis_of(each, rank) for each in sizes(axis)]


def kind_of(dtype: Any) -> str:
    if isinstance(dtype, type):
        return {int: "int32", float: "float32"}.get(dtype) or np.dtype(dtype).name
    return str(getattr(dtype, "name", dtype)).rpartition(".")[2]


def batch_size() -> Node:
    return make("batch_size", [], ())


def lift(value: Any) -> Traced:
    if isinstance(value, Traced):
        if value.kind == "string":
            refuse("it computes with strings that depend on a weight")
        return value
    if isinstance(value, Batch):
        count = Traced(batch_size(), (), "int32")
        lifted: Traced = operator.mul(count, value.factor)
    elif is_variable(value):
        lifted = Traced(parameter(value, value.shape), map(int, value.shape), kind_of(value.dtype))
    elif is_traced(value):
        lifted = FUNCTIONS["stack"](list(value))
    else:
        array = known(value)
        kind = {"b": "bool", "i": "int32", "u": "int32"}.get(array.dtype.kind, "float32")
        lifted = Traced(constant(array), array.shape, kind)
    return lifted
