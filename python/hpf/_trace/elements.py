"""Functions of single values. Truth is 1 and falsehood 0, as in hpf's ops."""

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
    batch_size,
    constant,
    elements,
    is_traced,
    is_variable,
    kind_of,
    known,
    lift,
    make,
    number,
    own_size,
    refuse,
    reshaped,
    traces,
    without_ones,
)

# With their usual parameters. The second kind keeps the dtype.
CURVES = (
    "relu relu6 selu sigmoid tanh softplus softsign silu swish erf exp log log1p expm1 sqrt rsqrt "
    "reciprocal sin cos log_sigmoid hard_sigmoid hard_silu hard_tanh tanh_shrink sparse_plus"
)
WHOLE_CURVES = "abs absolute square sign floor ceil trunc rint stop_gradient"
OWN_NAMES = {"exp": "exponential", "swish": "silu", "absolute": "abs", "rint": "round"}  # hpf's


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


def joined_bias(x: Tensor, bias: Tensor) -> Tensor:
    """The product's own op with this bias, if it can take it, and else None."""
    if not isinstance(x, Traced) or not (isinstance(bias, Traced) or is_variable(bias)):
        return None
    node, weight = x.node, lift(bias).node
    if node.op not in ("dense", "conv") or {"bias", "transposed"} & set(node.settings):
        return None
    if weight.op != "parameter" or bias.shape[-1:] != x.shape[-1:] or len(bias.shape) > x.ndim:
        return None
    if not elements(weight.shape) == x.shape[-1] == node.shape[-1]:
        return None
    settings, variables = {**node.settings, "bias": True}, node.variables + weight.variables
    return Traced(
        make(node.op, node.inputs, node.shape, settings, variables=variables), x.shape, x.kind
    )


@traces("add_v2")
def add(a: Tensor, b: Tensor) -> Tensor:
    for x, bias in ((a, b), (b, a)):
        joined = joined_bias(x, bias)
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


def unary(name: str, prepare: Any) -> Any:
    function = OWN_NAMES.get(name, name)
    return lambda x: curve(prepare(x), function)


COMPARISONS = "equal not_equal greater greater_equal less less_equal"
FUNCTIONS.update({name: unary(name, as_float) for name in CURVES.split()})
FUNCTIONS.update({name: unary(name, lift) for name in WHOLE_CURVES.split()})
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


def in_training() -> Tensor:
    """A dropout leaves a one as it is at inference, and never in training."""
    dropped = make("dropout", [constant(1)], (), {"rate": 0.5})
    return test(affine(Traced(dropped, (), "float32"), 1, -1), "not_equal")


def by_phase(training: Node, inference: Node) -> Node:
    if training is inference:
        return training
    inputs = [in_training().node, training, reshaped(inference, training.shape)]
    return make("where", inputs, training.shape)
