"""Random numbers, and dropout."""

from __future__ import annotations

from typing import Any

from .elements import (
    add,
    as_float,
    as_kind,
    curve,
    divide,
    multiply,
    subtract,
    test,
)
from .tensor import (
    Tensor,
    Traced,
    batch_axis,
    current,
    kind_of,
    lift,
    make,
    refuse,
    sample_shape,
    sizes,
    traces,
)


def draw(op: str, wanted: Any, dtype: Any) -> Tensor:
    """Without the batch's axis, all samples share the draws."""
    shape, recording = sizes(wanted), current()
    if -1 in shape:
        refuse("the shape of its random numbers has an unknown size")
    settings = {"shape": sample_shape(shape), "shared_batch": batch_axis(shape) is None}
    recording.draws += 1
    node = make(op, [], sample_shape(shape), settings, tag=recording.draws)
    return Traced(node, shape, kind_of(dtype or "float32"))


@traces("random_normal")
def normal(wanted: Any, mean: Tensor = 0.0, stddev: Tensor = 1.0, dtype: Any = None) -> Tensor:
    return add(multiply(draw("random_normal", wanted, dtype), stddev), mean)


@traces("random_uniform")
def uniform(wanted: Any, minval: Tensor = 0, maxval: Tensor = None, dtype: Any = None) -> Tensor:
    span = subtract(1 if maxval is None else maxval, minval)
    drawn = draw("random_uniform", wanted, dtype)
    values = add(multiply(drawn, span), minval)
    return as_kind(curve(values, "floor") if "int" in drawn.kind else values, drawn.kind)


@traces()
def randint(wanted: Any, minval: Tensor, maxval: Tensor, dtype: Any = "int32") -> Tensor:
    return uniform(wanted, minval, maxval, dtype)


@traces()
def dropout(x: Tensor, rate: Any, noise_shape: Any = None) -> Tensor:
    x = lift(x)
    wanted = x.shape if noise_shape is None else sizes(noise_shape)
    wanted = [own if size == -1 else size for size, own in zip(wanted, x.shape[-len(wanted) :])]
    kept = test(subtract(draw("random_uniform", wanted, None), rate), "greater_equal")
    return multiply(x, divide(as_float(kept), subtract(1, rate)))
