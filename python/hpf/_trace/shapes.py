"""Functions that give the same values another shape or order, or fill a shape with them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .elements import aligned, cast, joint_shape
from .tensor import (
    MAX_RANK,
    Batch,
    Node,
    Shape,
    Tensor,
    Traced,
    axes_of,
    batch_axis,
    constant,
    elements,
    held,
    lift,
    make,
    refuse,
    refuse_mixing,
    reshaped,
    sample_axis,
    sample_shape,
    sizes,
    traces,
)


def viewed(x: Traced, shape: Sequence[Any]) -> Tensor:
    return Traced(x.node, shape, x.kind)


def replaced(shape: Sequence[Any], axis: int, *others: Any) -> list[Any]:
    return [*shape[:axis], *others, *shape[axis + 1 :]]


def before_batch(shape: Sequence[Any]) -> int | None:
    axis = batch_axis(shape)
    return None if axis is None else elements(shape[:axis])


@traces()
def shape(x: Tensor, out_type: Any = None) -> Shape:
    return lift(x).shape


@traces()
def size(x: Tensor, out_type: Any = None) -> Any:
    return math.prod(lift(x).shape)


@traces("rank")
def ndim(x: Tensor) -> int:
    return lift(x).ndim


@traces()
def reshape(x: Tensor, new: Any) -> Tensor:
    x, new = lift(x), sizes(new)
    if -1 in new:
        rest = elements(x.shape) // -elements(new)
        opens_batch = batch_axis(x.shape) is not None and batch_axis(new) is None
        new[new.index(-1)] = Batch(rest) if opens_batch else rest
    if elements(new) != elements(x.shape) or before_batch(new) != before_batch(x.shape):
        refuse(
            f"it reshapes {tuple(x.shape)} to {tuple(new)}, which does not keep the samples apart; "
            "give the batch's size as -1, or take it from a tensor's shape"
        )
    return viewed(x, new)


@traces()
def ravel(x: Tensor) -> Tensor:
    return reshape(x, [-1])


@traces()
def expand_dims(x: Tensor, axis: Any) -> Tensor:
    x = lift(x)
    new = list(x.shape)
    for place in sorted(axes_of(axis, len(new) + len(sizes(axis)))):
        new.insert(place, 1)
    return viewed(x, new)


@traces()
def squeeze(x: Tensor, axis: Any = None) -> Tensor:
    x = lift(x)
    axes = axes_of(axis or None if isinstance(axis, list) else axis, x.ndim)
    return viewed(x, [size for a, size in enumerate(x.shape) if size != 1 or a not in axes])


def permuted(node: Node, given: Sequence[int], order: Sequence[int]) -> Node:
    """Seen in the `given` shape. With too many axes, those that stay together move as one."""
    moving = [axis for axis in order if given[axis] != 1]
    if moving == sorted(moving):
        return node
    if node.op == "constant":
        return constant(node.payload.reshape(given).transpose(order))
    if len(given) > MAX_RANK:
        runs: list[list[int]] = []
        for axis in moving:
            if not runs or sorted(moving).index(axis) != sorted(moving).index(runs[-1][-1]) + 1:
                runs.append([])
            runs[-1].append(axis)
        given = [math.prod(given[axis] for axis in run) for run in sorted(runs)]
        order = [sorted(runs).index(run) for run in runs]
    result = [given[axis] for axis in order]
    return make("permute", [reshaped(node, given)], result, {"order": list(order)})


@traces()
def transpose(x: Tensor, axes: Any = None, conjugate: bool = False) -> Tensor:
    x = lift(x)
    order = axes_of(axes, x.ndim)[:: -1 if axes is None else 1]
    own = [sample_axis(x.shape, axis) for axis in order if x.shape[axis] != Batch()]
    node = permuted(x.node, sample_shape(x.shape), own)
    return Traced(node, [x.shape[axis] for axis in order], x.kind)


@traces()
def swapaxes(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(lift(x).ndim))
    order[first], order[second] = order[second], order[first]
    return transpose(x, order)


@traces()
def matrix_transpose(x: Tensor) -> Tensor:
    return swapaxes(x, -1, -2)


@traces()
def moveaxis(x: Tensor, source: Any, destination: Any) -> Tensor:
    rank = lift(x).ndim
    order = [axis for axis in range(rank) if axis not in axes_of(source, rank)]
    for place, axis in sorted(zip(axes_of(destination, rank), axes_of(source, rank))):
        order.insert(place, axis)
    return transpose(x, order)


def along(x: Traced, axis: int, doing: str) -> tuple[Node, int]:
    """Its node, and that axis within it."""
    if isinstance(x.shape[axis], Batch):
        refuse_mixing(doing)
    if len(sample_shape(x.shape)) <= MAX_RANK:
        return held(x), sample_axis(x.shape, axis)
    parts = elements(x.shape[:axis]), x.shape[axis], elements(x.shape[axis + 1 :])
    return reshaped(x.node, parts), 1


@traces()
def broadcast_to(x: Tensor, wanted: Any) -> Tensor:
    x = lift(x)
    wanted = joint_shape([x.shape, sizes(wanted)])
    if elements(wanted) == elements(x.shape):
        return viewed(x, wanted)
    node, own = aligned(x, wanted), sample_shape(wanted)
    if node.op == "constant":
        return Traced(constant(np.broadcast_to(node.payload, own)), wanted, x.kind)
    return Traced(make("broadcast", [node], own, {"shape": own}), wanted, x.kind)


def repeated(x: Traced, axis: int, times: Any, each_value: bool) -> Tensor:
    """Either each value or the whole axis."""
    length = x.shape[axis]
    if times == 1:
        return x
    pair = [length, times] if each_value else [times, length]
    if isinstance(pair[1], Batch) and pair[0] != 1:
        refuse_mixing("repeats values")
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    if len(sample_shape(x.shape)) >= MAX_RANK and batch_axis(inner) is None:
        inner = Shape([elements(inner)])
    apart = viewed(x, [*outer, *([length, 1] if each_value else [1, length]), *inner])
    return viewed(
        broadcast_to(apart, [*outer, *pair, *inner]), replaced(x.shape, axis, length * times)
    )


@traces()
def tile(x: Tensor, repeats: Any) -> Tensor:
    x, repeats = lift(x), sizes(repeats)
    x = viewed(x, [1] * (len(repeats) - x.ndim) + list(x.shape))
    for axis, times in enumerate([1] * (x.ndim - len(repeats)) + repeats):
        x = repeated(x, axis, times, each_value=False)
    return x


@traces("fill")
def full(wanted: Any, value: Tensor, dtype: Any = None) -> Tensor:
    result = broadcast_to(value, wanted)
    return result if dtype is None else cast(result, dtype)


@traces()
def full_like(x: Tensor, value: Tensor, dtype: Any = None) -> Tensor:
    return full(lift(x).shape, value, dtype or lift(x).kind)


def filling(value: float, like: bool) -> Callable[..., Tensor]:
    if like:
        return lambda x, dtype=None: full_like(x, value, dtype)
    return lambda wanted, dtype=None: full(wanted, value, dtype)


for name, filled in (("zeros", 0.0), ("ones", 1.0)):
    traces(name)(filling(filled, like=False))
    traces(f"{name}_like")(filling(filled, like=True))
