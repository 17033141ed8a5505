"""Functions of the places along an axis: triangles, one-hot rows, running sums and searches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .elements import affine, multiply
from .shapes import (
    along,
    moveaxis,
    ravel,
    replaced,
)
from .tensor import (
    Tensor,
    Traced,
    axis_of,
    kind_of,
    known,
    lift,
    make,
    sizes,
    traces,
    whole,
)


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
