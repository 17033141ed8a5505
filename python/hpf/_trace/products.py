"""Products of matrices and convolutions.

A weight that is a plain factor becomes the kernel of a `dense` or `conv` op, which reads it once
for the whole batch. Any other factor is copied for each sample.
"""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import shapes
from .elements import add, joint_kind, multiply, sum_
from .shapes import pad, reshape, take, transpose, viewed
from .tensor import (
    Batch,
    Node,
    Tensor,
    Traced,
    axes_of,
    elements,
    held,
    is_variable,
    known,
    lift,
    make,
    refuse,
    reshaped,
    sample_shape,
    sizes,
    traces,
    without_ones,
)

Factor = tuple[Traced, str]  # with a letter for each axis


def chosen(letters: str, present: str, absent: str = "") -> str:
    return "".join(letter for letter in letters if letter in present and letter not in absent)


def ordered(factor: Factor, wanted: str) -> Tensor:
    return transpose(factor[0], [factor[1].index(letter) for letter in wanted])


def lengths(factor: Factor, letters: str) -> list[Any]:
    return [factor[0].shape[factor[1].index(letter)] for letter in letters]


def summed(factor: Factor, kept: str) -> Factor:
    x, letters = factor
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    return (sum_(x, axes) if axes else x), chosen(letters, kept)


def as_weight(factor: Factor) -> tuple[Node, str] | None:
    """The weight that it is or permutes, with its letters in the weight's own order."""
    x, letters = factor
    node = x.node
    if node.op == "permute" and node.shape == x.shape:
        order = node.settings["order"]
        node, letters = node.inputs[0], "".join(letters[order.index(a)] for a in range(len(order)))
    elif without_ones(node.shape) != without_ones(x.shape):
        return None
    return (node, letters) if node.op == "parameter" else None


def by_kernel(a: Factor, b: Factor, result: str) -> Factor | None:
    weight = as_weight(b)
    if weight is None or chosen(a[1], chosen(b[1], result)):
        return None
    node, letters = weight
    inner, units, rows = chosen(letters, a[1]), chosen(letters, result), chosen(a[1], result)
    if letters not in (inner + units, units + inner) or any(
        isinstance(size, Batch) for size in lengths(a, inner) + lengths(b, letters)
    ):
        return None
    leading, count = sample_shape(lengths(a, rows)), elements(lengths(b, units))
    x = reshaped(ordered(a, rows + inner).node, [*leading, elements(lengths(a, inner))])
    settings = {"units": count, **({} if letters == inner + units else {"transposed": True})}
    dense = make("dense", [x], [*leading, count], settings, variables=node.variables)
    return Traced(dense, lengths(a, rows) + lengths(b, units), a[0].kind), rows + units


def by_matmul(a: Factor, b: Factor, result: str) -> Factor:
    """The batch's axis stays, even if the result lacks it."""
    result += "".join(c for c, size in zip(a[1], a[0].shape) if isinstance(size, Batch))
    both, inner = chosen(a[1], chosen(b[1], result)), chosen(a[1], b[1], result)
    rows, columns = chosen(a[1], a[1], b[1]), chosen(b[1], b[1], a[1])
    shared = lengths(a, both)
    height, depth = elements(lengths(a, rows)), elements(lengths(a, inner))
    width, stacked = elements(lengths(b, columns)), sample_shape(shared)
    stacked = stacked if len(stacked) <= 3 else (elements(stacked),)
    left = reshaped(ordered(a, both + rows + inner).node, [*stacked, height, depth])
    right = reshaped(ordered(b, both + inner + columns).node, [*stacked, depth, width])
    node = make("matmul", [left, right], [*stacked, height, width])
    shape = shared + lengths(a, rows) + lengths(b, columns)
    return Traced(node, shape, joint_kind(a[0], b[0])), both + rows + columns


def without_single(factor: Factor, other: Factor) -> Factor:
    """Drops the axes that are only there to be broadcast."""
    x, letters = factor
    kept = [
        (size, letter)
        for size, letter in zip(x.shape, letters)
        if size != 1 or letter not in other[1] or lengths(other, letter) == [1]
    ]
    return viewed(x, [size for size, _ in kept]), "".join(letter for _, letter in kept)


def contract(a: Factor, b: Factor, result: str) -> Factor:
    a, b = without_single(a, b), without_single(b, a)
    a, b = summed(a, result + b[1]), summed(b, result + a[1])
    product = by_kernel(a, b, result) or by_kernel(b, a, result) or by_matmul(a, b, result)
    return summed(product, result)


def spelled(equation: str, operands: Sequence[Traced]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with spare ones for an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    counts = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands)]
    spare = chosen(string.ascii_letters, string.ascii_letters, equation)[: max(counts)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, counts)]
    if any(len(set(term)) < len(term) for term in terms):
        refuse(f"the equation {equation} takes a diagonal")
    return terms, result.replace("...", spare)


@traces()
def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    lifted = list(map(lift, operands))
    terms, result = spelled(equation, lifted)
    product = lifted[0], terms[0]
    for place in range(1, len(terms)):
        product = contract(
            product, (lifted[place], terms[place]), "".join([result, *terms[place + 1 :]])
        )
    return ordered(summed(product, result), result)


@traces()
def matmul(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    a, b = lift(a), lift(b)
    left = "j" if a.ndim == 1 else "...ji" if transpose_a else "...ij"
    right = "j" if b.ndim == 1 else "...kj" if transpose_b else "...jk"
    return einsum(f"{left},{right}->...{chosen('ik', left + right)}", [a, b])


@traces()
def matvec(a: Tensor, b: Tensor) -> Tensor:
    return einsum("...ij,...j->...i", [a, b])


@traces()
def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    a, b = lift(a), lift(b)
    if isinstance(axes, int):
        axes = list(range(a.ndim - axes, a.ndim)), list(range(axes))
    left, right = string.ascii_uppercase[: a.ndim], list(string.ascii_lowercase[: b.ndim])
    for own, other in zip(axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)):
        right[other] = left[own]
    return einsum(f"{left},{''.join(right)}", [a, b])


@traces()
def dot(a: Tensor, b: Tensor) -> Tensor:
    a, b = lift(a), lift(b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else multiply(a, b)


@traces()
def outer(a: Tensor, b: Tensor) -> Tensor:
    return multiply(reshape(a, [-1, 1]), reshape(b, [1, -1]))


@traces()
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


@traces()
def bias_add(x: Tensor, bias: Tensor, data_format: Any = None) -> Tensor:
    check_channels_last(data_format)
    return add(x, bias)


def check_channels_last(data_format: str | None) -> None:
    if data_format and (data_format == "channels_first" or data_format.startswith("NC")):
        refuse("it has the channels first, which only Keras's own layers may")


def per_axis(value: Any, count: int) -> list[int]:
    """From one number, one for each spatial axis, or TensorFlow's one for each axis."""
    given = sizes(1 if value is None else value)
    return given * count if len(given) == 1 else given[1:-1] if len(given) > count else given


def window_over(
    x: Traced, size: Any, strides: Any, padding: Any, dilation: Any = 1
) -> tuple[dict[str, list[int]], list[int]]:
    """The settings of hpf's window, and the sides of its output."""
    count = x.ndim - 2
    window = {"size": per_axis(size, count), "stride": per_axis(strides, count)}
    window.update(dilation=per_axis(dilation, count), before=[], after=[])
    sides = []
    for axis, side in enumerate(x.shape[1:-1]):
        reach, stride = (
            (window["size"][axis] - 1) * window["dilation"][axis] + 1,
            window["stride"][axis],
        )
        if isinstance(padding, str):
            even = max((math.ceil(side / stride) - 1) * stride + reach - side, 0)
            extra = even if padding.lower() == "same" else 0
            before, after = extra // 2, extra - extra // 2
        else:
            before, after = known(padding)[axis + 1].tolist()
        window["before"].append(before)
        window["after"].append(after)
        sides.append((side + before + after - reach) // stride + 1)
    return window, sides


def patches(x: Traced, window: dict[str, list[int]], sides: Sequence[int]) -> Tensor:
    """With the taps and the channels of each place on its last axis."""
    x = pad(x, [(0, 0), *zip(window["before"], window["after"]), (0, 0)])
    count, result = len(sides), [x.shape[0], *sides, math.prod(window["size"]) * x.shape[-1]]
    if window["size"] == window["stride"] and set(window["dilation"]) == {1}:
        pairs = list(zip(sides, window["size"]))
        x = shapes.get_item(x, (slice(None), *(slice(side * size) for side, size in pairs)))
        x = viewed(x, [x.shape[0], *(each for pair in pairs for each in pair), x.shape[-1]])
        order = [0, *range(1, 2 * count, 2), *range(2, 2 * count + 1, 2), 2 * count + 1]
        return viewed(transpose(x, order), result)
    grid = np.indices([*sides, *window["size"]])
    taps = [
        grid[a] * window["stride"][a] + grid[count + a] * window["dilation"][a]
        for a in range(count)
    ]
    pixels = viewed(x, [x.shape[0], elements(x.shape[1:-1]), x.shape[-1]])
    return viewed(take(pixels, np.ravel_multi_index(taps, x.shape[1:-1]).ravel(), 1), result)


@traces("tf.extract_patches")
def tf_patches(x: Tensor, size: Any, strides: Any, rates: Any, padding: str) -> Tensor:
    return patches(lift(x), *window_over(lift(x), size, strides, padding, rates))


@traces("_extract_patches_2d")
def extract_patches(
    x: Tensor,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
) -> Tensor:
    check_channels_last(data_format)
    return tf_patches(x, size, strides or size, dilation_rate, padding)


def windowed(op: str, x: Traced, shape: Sequence[Any], settings: Any, kernel: Any = None) -> Tensor:
    """An op that takes the axis before its window's as steps."""
    variables = () if kernel is None else kernel.node.variables
    node = make(op, [held(x)], sample_shape(shape), settings, variables=variables)
    return Traced(node, shape, x.kind)


@traces("conv1d conv2d conv3d convolution")
def conv(
    x: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    check_channels_last(data_format)
    x, kernel = lift(x), lift(kernel)
    if kernel.shape[-2] != x.shape[-1]:
        refuse("its convolution has groups, which only Keras's own layers may")
    window, sides = window_over(x, kernel.shape[:-2], strides, padding, dilation_rate)
    filters = kernel.shape[-1]
    if kernel.node.op == "parameter" and kernel.shape == tuple(kernel.node.variables[0].shape):
        return windowed(
            "conv", x, [x.shape[0], *sides, filters], {**window, "filters": filters}, kernel
        )
    return matmul(patches(x, window, sides), reshape(kernel, [-1, filters]))


@traces("depthwise_conv2d")
def depthwise_conv(
    x: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Tensor:
    check_channels_last(data_format)
    x, kernel = lift(x), lift(kernel)
    window, sides = window_over(x, kernel.shape[:-2], strides, padding, dilation_rate)
    result = [x.shape[0], *sides, elements(kernel.shape[-2:])]
    if kernel.node.op == "parameter" and kernel.shape[-1] == 1:
        return windowed("depthwise_conv", x, result, window, kernel)
    taps = viewed(
        patches(x, window, sides),
        [x.shape[0], elements(sides), math.prod(window["size"]), x.shape[-1], 1],
    )
    return viewed(sum_(multiply(taps, reshape(kernel, [-1, *kernel.shape[-2:]])), 2), result)


def pooling(op: str) -> Any:
    def pool(
        x: Tensor, size: Any, strides: Any = None, padding: Any = "valid", data_format: Any = None
    ) -> Tensor:
        check_channels_last(data_format)
        window, sides = window_over(lift(x), size, strides or size, padding)
        return windowed(op, lift(x), [x.shape[0], *sides, x.shape[-1]], window)

    return pool


traces("max_pool max_pool1d max_pool2d max_pool3d")(pooling("max_pool"))
traces("average_pool avg_pool avg_pool1d avg_pool2d avg_pool3d")(pooling("average_pool"))


@traces()
def resize(
    x: Tensor,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    data_format: Any = None,
) -> Tensor:
    check_channels_last(data_format)
    x, sides = lift(x), sizes(size)
    settings = {"size": [1, 1], "sides": sides, "antialias": antialias}
    settings["interpolation"] = "" if interpolation == "nearest" else interpolation
    return windowed("resize", x, [*x.shape[:-3], *sides, x.shape[-1]], settings)


@traces()
def depth_to_space(x: Tensor, block: int, data_format: Any = None) -> Tensor:
    check_channels_last(data_format)
    count, height, width, depth = lift(x).shape
    blocks = viewed(lift(x), [count, height, width, block, block, depth // block**2])
    return reshape(
        transpose(blocks, [0, 1, 3, 2, 4, 5]), [count, height * block, width * block, -1]
    )


@traces()
def space_to_depth(x: Tensor, block: int, data_format: Any = None) -> Tensor:
    return extract_patches(x, block, data_format=data_format)
