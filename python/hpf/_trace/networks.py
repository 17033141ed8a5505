"""Activations with arguments, cross-entropies and attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .elements import (
    add,
    affine,
    as_float,
    clip,
    curve,
    divide,
    multiply,
    subtract,
    where,
)
from .indexing import repeat, split
from .positions import one_hot
from .products import einsum, matmul
from .reductions import sum_
from .shapes import along, matrix_transpose, moveaxis, viewed
from .tensor import (
    Tensor,
    Traced,
    axis_of,
    lift,
    make,
    refuse,
    traces,
)

EPSILON = 1e-7  # Keras's, by which it keeps probabilities from 0 and 1


@traces()
def leaky_relu(x: Tensor, negative_slope: float = 0.2, alpha: Any = None) -> Tensor:
    return curve(x, "leaky_relu", negative_slope if alpha is None else alpha)


@traces()
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return curve(x, "elu", alpha, 1, 1)


@traces()
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return curve(x, "celu", alpha, 1 / alpha, 1)


@traces()
def gelu(x: Tensor, approximate: bool = True) -> Tensor:
    return curve(x, "gelu_tanh" if approximate else "gelu")


@traces()
def glu(x: Tensor, axis: int = -1) -> Tensor:
    values, gates = split(x, 2, axis)
    return multiply(values, curve(gates, "sigmoid"))


def over_rows(op: str, x: Tensor, axis: Any) -> Tensor:
    x = moveaxis(as_float(x), -1 if axis is None else axis, -1)
    node, _ = along(x, x.ndim - 1, f"takes a {op}")
    result = Traced(make(op, [node], node.shape), x.shape, x.kind)
    return moveaxis(result, -1, -1 if axis is None else axis)


@traces()
def softmax(x: Tensor, axis: Any = -1) -> Tensor:
    return over_rows("softmax", x, axis)


@traces()
def log_softmax(x: Tensor, axis: Any = -1) -> Tensor:
    return over_rows("log_softmax", x, axis)


@traces()
def batch_normalization(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    axis: int,
    offset: Tensor = None,
    scale: Tensor = None,
    epsilon: float = 1e-3,
) -> Tensor:
    x = moveaxis(x, axis, -1)
    return moveaxis(tf_batch_normalization(x, mean, variance, offset, scale, epsilon), -1, axis)


@traces("tf.batch_normalization")
def tf_batch_normalization(
    x: Tensor, mean: Tensor, variance: Tensor, offset: Tensor, scale: Tensor, epsilon: float
) -> Tensor:
    x = multiply(subtract(x, mean), curve(add(lift(variance), epsilon), "rsqrt"))
    return add(multiply(x, 1 if scale is None else scale), 0 if offset is None else offset)


@traces()
def fft(pair: Tensor) -> Tensor:
    """As a product with the transform's matrix."""
    real, imaginary = map(lift, pair)
    matrix = np.fft.fft(np.eye(real.shape[-1]))
    return (
        subtract(matmul(real, matrix.real), matmul(imaginary, matrix.imag)),
        add(matmul(real, matrix.imag), matmul(imaginary, matrix.real)),
    )


@traces()
def fft2(pair: Tensor) -> Tensor:
    return tuple(map(matrix_transpose, fft([matrix_transpose(x) for x in fft(pair)])))


def logits_of(x: Traced, function: str) -> Traced | None:
    """Keras on TensorFlow goes back to them, which is the stable way."""
    if function not in (x.node.op, x.node.settings.get("function")):
        return None
    if function == "softmax" and x.node.shape[-1] != x.shape[-1]:
        return None
    return Traced(x.node.inputs[0], x.shape, x.kind)


def log_shares(x: Traced, from_logits: bool, axis: int, normalizes: bool) -> Tensor:
    logits = x if from_logits else None
    if not from_logits and axis_of(axis, x.ndim) == x.ndim - 1:
        logits = logits_of(x, "softmax")
    if logits is not None:
        return log_softmax(logits, axis)
    if normalizes:
        return curve(clip(divide(x, sum_(x, axis, True)), EPSILON, 1 - EPSILON), "log")
    return log_softmax(curve(clip(x, EPSILON, 1 - EPSILON), "log"), axis)


@traces()
def categorical_crossentropy(
    truth: Tensor, x: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    return affine(sum_(multiply(truth, log_shares(lift(x), from_logits, axis, True)), axis), -1, 0)


@traces()
def sparse_categorical_crossentropy(
    truth: Tensor, x: Tensor, from_logits: bool = False, axis: int = -1, ignore_class: Any = None
) -> Tensor:
    if ignore_class is not None:
        refuse("a cross-entropy within other code cannot ignore a class; multiply it by a mask")
    shares = moveaxis(log_shares(lift(x), from_logits, axis, False), axis, -1)
    hot = one_hot(viewed(lift(truth), shares.shape[:-1]), shares.shape[-1])
    return affine(sum_(multiply(hot, shares), -1), -1, 0)


@traces()
def binary_crossentropy(truth: Tensor, x: Tensor, from_logits: bool = False) -> Tensor:
    logits = lift(x) if from_logits else logits_of(lift(x), "sigmoid")
    if logits is not None:
        return subtract(curve(logits, "softplus"), multiply(logits, truth))
    x = clip(x, EPSILON, 1 - EPSILON)
    yes, no = curve(x, "log"), curve(affine(x, -1, 1), "log")
    return affine(add(multiply(truth, yes), multiply(affine(truth, -1, 1), no)), -1, 0)


@traces()
def softmax_cross_entropy_with_logits(truth: Tensor, x: Tensor, axis: Any = -1) -> Tensor:
    return categorical_crossentropy(truth, x, True, -1 if axis is None else axis)


@traces()
def sparse_softmax_cross_entropy_with_logits(truth: Tensor, x: Tensor) -> Tensor:
    return sparse_categorical_crossentropy(truth, x, True)


@traces()
def sigmoid_cross_entropy_with_logits(truth: Tensor, x: Tensor) -> Tensor:
    return binary_crossentropy(truth, x, True)


@traces()
def weighted_cross_entropy_with_logits(truth: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    yes = multiply(multiply(truth, weight), curve(affine(x, -1, 0), "softplus"))
    return add(yes, multiply(affine(truth, -1, 1), curve(x, "softplus")))


@traces()
def dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: Any = None,
) -> Tensor:
    key, value = (repeat(x, query.shape[-2] // x.shape[-2], -2) for x in (key, value))
    scores = einsum("btnh,bsnh->bnts", [query, key])
    scores = multiply(scores, 1 / math.sqrt(key.shape[-1]) if scale is None else scale)
    scores = scores if bias is None else add(scores, bias)
    for shown in (mask, np.tri(*scores.shape[-2:]) if is_causal else None):
        scores = scores if shown is None else where(shown, scores, -1e30)
    return einsum("bnts,bsnh->btnh", [softmax(scores), value])
