"""Functions that pick, cut or join values along an axis."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .elements import joint_kind, joint_shape
from .shapes import (
    along,
    broadcast_to,
    expand_dims,
    full,
    moveaxis,
    ravel,
    repeated,
    replaced,
    reshape,
    viewed,
)
from .tensor import (
    Batch,
    Node,
    Tensor,
    Traced,
    axes_of,
    axis_of,
    batch_axis,
    constant,
    current,
    elements,
    held,
    is_traced,
    known,
    lift,
    make,
    number,
    own_size,
    refuse,
    refuse_mixing,
    sample_axis,
    sizes,
    traces,
    whole,
)


def picked(x: Traced, axis: int, places: Sequence[int]) -> Tensor:
    """Known places along one axis."""
    places = [int(place) for place in places]
    if places == list(range(own_size(x.shape[axis]))) and not isinstance(x.shape[axis], Batch):
        return viewed(x, x.shape)
    node, own = along(x, axis, "picks values")
    result, strides = replaced(node.shape, own, len(places)), set(np.diff(places).tolist())
    if node.op == "constant":
        node = constant(node.payload.take(places, own))
    elif places and len(strides) <= 1 and 0 not in strides:
        settings = {"first": places[0], "count": len(places), "stride": max(strides, default=1)}
        node = make("slice", [node], result, {"axis": own, **settings})
    else:
        node = make("gather", [node, constant(places)], result, {"axis": own})
    return Traced(node, replaced(x.shape, axis, len(places)), x.kind)


def sliced(x: Traced, axis: int, key: slice) -> Tensor:
    if key.step in (None, 1) and key.start in (None, 0) and key.stop in (None, x.shape[axis]):
        return x
    if isinstance(x.shape[axis], Batch):
        refuse_mixing("slices")
    ends = [end if end is None else whole(end) for end in (key.start, key.stop, key.step)]
    return picked(x, axis, range(x.shape[axis])[slice(*ends)])


def looked_up(table: Traced, ids: Traced) -> Node:
    """Equal lookups stay apart, since TensorFlow keeps their gradients apart."""
    settings = {"vocabulary": table.shape[0], "width": elements(table.shape[1:])}
    rows, variables = [*ids.node.shape, settings["width"]], table.node.variables
    lookups = current().lookups
    lookups.append(id(variables[0]))
    count = lookups.count(lookups[-1])
    node = make("embedding", [ids.node], rows, settings, variables=variables, tag=count)
    node.unbatched = batch_axis(ids.shape) is None
    return node


@traces("gather embedding_lookup")
def take(x: Tensor, indices: Tensor, axis: Any = None, batch_dims: int = 0) -> Tensor:
    x = lift(x)
    x, axis = (ravel(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    if not is_traced(indices):
        indices = known(indices) % own_size(x.shape[axis])
    ids = lift(indices)
    result = replaced(x.shape, axis, *ids.shape[batch_dims:])
    is_table = x.node.op == "parameter" and x.shape == tuple(x.node.variables[0].shape)
    if is_table and axis == 0 and x.ndim + ids.ndim > 1:
        node = looked_up(x, ids)
    elif not is_traced(indices) and not batch_dims:
        node = picked(x, axis, indices.ravel()).node
    else:
        node, own = along(x, axis, "gathers")
        paired = sample_axis(x.shape, batch_dims)
        settings = {"axis": own, "paired_axes": paired}
        rows = replaced(node.shape, own, *held(ids).shape[paired:])
        node = make("gather", [node, held(ids)], rows, settings)
    return Traced(node, result, x.kind)


@traces("tf.gather tf.embedding_lookup")
def tf_gather(x: Tensor, indices: Tensor, axis: Any = None, batch_dims: int = 0) -> Tensor:
    batch_dims += lift(indices).ndim if batch_dims < 0 else 0
    return take(x, indices, batch_dims if axis is None else axis, batch_dims)


@traces()
def take_along_axis(x: Tensor, indices: Tensor, axis: Any = None) -> Tensor:
    x, ids = (ravel(x), indices) if axis is None else (moveaxis(x, axis, -1), indices)
    ids = lift(ids) if axis is None else moveaxis(ids, axis, -1)
    rows = joint_shape([x.shape[:-1], ids.shape[:-1]])
    x, ids = (broadcast_to(each, [*rows, each.shape[-1]]) for each in (x, ids))
    return moveaxis(take(x, ids, -1, len(rows)), -1, axis or 0)


@traces("getitem")
def get_item(x: Tensor, key: Any) -> Tensor:
    x, keys = lift(x), list(key) if isinstance(key, tuple) else [key]
    named = sum(each is not None and each is not Ellipsis for each in keys)
    places = [each for each in keys if not isinstance(each, (slice, type(None), type(...)))]
    arrays = [each for each in places if number(each) is None]
    if len(arrays) > 1 or any(lift(each).kind == "bool" for each in arrays):
        refuse(
            "it indexes by several arrays or by a mask; use `where`, `take` or `take_along_axis`"
        )
    axis, unnamed = 0, x.ndim - named
    for each in keys:
        if each is Ellipsis:
            axis += unnamed
        elif each is None:
            x, axis = expand_dims(x, axis), axis + 1
        elif isinstance(each, slice):
            x, axis = sliced(x, axis, each), axis + 1
        else:
            x, axis = take(x, each, axis), axis + lift(each).ndim
    return viewed(x, x.shape)


@traces("tf.getitem")
def tf_get_item(x: Tensor, key: Any) -> Tensor:
    return get_item(x, tuple(key) if isinstance(key, list) else key)


@traces()
def slice_(x: Tensor, starts: Any, lengths: Any) -> Tensor:
    x = lift(x)
    for axis, (start, length) in enumerate(zip(sizes(starts), sizes(lengths))):
        stop = None if length == -1 else start + length if start else length
        x = sliced(x, axis, slice(start, stop))
    return x


@traces("reverse")
def flip(x: Tensor, axis: Any = None) -> Tensor:
    x = lift(x)
    for each in axes_of(axis, x.ndim):
        x = sliced(x, each, slice(None, None, -1))
    return x


def parts_between(x: Traced, axis: int, places: Sequence[int]) -> list[Tensor]:
    ends = [0, *places, None]
    return [sliced(x, axis, slice(first, last)) for first, last in zip(ends, ends[1:])]


@traces()
def split(x: Tensor, places: Any, axis: Any = 0) -> list[Tensor]:
    x = lift(x)
    axis = axis_of(axis, x.ndim)
    if isinstance(x.shape[axis], Batch):
        refuse_mixing("splits")
    if number(places) is not None:
        length = x.shape[axis] // whole(places)
        places = range(length, x.shape[axis], length)
    return parts_between(x, axis, sizes(list(places)))


@traces("tf.split")
def tf_split(x: Tensor, lengths: Any, axis: Any = 0) -> list[Tensor]:
    if number(lengths) is None:
        rest = own_size(lift(x).shape[whole(axis)]) - sum(sizes(lengths)) - 1
        lengths = [rest if length == -1 else length for length in sizes(lengths)]
        lengths = list(itertools.accumulate(lengths[:-1]))
    parts: list[Tensor] = split(x, lengths, axis)
    return parts


@traces()
def unstack(x: Tensor, num: Any = None, axis: Any = 0) -> list[Tensor]:
    x = lift(x)
    return [take(x, place, axis) for place in range(own_size(x.shape[whole(axis)]))]


@traces("concat")
def concatenate(parts: Sequence[Tensor], axis: Any = 0) -> Tensor:
    lifted = list(map(lift, parts))
    axis = axis_of(axis, lifted[0].ndim)
    if len(lifted) == 1:
        return lifted[0]
    nodes, places = zip(*(along(x, axis, "joins tensors") for x in lifted))
    length = sum(x.shape[axis] for x in lifted)
    node = make(
        "concatenate", nodes, replaced(nodes[0].shape, places[0], length), {"axis": places[0]}
    )
    return Traced(node, replaced(lifted[0].shape, axis, length), joint_kind(*lifted))


@traces()
def stack(parts: Sequence[Tensor], axis: Any = 0) -> Tensor:
    return concatenate([expand_dims(x, axis) for x in parts], axis)


@traces()
def roll(x: Tensor, shift: Any, axis: Any = None) -> Tensor:
    x = lift(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    for each, by in zip(axes_of(axis, x.ndim), itertools.cycle(sizes(shift))):
        cut = -by % own_size(x.shape[each])
        if cut or isinstance(x.shape[each], Batch):
            x = concatenate(parts_between(x, each, [cut or 1])[::-1], each)
    return x


@traces()
def repeat(x: Tensor, repeats: Any, axis: Any = None) -> Tensor:
    x, repeats = lift(x), sizes(repeats)
    x, axis = (ravel(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    if len(repeats) > 1:
        return picked(x, axis, np.repeat(range(len(repeats)), repeats).tolist())
    return repeated(x, axis, repeats[0], each_value=True)


@traces()
def pad(x: Tensor, widths: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    x = lift(x)
    widths = np.broadcast_to(known(widths), (x.ndim, 2)).tolist()
    for axis, (before, after) in enumerate(widths):
        if (before or after) and mode.lower() == "constant":
            value = 0 if constant_values is None else constant_values
            ends = [
                full(replaced(x.shape, axis, width or 1), value, x.kind)
                for width in (before, after)
            ]
            x = concatenate([*ends[:1][:before], x, *ends[1:][:after]], axis)
        elif before or after:
            places = np.pad(np.arange(own_size(x.shape[axis])), (before, after), mode.lower())
            x = picked(x, axis, places)
    return x
