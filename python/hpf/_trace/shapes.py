"""Functions that move, pick or make values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .elements import affine, aligned, cast, joint_kind, joint_shape, multiply
from .tensor import (
    MAX_RANK,
    Batch,
    Node,
    Shape,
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
    kind_of,
    known,
    lift,
    make,
    number,
    own_size,
    refuse,
    refuse_mixing,
    reshaped,
    sample_axis,
    sample_shape,
    sizes,
    traces,
    whole,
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


@traces()
def band_part(x: Tensor, below: Any, above: Any) -> Tensor:
    rows, columns = np.indices(sizes(lift(x).shape[-2:]))
    kept = (whole(below) < 0) | (rows - columns <= whole(below))
    return multiply(x, kept & ((whole(above) < 0) | (columns - rows <= whole(above))))


@traces()
def tril(x: Tensor, k: int = 0) -> Tensor:
    return multiply(x, np.tri(*sizes(lift(x).shape[-2:]), k=k, dtype=bool))


@traces()
def triu(x: Tensor, k: int = 0) -> Tensor:
    return multiply(x, ~np.tri(*sizes(lift(x).shape[-2:]), k=k - 1, dtype=bool))


@traces()
def one_hot(
    ids: Tensor,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
) -> Tensor:
    ids, depth = lift(ids), whole(depth)
    node = make("one_hot", [ids.node], [*ids.node.shape, depth], {"depth": depth})
    hot = Traced(node, [*ids.shape, depth], kind_of(dtype or "float32"))
    on, off = (
        float(usual if given is None else known(given))
        for given, usual in ((on_value, 1), (off_value, 0))
    )
    return moveaxis(affine(hot, on - off, off), -1, -1 if axis is None else axis)


@traces()
def cumsum(
    x: Tensor, axis: Any = None, dtype: Any = None, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    x = lift(x)
    x, axis = (ravel(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    node, own = along(x, axis, "accumulates")
    settings = {"axis": own, "backwards": reverse, "exclusive": exclusive}
    kind = kind_of(dtype or x.kind.replace("bool", "int32"))
    return Traced(make("cumsum", [node], node.shape, settings), x.shape, kind)


def extreme_place(op: str, flattens: bool) -> Callable[..., Tensor]:
    def find(
        x: Tensor, axis: Any = None, keepdims: bool = False, output_type: Any = None
    ) -> Tensor:
        x = ravel(x) if axis is None and flattens else lift(x)
        axis = axis_of(axis or 0, x.ndim)
        node, own = along(x, axis, "searches")
        node = make(op, [node], replaced(node.shape, own), {"axis": own})
        return Traced(
            node, replaced(x.shape, axis, *[1][:keepdims]), kind_of(output_type or "int32")
        )

    return find


for name in ("argmax", "argmin"):
    traces(name)(extreme_place(name, flattens=True))
    traces(f"tf.{name}")(extreme_place(name, flattens=False))
