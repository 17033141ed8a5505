"""Functions of windows over images: convolutions, pooling, patches and resizing.

A kernel that is a plain weight becomes that of a `conv` op, as products.py explains.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .elements import add, multiply
from .indexing import get_item, pad, take
from .products import (
    matmul,
)
from .reductions import sum_
from .shapes import reshape, transpose, viewed
from .tensor import (
    Tensor,
    Traced,
    elements,
    held,
    known,
    lift,
    make,
    refuse,
    sample_shape,
    sizes,
    traces,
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
        x = get_item(x, (slice(None), *(slice(side * size) for side, size in pairs)))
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
