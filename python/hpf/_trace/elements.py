"""Functions of single values, and reductions. Truth is 1 and falsehood 0, as in hpf's ops."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from .tensor import (
    FUNCTIONS,
    Batch,
    Node,
    Tensor,
    Traced,
    axes_of,
    batch_axis,
    batch_size,
    constant,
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
    traces,
    without_ones,
)

# With their usual parameters, by hpf's names.
CURVES = {
    **{
        name: name
        for name in [
            "relu",
            "relu6",
            "selu",
            "sigmoid",
            "tanh",
            "softplus",
            "softsign",
            "silu",
            "erf",
        ]
    },
    **{
        name: name
        for name in [
            "log",
            "log1p",
            "expm1",
            "sqrt",
            "rsqrt",
            "reciprocal",
            "sin",
            "cos",
            "log_sigmoid",
        ]
    },
    **{
        name: name
        for name in ["hard_sigmoid", "hard_silu", "hard_tanh", "tanh_shrink", "sparse_plus"]
    },
    "exp": "exponential",
    "swish": "silu",
}
WHOLE_CURVES = {  # which keep the dtype
    **{name: name for name in ["abs", "square", "sign", "floor", "ceil", "trunc", "stop_gradient"]},
    "absolute": "abs",
    "rint": "round",
}


def is_float(x: Traced) -> bool:
    return "float" in x.kind


def joint_kind(*operands: Traced) -> str:
    kinds = [x.kind for x in sorted(operands, key=lambda x: x.node.op == "constant")]
    return min(kinds, key=lambda kind: 0 if "float" in kind else 1 if "int" in kind else 2)


def as_kind(x: Traced, kind: str) -> Tensor:
    return Traced(x.node, x.shape, kind)


def as_float(x: Tensor) -> Tensor:
    x = lift(x)
    return x if is_float(x) else as_kind(x, "float32")


def written(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def curve(x: Tensor, function: str, *parameters: float) -> Tensor:
    x = lift(x)
    settings: dict[str, Any] = {"function": function}
    if parameters:
        settings["parameters"] = [written(float(known(each))) for each in parameters]
    op = "affine" if function == "linear" else "activation"
    return Traced(make(op, [x.node], x.node.shape, settings), x.shape, x.kind)


def affine(x: Tensor, scale: float, offset: float) -> Tensor:
    x = lift(x)
    return as_kind(x, x.kind) if (scale, offset) == (1, 0) else curve(x, "linear", scale, offset)


def test(x: Tensor, function: str) -> Tensor:
    """Against zero."""
    return as_kind(curve(x, function), "bool")


def truth(x: Tensor) -> Tensor:
    x = lift(x)
    return x if x.kind == "bool" else test(x, "not_equal")


def joint_shape(shapes: Sequence[Sequence[Any]]) -> list[Any]:
    rank = max(map(len, shapes))
    result = []
    for column in zip(*([1] * (rank - len(shape)) + list(shape) for shape in shapes)):
        others = set(without_ones(column))
        if len(others) > 1:
            fixed = any(isinstance(size, Batch) for size in others)
            refuse(
                f"it cannot broadcast {' with '.join(str(tuple(shape)) for shape in shapes)}"
                + ("; take the batch's size from a tensor's shape" if fixed else "")
            )
        result.append(others.pop() if others else 1)
    return result


def aligned(x: Traced, shape: Sequence[Any]) -> Node:
    """Its node, ready to be broadcast against one sample of `shape`."""
    padded = [1] * (len(shape) - len(x.shape)) + list(x.shape)
    own = tuple(own_size(size) for size, wanted in zip(padded, shape) if wanted != Batch())
    missing = len(own) - len(x.node.shape)
    return x.node if (1,) * missing + x.node.shape == own else reshaped(x.node, own)


def combine(op: str, *operands: Tensor) -> Tensor:
    lifted = [lift(x) for x in operands]
    shape = joint_shape([x.shape for x in lifted])
    if all(x.shape == lifted[0].shape and x.node.shape == lifted[0].node.shape for x in lifted):
        nodes = [x.node for x in lifted]
    else:
        nodes = [aligned(x, shape) for x in lifted]
    own = joint_shape([node.shape for node in nodes])
    return Traced(make(op, nodes, own), shape, joint_kind(*lifted[-2:]))


def linear(op: str, a: Tensor, b: Tensor, of_a: Any, of_b: Any) -> Tensor:
    """With a number on one side this is an affine function, which `of_a` or `of_b` give."""
    for x, other, line in ((a, b, of_a), (b, a, of_b)):
        value = number(other)
        if value is not None and line is not None:
            x = lift(x)
            keeps = is_float(x) or known(other).dtype.kind != "f"
            kind = x.kind.replace("bool", "int32") if keeps else "float32"
            return as_kind(affine(x, *line(value)), kind)
    return combine(op, a, b)


@traces("add_v2")
def add(a: Tensor, b: Tensor) -> Tensor:
    for x, bias in ((a, b), (b, a)):
        joined = FUNCTIONS["joined_bias"](x, bias)
        if joined is not None:
            return joined
    return linear("add", a, b, lambda n: (1, n), lambda n: (1, n))


@traces()
def subtract(a: Tensor, b: Tensor) -> Tensor:
    return linear("subtract", a, b, lambda n: (1, -n), lambda n: (-1, n))


@traces("scalar_mul")
def multiply(a: Tensor, b: Tensor) -> Tensor:
    return linear("multiply", a, b, lambda n: (n, 0), lambda n: (n, 0))


@traces("true_divide truediv realdiv")
def divide(a: Tensor, b: Tensor) -> Tensor:
    """Whole numbers are really divided, so that whole quotients stay exact."""
    by_product = number(b) != 0 and is_float(lift(a))
    return as_float(linear("divide", a, b, (lambda n: (1 / n, 0)) if by_product else None, None))


@traces()
def divide_no_nan(a: Tensor, b: Tensor) -> Tensor:
    if number(b) or lift(b).node is batch_size():
        return divide(a, b)
    return multiply(divide(a, where(b, b, 1.0)), truth(b))


@traces()
def multiply_no_nan(a: Tensor, b: Tensor) -> Tensor:
    return multiply(where(b, a, 0.0), b)


@traces()
def xlogy(a: Tensor, b: Tensor) -> Tensor:
    return multiply(a, curve(where(a, b, 1.0), "log"))


@traces("floordiv")
def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    return curve(combine("divide", a, b), "floor")


@traces("floormod")
def mod(a: Tensor, b: Tensor) -> Tensor:
    return subtract(a, multiply(floor_divide(a, b), b))


@traces("pow")
def power(a: Tensor, b: Tensor) -> Tensor:
    exponent = number(b)
    if exponent is None:
        base = number(a)
        logarithm = curve(as_float(a), "log") if base is None else math.log(base)
        return curve(as_float(multiply(b, logarithm)), "exponential")
    x = lift(a) if exponent.is_integer() and exponent >= 0 else as_float(a)
    return curve(x, "power", exponent, 1) if exponent else curve(x, "ones")


@traces()
def squared_difference(a: Tensor, b: Tensor) -> Tensor:
    return curve(subtract(a, b), "square")


@traces()
def add_n(parts: Sequence[Tensor]) -> Tensor:
    return functools.reduce(add, parts)


@traces("neg")
def negative(x: Tensor) -> Tensor:
    return affine(x, -1, 0)


@traces("clip_by_value")
def clip(x: Tensor, least: Tensor, most: Tensor) -> Tensor:
    low = -math.inf if least is None else number(least)
    high = math.inf if most is None else number(most)
    if low is not None and high is not None:
        return curve(x, "clip", 1, 0, low, high)
    x = x if least is None else combine("maximum", x, least)
    return x if most is None else combine("minimum", x, most)


@traces("tf.where_v2")
def where(condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    if yes is None:
        refuse("the number of places that `where` finds depends on the data")
    return combine("where", condition, yes, no)


@traces()
def cond(condition: Tensor, yes: Any, no: Any) -> Tensor:
    return yes() if (lift if is_traced(condition) else known)(condition) else no()


@traces()
def logical_not(x: Tensor) -> Tensor:
    return test(x, "equal")


@traces()
def round_(x: Tensor, decimals: int = 0) -> Tensor:
    return affine(curve(affine(x, 10.0**decimals, 0), "round"), 10.0**-decimals, 0)


@traces("astype")
def cast(x: Tensor, dtype: Any) -> Tensor:
    x, kind = lift(x), kind_of(dtype)
    if kind == x.kind:
        return x
    if kind == "bool":
        return truth(x)
    if "float" not in kind and "int" not in kind:
        refuse(f"hpf has no tensors of dtype {kind}")
    return as_kind(curve(x, "trunc") if is_float(x) and "int" in kind else x, kind)


@traces("array copy identity ensure_shape check_numerics")
def convert_to_tensor(x: Tensor, dtype: Any = None, shape: Any = None) -> Tensor:
    return lift(x) if dtype is None else cast(x, dtype)


def binary(op: str, prepare: Any = lift) -> Any:
    return lambda a, b: combine(op, prepare(a), prepare(b))


def comparison(function: str) -> Any:
    return lambda a, b: test(subtract(a, b), function)


def unary(function: str, prepare: Any) -> Any:
    return lambda x: curve(prepare(x), function)


COMPARISONS = "equal not_equal greater greater_equal less less_equal"
FUNCTIONS.update({name: unary(function, as_float) for name, function in CURVES.items()})
FUNCTIONS.update({name: unary(function, lift) for name, function in WHOLE_CURVES.items()})
FUNCTIONS.update({name: comparison(name) for name in COMPARISONS.split()})
FUNCTIONS.update(
    eq=FUNCTIONS["equal"],
    ne=FUNCTIONS["not_equal"],
    maximum=binary("maximum"),
    minimum=binary("minimum"),
    logical_and=binary("minimum", truth),
    logical_or=binary("maximum", truth),
    logical_xor=lambda a, b: test(subtract(truth(a), truth(b)), "not_equal"),
    log2=lambda x: affine(curve(as_float(x), "log"), 1 / math.log(2), 0),
    log10=lambda x: affine(curve(as_float(x), "log"), 1 / math.log(10), 0),
    tan=lambda x: divide(curve(as_float(x), "sin"), curve(as_float(x), "cos")),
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


def in_training() -> Tensor:
    """A dropout leaves a one as it is at inference, and never in training."""
    dropped = make("dropout", [constant(1)], (), {"rate": 0.5})
    return test(affine(Traced(dropped, (), "float32"), 1, -1), "not_equal")


def by_phase(training: Node, inference: Node) -> Node:
    if training is inference:
        return training
    inputs = [in_training().node, training, reshaped(inference, training.shape)]
    return make("where", inputs, training.shape)
