"""Sums, means, extremes and norms over some axes."""

from __future__ import annotations

from typing import Any

from .elements import (
    add,
    affine,
    as_float,
    as_kind,
    clip,
    curve,
    logical_not,
    multiply,
    squared_difference,
    subtract,
    truth,
)
from .tensor import (
    Batch,
    Tensor,
    Traced,
    axes_of,
    batch_axis,
    batch_size,
    elements,
    held,
    lift,
    make,
    refuse,
    refuse_mixing,
    sample_axis,
    sample_shape,
    traces,
)


def reduce(x: Tensor, function: str, axis: Any, keepdims: bool) -> Tensor:
    """ "sum", "mean", "max" or "min". Each sample is reduced first, and then the batch."""
    x = lift(x)
    axes = axes_of(axis, len(x.shape))
    own = [a for a in axes if x.shape[a] not in (1, Batch())]
    node = x.node
    if own:
        places = {sample_axis(x.shape, a) for a in own}
        settings: dict[str, Any] = {"axes": sum(1 << a for a in places), "keeps_axes": keepdims}
        if function in ("sum", "mean"):
            count = elements(x.shape[a] for a in own)
            settings["scale"] = 1 / count if function == "mean" else 1
        else:
            settings["function"] = function
        sample = enumerate(sample_shape(x.shape))
        left = [1 if a in places else size for a, size in sample if keepdims or a not in places]
        node = make("sum" if "scale" in settings else "extreme", [held(x)], left, settings)
    if batch_axis(x.shape) in axes:
        if function not in ("sum", "mean"):
            refuse_mixing(f"takes the {function}imum")
        node = make("batch_sum", [node], node.shape)
        if function == "mean":
            node = make("divide", [node, batch_size()], node.shape)
    shape = [
        1 if a in axes else size for a, size in enumerate(x.shape) if keepdims or a not in axes
    ]
    return Traced(node, shape, x.kind)


@traces("reduce_sum")
def sum_(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    total = reduce(x, "sum", axis, bool(keepdims))
    return as_kind(total, total.kind.replace("bool", "int32"))


@traces("reduce_mean")
def mean(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce(as_float(x), "mean", axis, bool(keepdims))


@traces("reduce_max amax")
def max_(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce(x, "max", axis, bool(keepdims))


@traces("reduce_min amin")
def min_(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce(x, "min", axis, bool(keepdims))


@traces()
def count_nonzero(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return sum_(truth(x), axis, keepdims)


@traces("reduce_any")
def any_(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return truth(count_nonzero(x, axis, keepdims))


@traces("reduce_all")
def all_(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return logical_not(count_nonzero(logical_not(x), axis, keepdims))


@traces("reduce_variance")
def var(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return mean(squared_difference(x, mean(x, axis, True)), axis, keepdims)


@traces("reduce_std")
def std(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return curve(var(x, axis, keepdims), "sqrt")


@traces()
def moments(x: Tensor, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Tensor:
    return mean(x, axes, keepdims), var(x, axes, keepdims)


@traces("reduce_logsumexp")
def logsumexp(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    powers = curve(subtract(x, curve(max_(x, axis, True), "stop_gradient")), "exponential")
    top = curve(max_(x, axis, keepdims), "stop_gradient")
    return add(curve(sum_(powers, axis, keepdims), "log"), top)


@traces("reduce_euclidean_norm")
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    if ord in (None, "euclidean", "fro") or (ord == 2 and len(axes_of(axis, x.ndim)) == 1):
        return curve(sum_(curve(x, "square"), axis, keepdims), "sqrt")
    if ord != 1 or len(axes_of(axis, x.ndim)) > 1:
        refuse(f"hpf has no norm of order {ord} over these axes")
    return sum_(curve(x, "abs"), axis, keepdims)


@traces()
def l2_normalize(x: Tensor, axis: Any = None, epsilon: float = 1e-12) -> Tensor:
    squares = sum_(curve(x, "square"), axis, True)
    return multiply(x, curve(clip(squares, epsilon, None), "rsqrt"))


@traces()
def l2_loss(x: Tensor) -> Tensor:
    return affine(sum_(curve(x, "square")), 0.5, 0)
